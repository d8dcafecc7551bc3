package e2e

import (
	"testing"

	"github.com/stretchr/testify/require"
)

const writerPod = `
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: writer}
spec:
  selector: {matchLabels: {app: writer}}
  template:
    metadata: {labels: {app: writer}}
    spec:
      volumes: [{name: v, hostPath: {path: /var/lib/rancher/k3s/storage}}]
      containers:
        - name: writer
          image: busybox:lab
          command: [sh, -c, "trap exit TERM; while sleep 0.1; do echo >>/v/pod; done"]
          volumeMounts: [{name: v, mountPath: /v}]
`

func TestADataDiskTakesOverAFolderInUse(t *testing.T) {
	const server, folder = 151, "/var/lib/rancher/k3s/storage"
	s := newStack(t, edits{"cluster.pools.server.count": 1, "cluster.pools.worker": nil})
	s.up()
	s.exportKubeconfig()
	// Two writers keep using the folder: a pod that a drain does not evict, and a systemd service.
	s.apply(writerPod)
	s.shell(server, `mkdir -p `+folder+`; cd `+folder+`; echo precious >volume; chown 1234:5678 volume; chmod 640 volume
		printf '[Service]\nWorkingDirectory=%s\nExecStart=sh -c "while sleep 0.1; do echo >>service; done"\n`+
		`[Install]\nWantedBy=sysinit.target\n' \
			$PWD >/etc/systemd/system/writer.service
		systemctl enable --now writer`)
	writing := func() {
		s.shell(server, "rm -f "+folder+"/pod "+folder+"/service")
		s.eventually("both write", func() bool {
			return s.shell(server, "ls "+folder+" | grep -cx -e pod -e service || true") == "2"
		})
	}
	writing()

	s.changeUnwatched(edits{"cluster.pools.server.disks.volumes": object{"size": "1GiB", "mount": folder}},
		effects{server: rebooted})
	s.requireHealthy()
	require.Equal(s, "precious\n1234:5678 640",
		s.shell(server, "cd "+folder+"; mountpoint -q .; cat volume; stat -c '%u:%g %a' volume"))
	writing()
	require.Empty(s, s.shell(server, "mount --bind --make-private /var/lib/rancher/k3s /mnt; ls -A /mnt/storage"),
		"the old copy")
}
