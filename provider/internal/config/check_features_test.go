package config_test

import (
	"strings"
	"testing"
)

const (
	publicKey = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEB"

	// Each of these is one or more valid edits, separated by " & ".
	san = "networks.san: {bridge: vmbr1, cidr: 10.9.0.0/24} & " + ubuntu + ".network: lan & " + servers +
		".network: lan & " + workers + ".network: lan"
	dualStack = "networks.lan.cidr6: fd00:1::/64 & cluster.podCidr6: fd42::/56 & cluster.serviceCidr6: fd43::/112 & " +
		servers + ".firstAddress6: fd00:1::ff & " + workers + ".firstAddress6: fd00:1::61"
	bucket  = "cluster.snapshots.s3: {bucket: etcd, accessKey: a, secretKey: b}"
	cloud   = "cluster.cloud: {controller: true, csi: true, apiToken: k8s@pve!csi=x}"
	pi      = "cluster.pools.pi: {role: agent, login: {user: pi, password: x}, machines: {one: {address: 192.168.1.9}}}"
	libvirt = "libvirt.box: {} & templates.image: {} & " + servers + ".template: ubuntu & " +
		workers + ": {role: agent, count: 1, platform: libvirt, template: image, firstAddress: dhcp}"
	nas = "machines.nas: {vmId: 200}"

	ranges = "cluster.loadBalancer.addresses"
	app    = "cluster.addons.app"
	one    = "cluster.pools.pi.machines.one"
)

var joinToken = "K10" + strings.Repeat("ab", 32) + "::server:password"

func TestValidEditsPass(t *testing.T) {
	t.Parallel()
	for _, edits := range []string{
		san, dualStack, bucket, cloud, pi, libvirt, nas,
		"proxmox: null & networks: null & templates: null & cluster.pools: null & " + pi +
			" & cluster.pools.pi.role: server",
		"proxmox: null & cluster: null & libvirt.box: {} & " + ubuntu + ": {} & machines.dev: {}",
		"cluster.cni: none & " + app + ": {manifestFiles: cilium.yaml, bootstrap: true}",
		cloud + " & " + app + ": {manifestFiles: a.yaml, bootstrap: true, after: proxmox-ccm}",
		ranges + ": [192.168.1.64/28, 192.168.1.200] & cluster.addons.metallb: {values: {a: b}}",
		pi + " & " + ranges + ": 172.16.0.0/28",
	} {
		mustRead(t, strings.Split(edits, " & ")...)
	}
}

func TestMistakesInNetworking(t *testing.T) {
	t.Parallel()
	oneProblemEach(t, []mistake{
		{workers + ".nics: {network: lan}", workers + ".nics[0].network", "has a NIC on lan already"},
		{san + " & " + workers + ".nics: {network: sna}", workers + ".nics[0].network", `did you mean "san"?`},
		{
			san + " & " + workers + ".nics: {network: san, firstAddress: 10.8.0.1}", workers + ".nics[0].firstAddress",
			"outside network san",
		},
		{
			san + " & " + workers + ".network: san & " + workers + ".firstAddress: 10.9.0.1", "networks.san.gateway",
			"needs a default route",
		},
		{
			san + " & " + workers + ".network: san & " + workers + ".firstAddress: dhcp & cluster.cni: routed", "",
			"all nodes on one network",
		},
		{servers + ".firstAddress: dhcp", "", "a server needs a static address"},
		{"cluster.cni: calico", "", "use one of vxlan"},
		{"cluster.cni: none", "", "with bootstrap: true"},
		{"cluster.podSubnetSize: 30", "", "use 16 to 28"},
		{"cluster.podSubnetSize: 18", "cluster.podCidr", "each of 6 nodes its /18"},
		{"cluster.api.interface: eth1", "", "no effect without vip"},

		{dualStack + " & cluster.serviceCidr6: null", "", "is required beside podCidr6"},
		{dualStack + " & cluster.serviceCidr6: fd43::/64", "", "use a /112"},
		{dualStack + " & cluster.podCidr6: fd42::/64", "", "each of 6 nodes its /64"},
		{dualStack + " & cluster.podCidr6: fd00:1::/56", "", "overlaps network lan"},
		{dualStack + " & networks.lan.cidr6: null", "", "is required for a static address"},
		{dualStack + " & " + workers + ".firstAddress6: null", "", "is required in a dual-stack cluster"},
		{dualStack + " & " + workers + ".firstAddress6: FD00:1::0101", "", "home-server-3 would both have fd00:1::101"},
		{dualStack + " & " + workers + ".firstAddress: dhcp", "", "needs static addresses"},
		{dualStack + " & " + pi, one + ".nodeIp6", "is required in a dual-stack cluster"},

		{ranges + ": 192.168.1.63-70", ranges + "[0]", "the address of home-worker-3"},
		{ranges + ": 192.168.1.0/29", ranges + "[0]", "the address of the gateway"},
		{
			"cluster.api.vip: 192.168.1.220 & " + ranges + ": 192.168.1.200-220", ranges + "[0]",
			"the address of the API",
		},
		{pi + " & " + ranges + ": 192.168.1.5-10", ranges + "[0]", "the address of one"},
		{
			nas + " & machines.nas.address: 192.168.1.7 & " + ranges + ": 192.168.1.7",
			ranges + "[0]", "the address of nas",
		},
		{ranges + ": [192.168.1.200-220, 192.168.1.220-230]", ranges + "[1]", "overlaps 192.168.1.200-192.168.1.220"},
		{ranges + ": 192.168.2.200-220", ranges + "[0]", "on none of the nodes' networks"},
		{ranges + ": 192.168.1.220-200", ranges + "[0]", "not a range"},
		{ranges + ": 192.168.1.200/29-192.168.1.220/29", ranges + "[0]", "not a range"},
		{ranges + ": 192.168.1.200 to 220", ranges + "[0]", `"192.168.1.200 to 220" is not a range`},
		{ranges + ": 192.168.1.200/28", ranges + "[0]", "would start at 192.168.1.192"},
	})
}

func TestMistakesInDisksAndNodeSetup(t *testing.T) {
	t.Parallel()
	const disks, file = workers + ".disks", workers + ".files./a"
	oneProblemEach(t, []mistake{
		{disks + ".data: {mount: /data}", disks + ".data.size", "is required"},
		{disks + ".Data: {size: 1}", "", "lower-case letters and digits"},
		{disks + ".data: {size: 1, mount: data}", disks + ".data.mount", "whole path"},
		{disks + ".data: {size: 1, mount: /var/lib/rancher}", disks + ".data.mount", "over a rebuild"},
		{
			disks + ": {a: {size: 1, mount: /data}, b: {size: 1, mount: /data/b}}", disks + ".b.mount",
			"overlaps that of disk a",
		},
		{workers + ".pci: '0000:01:00'", workers + ".pci[0]", "Resource Mappings"},
		{workers + ".files.motd: {content: x}", "", "whole path"},
		{workers + ".files./etc/rancher/k3s/proxk3s/a: {content: x}", "", "managed by proxk3s"},
		{file + ": {content: x, source: a}", "", "keep one"},
		{file + ".mode: 420", "", "put it in quotes"},
		{file + ".mode: '000'", "", "not a likely mode"},
		{file + ".owner: a b", "", "user:group"},
		{workers + ".sysctls.swappiness: 1", "", "like vm.max_map_count"},
		{workers + ".packages: curl git", "", "its own entry"},
	})
}

func TestMistakesInRegistriesSnapshotsAndAddons(t *testing.T) {
	t.Parallel()
	const harbor, manifest = "cluster.registries.harbor", app + ".manifestFiles: a.yaml & "
	oneProblemEach(t, []mistake{
		{"cluster.registries.https://harbor: {}", "", "its host alone"},
		{harbor + ": {username: me}", "", "half a login"},
		{harbor + ".rewrite: {a: b}", "", "only to mirrors"},
		{harbor + ".mirrors: 'https://me:x@cache'", harbor + ".mirrors[0]", "holds a login"},
		{harbor + ".caCert: ca.pem", "", "not its path"},
		{harbor + ": {} & cluster.config.private-registry: /a", "", "would hide cluster.registries"},
		{"cluster.proxy: {url: proxy, noProxy: 'a,b'}", "cluster.proxy.noProxy[0]", "its own entry"},
		{"cluster.imageArchives: app.zip", "cluster.imageArchives[0]", "an image archive"},

		{"cluster.snapshots.schedule: daily", "", "not a cron expression"},
		{"cluster.snapshots.schedule: TZ=UTC", "", "only a time zone"},
		{bucket + " & cluster.snapshots.s3.bucket: s3://etcd", "", "without s3://"},
		{bucket + " & cluster.snapshots.s3.bucket: ''", "", "the name of a bucket"},
		{bucket + " & cluster.snapshots.s3.secretKey: null", "", "is required"},
		{bucket + " & cluster.snapshots.s3.endpoint: https://s3.test/etcd", "", "has a path"},
		{"cluster.config.etcd-s3: true", "", "set cluster.snapshots.s3 instead"},

		{app + ": {}", "", "nothing to install"},
		{app + ": {chart: app, repo: 'https://charts.test'}", app + ".version", "is required"},
		{app + ": {chart: app, version: 1.0.0}", app + ".repo", "is required"},
		{
			app + ": {chart: some/app, version: 1.0.0, repo: 'https://charts.test'}", app + ".chart",
			"what follows the slash",
		},
		{app + ": {chart: app.tgz, version: 1.0.0}", app + ".version", "no effect"},
		{manifest + app + ".values: {a: b}", "", "no effect without a chart"},
		{manifest + app + ".secrets: {a: b} & " + app + ".generate: a", app + ".generate[0]", "keep one"},
		{manifest + app + ".after: metallb", app + ".after[0]", "among the add-ons"},
		{manifest + app + ".after: app", app + ".after[0]", "wait for each other"},
		{
			cloud + " & cluster.addons.proxmox-csi.after: proxmox-csi", "cluster.addons.proxmox-csi.after[0]",
			"wait for each other",
		},
		{
			manifest + cloud + " & cluster.addons.proxmox-ccm.after: app", "cluster.addons.proxmox-ccm.after[0]",
			"give it bootstrap too",
		},
		{"cluster.addons.traefik: {chart: a.tgz}", "", "put a packaged component in disable"},
		{
			"cluster.addons.a: {chart: ./a} & cluster.config.disable-helm-controller: true",
			"cluster.config.disable-helm-controller", "would keep a from being installed",
		},
		{"cluster.addons.a: {chart: ./a, values: {since: 2025-03-01}}", "cluster.addons.a.values.since", "put it in quotes"},
		{"cluster.cloud.csi: true", "cluster.cloud.apiToken", "is required"},
		{cloud + " & proxmox.apiToken: k8s@pve!csi=x", "cluster.cloud.apiToken", "must not reach a node"},

		{"cluster.join: {url: old, token: password}", "cluster.join.token", "whole token"},
		{"cluster.join: {url: 'http://old', token: " + joinToken + "}", "cluster.join.url", "use https://"},
		{
			"cluster.join: {url: old, token: " + joinToken + "} & cluster.serverToken: x", "",
			"that of the cluster to join",
		},
	})
}

func TestMistakesOnOtherPlatforms(t *testing.T) {
	t.Parallel()
	oneProblemEach(t, []mistake{
		{workers + ".platform: vmware", "", "use one of proxmox, libvirt, existing"},
		{workers + ".wipe: true", "", "no effect on the platform proxmox"},
		{pi + " & cluster.pools.pi.memory: 4GiB", "", "no effect on the platform existing"},
		{pi + " & cluster.nodes.one.cores: 4", "", "no effect for an existing machine"},
		{pi + " & cluster.pools.pi.login.user: null", one + ".user", "is required"},
		{pi + " & " + one + ".address: pi@one", "", "not a DNS name"},
		{pi + " & " + one + ".nodeIp: 192.168.1.51", "", "would both have 192.168.1.51"},
		{pi + " & " + one + ".hostKey: SHA256:abc", "", "single line of a .pub file"},
		{
			pi + " & cluster.pools.pi.machines.two: {address: 192.168.1.9}",
			"cluster.pools.pi.machines.two.address", "would both have",
		},
		{pi + " & machines.one: {vmId: 200}", one, "would be named one"},

		{libvirt + " & libvirt: null", "", "is required; add a host"},
		{libvirt + " & libvirt.box.uri: qemu+ssh://box/system", "", "reach another host through ssh"},
		{libvirt + " & " + workers + ".firstVmId: 161", "", "no effect on the platform libvirt"},
		{libvirt + " & " + workers + ".template: ubuntu", "", "is a Proxmox template"},
		{libvirt + " & " + workers + ".hosts: pve1", workers + ".hosts[0]", "among libvirt's hosts"},
		{libvirt + " & " + servers + ".template: image", "templates.image.vmId", "is required"},

		{"machines.nas: {}", "machines.nas.vmId", "is required"},
		{nas + " & machines.nas.platform: existing", "", "a platform that makes VMs"},
		{nas + " & machines.nas.address: 10.0.0.1", "", "outside network lan"},
		{nas + " & machines.nas.memory: 4", "", "with a unit"},
		{nas + " & machines.nas.user: root", "", "cannot be root"},
		{nas + " & machines.nas.iso: debian.iso", "", "local:iso/debian.iso"},
		{nas + " & machines.nas.iso: local:iso/a.iso & machines.nas.commands: date", "", "no effect beside iso"},
		{nas + " & machines.nas.image: {url: 'https://x.test/a.qcow2'}", "", "must be verified"},
		{nas + " & cluster: null & templates: null", "machines.nas", "nothing to boot"},
		{"machines.nas.vmId: 161", workers + ".firstVmId", "home-worker-1 and nas would both have VMID 161"},
	})
}
