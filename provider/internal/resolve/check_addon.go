package resolve

import (
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/robfig/cron/v3"

	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

var (
	secretNameForm = newForm(`[A-Za-z][\w-]*`, "a name for a secret; use letters, digits, _ and -")
	registryForm   = newForm(`\*|(?i:`+dnsLabel+`(?:\.`+dnsLabel+`)*)(?::\d+)?`, "a registry; write its host alone, like docker.io or harbor.home.arpa:5000")
	bucketForm     = newForm(`[a-z0-9][a-z0-9.-]{1,61}[a-z0-9]`, "the name of a bucket; give it without s3:// or a folder")
	archiveForm    = newForm(`.+\.(?:tar|tar\.(?:gz|zst|bz2|lz4)|tgz|tzst)`, "an image archive; give a .tar, .tar.gz or .tar.zst file")
)

func (c *checker) addons() {
	cluster, builtIns := c.Cluster, BuiltIns(c.Cluster)
	bootstraps := false
	early := func(name string) bool {
		return cluster.Addons[name].Bootstrap || name == spec.AddonProxmoxCCM && builtIns[name]
	}
	for _, name := range sortedKeys(cluster.Addons) {
		a, path := cluster.Addons[name], child("cluster.addons", name)
		c.match(path, name, nameForm)
		c.require(len(name) <= 40, path, "is too long for the names that Helm makes of it; use up to 40 characters")
		c.require(name != "kube-vip" && !slices.Contains(packagedComponents, name) || slices.Contains(cluster.Disable, name), path,
			"is the name of something that K3s or proxk3s runs; choose another, or put a packaged component in disable")
		if !builtIns[name] {
			c.addonSource(path, a)
		}
		c.matchIfSet(child(path, "namespace"), a.Namespace, nameForm)
		for _, secret := range sortedKeys(a.Secrets) {
			c.match(child(child(path, "secrets"), secret), secret, secretNameForm)
		}
		for i, secret := range a.Generate {
			c.match(item(child(path, "generate"), i), secret, secretNameForm)
			c.require(a.Secrets[secret] == "", item(child(path, "generate"), i), "%s is given under secrets too; keep one", secret)
		}
		for i, other := range a.After {
			path := item(child(path, "after"), i)
			if builtIns[other] || c.oneOf(path, "among the add-ons", other, sortedKeys(cluster.Addons)) {
				c.require(!c.comesAfter(other, name, map[string]bool{}), path, "%s and %s would wait for each other; remove one of the two", name, other)
			}
			c.require(!early(name) || early(other), path, "%s comes only once the nodes are Ready; give it bootstrap too", other)
		}
		bootstraps = bootstraps || a.Bootstrap && !builtIns[name]
	}
	c.require(cluster.CNI != spec.CNINone || bootstraps || cluster.Join != nil, "cluster.cni", "no node would become Ready; add the CNI to addons, with bootstrap: true")
	c.charts(early)
	c.cloud()
}

// bootstrapTolerations are those that K3s gives the Job of a chart that comes before any node is Ready.
var bootstrapTolerations = regexp.MustCompile(`^(CriticalAddonsOnly:.*|node-role\.kubernetes\.io/(control-plane:NoSchedule|etcd:NoExecute)|.*:PreferNoSchedule)$`)

// charts refuses what would keep K3s's Helm controller from installing them.
func (c *checker) charts(early func(name string) bool) {
	cluster := c.Cluster
	var charts []string
	for _, name := range sortedSet(append(sortedKeys(cluster.Addons), sortedKeys(BuiltIns(cluster))...)) {
		if cluster.Addons[name].Chart != "" || BuiltIns(cluster)[name] {
			charts = append(charts, name)
		}
	}
	if len(charts) > 0 && validVersion(cluster.Version) {
		c.require(cluster.Version.Minor() >= 33, "cluster.version", "is too old to take the values of %s from a Secret; use v1.33 or later", charts[0])
	}
	first := slices.IndexFunc(charts, early)
	if nodes := Nodes(c.Stack); first >= 0 && len(nodes) > 0 && cluster.Join == nil {
		for _, taint := range nodes[0].Taints {
			c.require(bootstrapTolerations.MatchString(ParseTaint(taint).ID()), nodes[0].Path(false, "", "taints"),
				"%s would keep %s from being installed on the first server; use CriticalAddonsOnly=true:NoExecute", taint, charts[first])
		}
	}
}

func (c *checker) addonSource(path string, a spec.Addon) {
	c.require(a.Chart != "" || a.Manifest != "" || len(a.ManifestFiles) > 0, path, "has nothing to install; give a chart, a manifest or manifestFiles")
	switch {
	case a.Chart == "":
		c.unset(path, a, "without a chart", []string{"repo", "version", "values"})
	case LocalChart(a) || strings.HasPrefix(a.Chart, "http://") || strings.HasPrefix(a.Chart, "https://"):
		c.unset(path, a, "for a chart that is one file", []string{"repo", "version"})
	default:
		c.require(a.Version != "", child(path, "version"), "is required, so that the chart changes only when you say; add it")
		if strings.HasPrefix(a.Chart, "oci://") {
			c.unset(path, a, "for a chart in a registry", []string{"repo"})
		} else if c.require(a.Repo != "", child(path, "repo"), "is required; give the URL of the chart's repository") {
			c.url(child(path, "repo"), a.Repo)
			c.require(!strings.Contains(a.Chart, "/"), child(path, "chart"), "has the repository's name in it; write only what follows the slash")
		}
	}
}

func (c *checker) comesAfter(name, other string, seen map[string]bool) bool {
	if seen[name] {
		return false
	}
	seen[name] = true
	return name == other || slices.ContainsFunc(c.Cluster.Addons[name].After, func(next string) bool { return c.comesAfter(next, other, seen) })
}

func (c *checker) cloud() {
	cloud := c.Cluster.Cloud
	if !cloud.Controller && !cloud.CSI {
		return
	}
	c.require(Uses(c.Stack, spec.PlatformProxmox), "cluster.cloud", "is for nodes on Proxmox, and there are none; remove it")
	if c.require(cloud.APIToken != "", "cluster.cloud.apiToken", "is required; make a narrow token, as in docs/addons.md") {
		c.apiToken("cluster.cloud.apiToken", cloud.APIToken)
	}
	c.problems = append(c.problems, CheckCloudToken(cloud, c.Proxmox)...)
	if cloud.Endpoint != "" {
		c.url("cluster.cloud.endpoint", cloud.Endpoint)
		c.require(!strings.HasPrefix(cloud.Endpoint, "http://"), "cluster.cloud.endpoint", "would carry the token in the open; use https://")
	}
	c.require(cloud.CSI || len(cloud.StorageClasses) == 0, "cluster.cloud.storageClasses", "has no effect without csi; remove it")
	for _, name := range sortedKeys(cloud.StorageClasses) {
		c.match(child("cluster.cloud.storageClasses", name), name, nameForm)
		c.match(child("cluster.cloud.storageClasses", name), cloud.StorageClasses[name], datastoreForm)
	}
}

// CheckCloudToken refuses the token that the stack itself logs in with.
func CheckCloudToken(c spec.Cloud, login spec.Proxmox) (problems spec.Problems) {
	if c.APIToken != "" && c.APIToken != spec.Unknown && c.APIToken == login.APIToken {
		problems.Add("cluster.cloud.apiToken", "is the token that makes and deletes VMs, which must not reach a node; make a narrow one, as in docs/addons.md")
	}
	return problems
}

// sources checks where nodes get K3s and images from.
func (c *checker) sources() {
	cluster := c.Cluster
	if !LocalMirror(cluster) {
		c.url("cluster.mirror", cluster.Mirror)
	}
	for i, archive := range cluster.ImageArchives {
		c.match(item("cluster.imageArchives", i), archive, archiveForm)
		c.require(!strings.Contains(archive, "://"), item("cluster.imageArchives", i), "is a URL; download it and give its path, or use registries")
	}
	c.proxy("cluster.proxy", cluster.Proxy)
	c.require(len(cluster.Registries) == 0 || cluster.Config["private-registry"] == nil, "cluster.config.private-registry", "would hide cluster.registries; keep one")
	for _, host := range sortedKeys(cluster.Registries) {
		registry, path := cluster.Registries[host], child("cluster.registries", host)
		c.match(path, host, registryForm)
		for i, mirror := range registry.Mirrors {
			c.url(item(child(path, "mirrors"), i), mirror)
		}
		c.require(len(registry.Rewrite) == 0 || len(registry.Mirrors) > 0, child(path, "rewrite"), "applies only to mirrors; add one")
		for _, pattern := range sortedKeys(registry.Rewrite) {
			_, err := regexp.Compile(pattern)
			c.require(err == nil, child(child(path, "rewrite"), pattern), "is no regular expression; mend it: %v", err)
		}
		c.require((registry.Username == "") == (registry.Password == ""), path, "has half a login; give both username and password")
		c.caCert(path, registry.CACert, registry.Insecure)
	}
}

func (c *checker) proxy(path string, proxy *spec.Proxy) {
	if proxy == nil {
		return
	}
	address, err := url.Parse(string(proxy.URL))
	c.require(proxy.URL == spec.Unknown || err == nil && address.Host != "" && !strings.ContainsAny(string(proxy.URL), " \"'\\"), child(path, "url"),
		"is not a URL; write it like http://proxy.home.arpa:3128, with special characters in a password percent-encoded")
	for i, direct := range proxy.NoProxy {
		c.require(direct != "" && !strings.ContainsAny(direct, " ,\"'\\\r\n\x00"), item(child(path, "noProxy"), i), "is not one name or network; give each its own entry")
	}
}

func (c *checker) snapshots() {
	s := c.Cluster.Snapshots
	// The parser panics on a time zone with nothing after it.
	if s.Schedule != "" && c.require(strings.Contains(s.Schedule, " ") || !strings.Contains(s.Schedule, "TZ="), "cluster.snapshots.schedule", "has only a time zone; add when") {
		_, err := cron.ParseStandard(s.Schedule)
		c.require(err == nil, "cluster.snapshots.schedule", "is no cron expression (%v); write it like \"0 */6 * * *\"", err)
	}
	c.between("cluster.snapshots.retention", s.Retention, 0, 10000)
	if s.S3 != nil {
		c.url("cluster.snapshots.s3.endpoint", s.S3.Endpoint)
		c.require(strings.Count(s.S3.Endpoint, "/") <= 2, "cluster.snapshots.s3.endpoint", "has a path; put that in bucket and folder")
		if s.S3.Bucket != spec.Unknown {
			c.match("cluster.snapshots.s3.bucket", s.S3.Bucket, bucketForm)
		}
		c.caCert("cluster.snapshots.s3", s.S3.CACert, false)
	}
}
