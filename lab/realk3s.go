package lab

import (
	_ "embed"

	"github.com/proxk3s/pulumi-proxk3s/lab/guest"
)

//go:embed realk3s.sh
var realK3sScript string

const realK3sUnit = "[Service]\nExecStartPre=/usr/lib/lab/realk3s.sh " + MirrorURL + "/k3s\n"

// etcdctlScript adds the certificates that the etcd of a real K3s requires. Tests can then call etcdctl in the same way
// as with the stand-in, which needs none.
const etcdctlScript = `#!/bin/sh
tls=/var/lib/rancher/k3s/server/tls/etcd
exec /opt/lab/bin/etcdctl --endpoints https://127.0.0.1:2379 \
	--cacert $tls/server-ca.crt --cert $tls/client.crt --key $tls/client.key "$@"
`

// realK3sGuests gives the simulator's VMs what a real K3s needs in a container with no route out.
type realK3sGuests struct{ *guest.Hypervisor }

func (g realK3sGuests) ImportDisk(image []byte) (string, error) {
	disk, err := g.Hypervisor.ImportDisk(image)
	if err != nil {
		return "", err
	}
	return disk, g.WriteFiles(disk, map[string]string{
		"/usr/lib/lab/realk3s.sh":                          realK3sScript,
		"/etc/systemd/system/k3s.service.d/lab.conf":       realK3sUnit,
		"/etc/systemd/system/k3s-agent.service.d/lab.conf": realK3sUnit,
		"/usr/local/sbin/etcdctl":                          etcdctlScript,
	})
}
