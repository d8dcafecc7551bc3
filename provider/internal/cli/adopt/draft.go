package adopt

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/kballard/go-shellquote"
	gossh "golang.org/x/crypto/ssh"
	"gopkg.in/yaml.v3"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/cli/project"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/config"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/k3s"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/state"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

// Draft is a stack file that describes a running cluster.
type Draft struct {
	// File lacks the Secrets. Stack is the decoded file with them.
	File    []byte
	Secrets project.Secrets
	Stack   spec.Stack
	// Notes say where the file differs from what the user may expect.
	Notes []string
}

// object is a part of a stack file. Its secrets have the type spec.Secret.
type object = map[string]any

// ownUser is made on the VMs if the user's own login would not do for a stack.
const ownUser = "proxk3s"

// drafter collects the parts of a stack file.
type drafter struct {
	Discovery
	cluster, pools, nodes, networks object
	hosts, notes                    []string
	datastore                       string
}

func (d Discovery) draft(all []*discovered) (draft Draft, err error) {
	// Servers come first, and so get the first pools and networks.
	slices.SortStableFunc(all, func(a, b *discovered) int { return cmp.Compare(b.k3s.Role, a.k3s.Role) })
	w := &drafter{Discovery: d, pools: object{}, nodes: object{}, networks: object{}}
	if w.cluster, err = sharedKeys(all); err != nil {
		return draft, err
	}
	maps.Copy(w.cluster, object{
		"name": d.Name, "version": all[0].k3s.Running, "mirror": d.Mirror, "protect": true,
		"pools": w.pools, "nodes": w.nodes, "ssh": logins(all),
	})
	for _, n := range all {
		w.add(n)
	}
	sections := object{"cluster": w.cluster, "networks": w.networks}
	if len(w.hosts) > 0 {
		sections["proxmox"] = object{
			"endpoints": d.Proxmox.Endpoints, "apiToken": d.Proxmox.APIToken, "caCert": d.Proxmox.CACert,
			"hosts": slices.Compact(slices.Sorted(slices.Values(w.hosts))), "datastore": w.datastore,
		}
	}
	draft = Draft{Secrets: project.Secrets{}, Notes: w.notes}
	plain := state.Generic(tidy(sections, "", nil)).(object)
	stack, problems := config.DecodeStack(plain)
	if len(problems) > 0 {
		return draft, fmt.Errorf("no stack file can describe this cluster as it is; it would have %w", problems)
	}
	file := object{}
	for name, section := range tidy(sections, "", draft.Secrets) {
		file[spec.Project+":"+name] = section
	}
	var text bytes.Buffer
	encoder := yaml.NewEncoder(&text)
	encoder.SetIndent(2)
	err = errors.Join(encoder.Encode(object{"config": file}), encoder.Close())
	draft.File, draft.Stack = text.Bytes(), stack
	return draft, err
}

// tidy returns a copy without the keys that are empty. If secrets is not nil, it moves the secrets there.
func tidy(given object, path string, secrets project.Secrets) object {
	tidied := object{}
	for key, value := range given {
		inner, isObject := value.(object)
		if isObject {
			value = tidy(inner, project.SecretPath(path, key), secrets)
		}
		secret, isSecret := value.(spec.Secret)
		switch encoded := state.Generic(value); {
		case encoded == nil || encoded == "" || fmt.Sprint(encoded) == "map[]" || fmt.Sprint(encoded) == "[]":
			if !strings.HasSuffix(path, ".labels") { // A label may be empty.
				continue
			}
		case isSecret && secrets != nil:
			secrets[project.SecretPath(path, key)] = secret
			continue
		}
		tidied[key] = value
	}
	return tidied
}

// set sets a key by its dotted path.
func set(into object, path string, value any) {
	key, rest, nested := strings.Cut(path, ".")
	if !nested {
		into[key] = value
		return
	}
	if into[key] == nil {
		into[key] = object{}
	}
	set(into[key].(object), rest, value)
}

// isShared says whether a key of config.Import belongs to the whole cluster, and not to a pool.
func isShared(key string) bool {
	flag, isConfig := strings.CutPrefix(key, "config.")
	return !isConfig || slices.Contains(config.SharedFlags, flag)
}

// sharedKeys returns the keys of the cluster that come from the settings of its servers, which must agree on them.
func sharedKeys(all []*discovered) (cluster object, err error) {
	var names []string
	shared := func(n *discovered) object {
		keys := maps.Clone(n.keys)
		own, _ := keys["api.extraNames"].([]string)
		names = append(names, own...)
		maps.DeleteFunc(keys, func(key string, _ any) bool { return !isShared(key) || key == "api.extraNames" })
		keys["version"] = n.k3s.Running
		return keys
	}
	keys := shared(all[0])
	for _, n := range all[1:] {
		if differ := state.ChangedKeys(keys, shared(n)); n.k3s.Role == spec.RoleServer && len(differ) > 0 {
			err = errors.Join(err, fmt.Errorf("%s and %s differ in %s, which all servers of a stack share; "+
				"make them the same, and restart K3s where you change it", all[0].name, n.name, strings.Join(differ, ", ")))
		}
	}
	// A stack would turn these on by itself.
	if keys["cni"] == string(spec.CNIExternal) && keys["config.disable-network-policy"] == nil {
		keys["config.disable-network-policy"] = false
	}
	if keys["podCidr6"] != nil && keys["config.flannel-ipv6-masq"] == nil {
		keys["config.flannel-ipv6-masq"] = false
	}
	cluster = object{}
	for key, value := range keys {
		set(cluster, key, value)
	}
	set(cluster, "api.extraNames", slices.Compact(slices.Sorted(slices.Values(names))))
	for _, n := range all { // A name that nodes join through, and that is no node's own, leads to any server.
		joinsAt, _ := url.Parse(n.k3s.Settings.Last("server"))
		isNode := func(n *discovered) bool { return n.address == joinsAt.Hostname() || n.name == joinsAt.Hostname() }
		if joinsAt != nil && slices.Contains(names, joinsAt.Hostname()) && !slices.ContainsFunc(all, isNode) {
			set(cluster, "api.hostname", joinsAt.Hostname())
		}
	}
	return cluster, err
}

// logins returns cluster.ssh. It has the owner's keys that every node takes, so that new nodes take them too.
func logins(all []*discovered) object {
	user, count := all[0].login.User, map[string]int{}
	var keys []string
	for _, n := range all {
		if n.vm != nil && (user == "root" || n.login.SudoPassword != "") {
			user = ownUser
		}
		own := map[string]bool{}
		for _, line := range n.k3s.AuthorizedKeys {
			key, _, options, _, err := gossh.ParseAuthorizedKey([]byte(line))
			if err != nil || len(options) > 0 || own[string(key.Marshal())] {
				continue
			}
			own[string(key.Marshal())] = true
			if count[string(key.Marshal())]++; count[string(key.Marshal())] == len(all) {
				keys = append(keys, strings.TrimSpace(line))
			}
		}
	}
	if user == "root" { // There is no VM yet.
		user = ownUser
	}
	return object{"user": user, "authorizedKeys": keys}
}

// add puts a node in a pool with the nodes that are like it.
func (w *drafter) add(n *discovered) {
	pool := object{"role": n.k3s.Role, "files": carriedFiles(n)}
	for key, value := range n.keys {
		if key == "config.vpn-auth" {
			value = spec.Secret(value.(string))
		}
		if !isShared(key) {
			set(pool, key, value)
		}
	}
	if n.k3s.Running != w.cluster["version"] {
		pool["version"] = n.k3s.Running
	}
	own := registration(n)
	w.nodes[n.name] = own
	if n.vm == nil {
		w.addExisting(n, pool)
		return
	}
	network, shared, vm := n.vm.Declaration()
	w.hosts, w.datastore = append(w.hosts, n.vm.VM.Host), cmp.Or(w.datastore, vm.Datastore)
	maps.Copy(pool, object{"count": 0, "network": w.addNetwork(n, network), "cpuType": shared.CPUType})
	if !*shared.OnBoot {
		pool["onBoot"] = false
	}
	name, declared := w.poolLike(pool, n)
	maps.Copy(own, object{"pool": name, "address": n.address, "address6": n.address6(), "vmId": vm.VMID, "mac": vm.MAC})
	// The pool has the sizes of its first node.
	for key, value := range (object{
		"cores": vm.Cores, "memory": fmt.Sprint(vm.Memory, "MiB"), "disk": fmt.Sprint(vm.Disk, "GiB"),
		"datastore": vm.Datastore,
	}) {
		if declared[key] == nil {
			declared[key] = value
		} else if declared[key] != value {
			own[key] = value
		}
	}
}

func (n *discovered) address6() string { return n.node.InternalIP(true) }

func (w *drafter) addExisting(n *discovered, pool object) {
	login := object{"user": n.login.User, "sudoPassword": n.login.SudoPassword}
	if w.StoreKey {
		login["privateKey"] = n.login.PrivateKey
	}
	if n.login.Port != 0 {
		login["port"] = n.login.Port
	}
	pool["login"] = login
	_, declared := w.poolLike(pool, n)
	if declared["machines"] == nil {
		declared["machines"] = object{}
	}
	declared["machines"].(object)[n.name] = object{
		"address": n.login.Address, "nodeIp": n.address, "nodeIp6": n.address6(), "hostKey": n.login.HostKey,
	}
	note := n.name + " becomes an existing host"
	if n.why != "" {
		note += ", since " + n.why
	}
	if login["privateKey"] == nil || n.login.PrivateKey == "" {
		w.notes = append(w.notes, note+"; the stack logs in to it through your ssh-agent")
	} else {
		w.notes = append(w.notes, note+"; the stack file gets your key for it, encrypted")
	}
}

// poolLike returns the pool that has these keys, and adds it if there is none.
func (w *drafter) poolLike(pool object, n *discovered) (name string, declared object) {
	same := func(other object) bool {
		other = maps.Clone(other)
		for _, key := range []string{"machines", "cores", "memory", "disk", "datastore"} {
			delete(other, key)
		}
		return state.Digest(other) == state.Digest(pool)
	}
	stem := map[spec.Role]string{spec.RoleServer: "server", spec.RoleAgent: "worker"}[n.k3s.Role]
	return findOrAdd(w.pools, stem, pool, same)
}

func (w *drafter) addNetwork(n *discovered, given spec.Network) string {
	link, prefix := n.k3s.InterfaceWith(n.address)
	given.CIDR, given.Gateway = prefix.Masked().String(), link.Gateway
	if _, prefix := n.k3s.InterfaceWith(n.address6()); prefix.IsValid() {
		given.CIDR6 = prefix.Masked().String()
	}
	network := state.Generic(given).(object)
	name, _ := findOrAdd(w.networks, "lan", network, func(other object) bool {
		return state.Digest(other) == state.Digest(network)
	})
	return name
}

// findOrAdd returns the entry for which same is true. If there is none, it adds this one as stem, stem-2 and so on.
func findOrAdd(entries object, stem string, entry object, same func(object) bool) (string, object) {
	for name, number := stem, 2; ; name, number = fmt.Sprint(stem, "-", number), number+1 {
		if entries[name] == nil {
			entries[name] = entry
		}
		if same(entries[name].(object)) {
			return name, entries[name].(object)
		}
	}
}

// registration returns the labels and taints that a node registered with, as far as its Node still has them.
func registration(n *discovered) object {
	labels := object{}
	for _, label := range strings.FieldsFunc(strings.Join(n.k3s.Settings["node-label"], ","), isComma) {
		key, _, _ := strings.Cut(label, "=")
		if value, has := n.node.Metadata.Labels[key]; has && key != config.ClusterLabel {
			labels[key] = value
		}
	}
	taints := strings.FieldsFunc(strings.Join(n.k3s.Settings["node-taint"], ","), isComma)
	return object{"labels": labels, "taints": slices.DeleteFunc(taints, func(taint string) bool {
		return !n.node.HasTaint(config.ParseTaint(taint))
	})}
}

func isComma(r rune) bool { return r == ',' }

// carriedFiles returns the files that a node's K3s reads, so that a new disk gets them too. Any may hold a secret.
func carriedFiles(n *discovered) object {
	files := object{}
	for path, file := range n.k3s.Files {
		if file.Secret != "" && path != n.k3s.Settings.Last("etcd-s3-endpoint-ca") {
			files[path] = object{"secret": file.Secret, "mode": "0" + file.Mode}
		}
	}
	var lines strings.Builder
	for _, variable := range n.k3s.Variables {
		name, value, _ := strings.Cut(variable, "=")
		fmt.Fprintf(&lines, "%s=%s\n", name, shellquote.Join(value))
	}
	if lines.Len() > 0 {
		files[k3s.EnvironmentFile(n.k3s.Role)] = object{"secret": spec.Secret(lines.String())}
	}
	return files
}
