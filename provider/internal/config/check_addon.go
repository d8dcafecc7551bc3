package config

import (
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/robfig/cron/v3"

	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

var (
	secretNameForm = NewPattern(`[A-Za-z][\w-]*`, "a name for a secret; use letters, digits, _ and -")
	registryForm   = NewPattern(`\*|(?i:`+dnsLabel+`(?:\.`+dnsLabel+`)*)(?::\d+)?`,
		"a registry; write its host alone, like docker.io or harbor.home.arpa:5000")
	bucketForm = NewPattern(`[a-z0-9][a-z0-9.-]{1,61}[a-z0-9]`,
		"the name of a bucket; give it without s3:// or a folder")
	archiveForm = NewPattern(`.+\.(?:tar|tar\.(?:gz|zst|bz2|lz4)|tgz|tzst)`,
		"an image archive; give a .tar, .tar.gz or .tar.zst file")
)

func (c *Checker) addons() {
	cluster, builtIns := c.Cluster, BuiltIns(c.Cluster)
	hasBootstrapAddon := false
	isBootstrap := func(name string) bool {
		return cluster.Addons[name].Bootstrap || name == spec.AddonProxmoxCCM && builtIns[name]
	}
	for _, name := range SortedKeys(cluster.Addons) {
		a, path := cluster.Addons[name], KeyPath("cluster.addons", name)
		c.Match(path, name, NameForm)
		c.Require(len(name) <= 40, path, "is too long for the names that Helm makes of it; use up to 40 characters")
		// Only a chart would clash with a packaged one. A manifest is how those are configured.
		clashes := a.Chart != "" && slices.Contains(packagedComponents, name) && !slices.Contains(cluster.Disable, name)
		c.Require(name != "kube-vip" && !clashes, path,
			"is the name of something that K3s or proxk3s runs; choose another, or put a packaged component in disable")
		if !builtIns[name] {
			c.addonSource(path, a)
		}
		c.values(KeyPath(path, "values"), a.Values)
		c.MatchIfSet(KeyPath(path, "namespace"), a.Namespace, NameForm)
		for _, secret := range SortedKeys(a.Secrets) {
			c.Match(KeyPath(KeyPath(path, "secrets"), secret), secret, secretNameForm)
		}
		for i, secret := range a.Generate {
			c.Match(ItemPath(KeyPath(path, "generate"), i), secret, secretNameForm)
			c.Require(a.Secrets[secret] == "", ItemPath(KeyPath(path, "generate"), i),
				"%s is given under secrets too; keep one", secret)
		}
		for i, other := range a.After {
			path := ItemPath(KeyPath(path, "after"), i)
			if builtIns[other] || c.OneOf(path, "among the add-ons", other, SortedKeys(cluster.Addons)) {
				c.Require(!c.comesAfter(other, name, map[string]bool{}), path,
					"%s and %s would wait for each other; remove one of the two", name, other)
			}
			c.Require(!isBootstrap(name) || isBootstrap(other), path,
				"%s comes only once the nodes are Ready; give it bootstrap too", other)
		}
		hasBootstrapAddon = hasBootstrapAddon || a.Bootstrap && !builtIns[name]
	}
	c.Require(cluster.CNI != spec.CNINone || hasBootstrapAddon || cluster.Join != nil, "cluster.cni",
		"no node would become Ready; add the CNI to addons, with bootstrap: true")
	c.charts(isBootstrap)
}

// bootstrapTolerations matches the taints that K3s tolerates in the Job of a bootstrap chart, which
// is installed before any node is Ready.
var bootstrapTolerations = regexp.MustCompile(
	`^(CriticalAddonsOnly:.*|node-role\.kubernetes\.io/(control-plane:NoSchedule|etcd:NoExecute)|.*:PreferNoSchedule)$`)

// charts refuses settings that would keep K3s's Helm controller from installing the add-ons' charts.
func (c *Checker) charts(isBootstrap func(name string) bool) {
	cluster := c.Cluster
	var charts []string
	for _, name := range sortedSet(append(SortedKeys(cluster.Addons), SortedKeys(BuiltIns(cluster))...)) {
		if cluster.Addons[name].Chart != "" || BuiltIns(cluster)[name] {
			charts = append(charts, name)
		}
	}
	if len(charts) > 0 && validVersion(cluster.Version) {
		c.Require(cluster.Version.Minor() >= 33, "cluster.version",
			"is too old to take the values of %s from a Secret; use v1.33 or later", charts[0])
	}
	const disable = "disable-helm-controller"
	if disabled, _ := k3sFlags[disable].canonical(cluster.Config[disable]); disabled == true && len(charts) > 0 {
		c.Problems.Add("cluster.config."+disable,
			"would keep %s from being installed; remove it, or give that add-on as a manifest", charts[0])
	}
	first := slices.IndexFunc(charts, isBootstrap)
	if nodes := Nodes(c.Stack); first >= 0 && len(nodes) > 0 && cluster.Join == nil {
		for _, taint := range nodes[0].Taints {
			c.Require(bootstrapTolerations.MatchString(ParseTaint(taint).ID()), nodes[0].Path(false, "", "taints"),
				"%s would keep %s from being installed on the first server; use CriticalAddonsOnly=true:NoExecute",
				taint, charts[first])
		}
	}
}

// timestamp matches the text that Pulumi turns an unquoted date or time into.
var timestamp = regexp.MustCompile(`^\d{4}-\d\d-\d\d \d\d:\d\d:\d\d(\.\d+)? [+-]\d{4} \S+$`)

// values refuses the Helm values that have lost their meaning on the way through Pulumi's config.
func (c *Checker) values(path string, value any) {
	switch value := value.(type) {
	case string:
		c.Require(!timestamp.MatchString(value), path, "is a date, which Pulumi rewrites; put it in quotes")
	case []any:
		for i, each := range value {
			c.values(ItemPath(path, i), each)
		}
	case map[string]any:
		for _, key := range SortedKeys(value) {
			c.values(KeyPath(path, key), value[key])
		}
	}
}

func (c *Checker) addonSource(path string, a spec.Addon) {
	c.Require(a.Chart != "" || a.Manifest != "" || len(a.ManifestFiles) > 0, path,
		"has nothing to install; give a chart, a manifest or manifestFiles")
	switch {
	case a.Chart == "":
		c.RequireUnset(path, a, "without a chart", []string{"repo", "version", "values", "valuesFiles"})
	case LocalChart(a) || strings.HasPrefix(a.Chart, "http://") || strings.HasPrefix(a.Chart, "https://"):
		c.RequireUnset(path, a, "for a chart that is one file or folder", []string{"repo", "version"})
	default:
		c.Require(a.Version != "", KeyPath(path, "version"),
			"is required, so that the chart changes only when you say; add it")
		if strings.HasPrefix(a.Chart, "oci://") {
			c.RequireUnset(path, a, "for a chart in a registry", []string{"repo"})
		} else if c.Require(a.Repo != "", KeyPath(path, "repo"),
			"is required; give the URL of the chart's repository") {
			c.URL(KeyPath(path, "repo"), a.Repo)
			c.Require(!strings.Contains(a.Chart, "/"), KeyPath(path, "chart"),
				"has the repository's name in it; write only what follows the slash, or for a folder put ./ before it")
		}
	}
}

func (c *Checker) comesAfter(name, other string, seen map[string]bool) bool {
	if seen[name] {
		return false
	}
	seen[name] = true
	return name == other || slices.ContainsFunc(c.Cluster.Addons[name].After, func(next string) bool {
		return c.comesAfter(next, other, seen)
	})
}

// sources checks where nodes get K3s and images from.
func (c *Checker) sources() {
	cluster := c.Cluster
	if !LocalMirror(cluster) {
		c.URL("cluster.mirror", cluster.Mirror)
	}
	for i, archive := range cluster.ImageArchives {
		c.Match(ItemPath("cluster.imageArchives", i), archive, archiveForm)
		c.Require(!strings.Contains(archive, "://"), ItemPath("cluster.imageArchives", i),
			"is a URL; download it and give its path, or use registries")
	}
	c.proxy("cluster.proxy", cluster.Proxy)
	c.Require(len(cluster.Registries) == 0 || cluster.Config["private-registry"] == nil,
		"cluster.config.private-registry", "would hide cluster.registries; keep one")
	for _, host := range SortedKeys(cluster.Registries) {
		registry, path := cluster.Registries[host], KeyPath("cluster.registries", host)
		c.Match(path, host, registryForm)
		for i, mirror := range registry.Mirrors {
			c.URL(ItemPath(KeyPath(path, "mirrors"), i), mirror)
		}
		c.Require(len(registry.Rewrite) == 0 || len(registry.Mirrors) > 0, KeyPath(path, "rewrite"),
			"applies only to mirrors; add one")
		for _, pattern := range SortedKeys(registry.Rewrite) {
			_, err := regexp.Compile(pattern)
			c.Require(err == nil, KeyPath(KeyPath(path, "rewrite"), pattern),
				"is not a regular expression; fix it: %v", err)
		}
		c.Require((registry.Username == "") == (registry.Password == ""), path,
			"has half a login; give both username and password")
		c.CACert(path, registry.CACert, registry.Insecure)
	}
}

func (c *Checker) proxy(path string, proxy *spec.Proxy) {
	if proxy == nil {
		return
	}
	address, err := url.Parse(string(proxy.URL))
	valid := err == nil && address.Host != "" && !strings.ContainsAny(string(proxy.URL), " \"'\\")
	c.Require(proxy.URL == spec.Unknown || valid, KeyPath(path, "url"),
		"is not a URL; write it like http://proxy.home.arpa:3128, "+
			"with special characters in a password percent-encoded")
	for i, direct := range proxy.NoProxy {
		c.Require(direct != "" && !strings.ContainsAny(direct, " ,\"'\\\r\n\x00"),
			ItemPath(KeyPath(path, "noProxy"), i),
			"is not one name or network; give each its own entry")
	}
}

func (c *Checker) snapshots() {
	s := c.Cluster.Snapshots
	// The parser panics on a time zone with nothing after it.
	onlyTimeZone := strings.Contains(s.Schedule, "TZ=") && !strings.Contains(s.Schedule, " ")
	if s.Schedule != "" &&
		c.Require(!onlyTimeZone, "cluster.snapshots.schedule", "has only a time zone; add a schedule after it") {
		_, err := cron.ParseStandard(s.Schedule)
		c.Require(err == nil, "cluster.snapshots.schedule",
			"is not a cron expression (%v); write it like \"0 */6 * * *\"", err)
	}
	c.Between("cluster.snapshots.retention", s.Retention, 0, 10000)
	if s.S3 != nil {
		c.URL("cluster.snapshots.s3.endpoint", s.S3.Endpoint)
		c.Require(strings.Count(s.S3.Endpoint, "/") <= 2, "cluster.snapshots.s3.endpoint",
			"has a path; put that in bucket and folder")
		if s.S3.Bucket != spec.Unknown {
			c.Match("cluster.snapshots.s3.bucket", s.S3.Bucket, bucketForm)
		}
		c.CACert("cluster.snapshots.s3", s.S3.CACert, false)
	}
}
