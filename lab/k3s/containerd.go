package k3s

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"syscall"
)

const containerdSocket = "/run/k3s/containerd/containerd.sock"

// The root is not under the data directory, because overlay snapshots need the plain file system that guests have there.
const containerdConfig = `version = 2
root = "/var/lib/containerd"
state = "/run/k3s/containerd"
disabled_plugins = ["io.containerd.snapshotter.v1.aufs", "io.containerd.snapshotter.v1.btrfs",
  "io.containerd.snapshotter.v1.devmapper", "io.containerd.snapshotter.v1.zfs", "io.containerd.internal.v1.opt"]

[grpc]
  address = %q

[plugins."io.containerd.grpc.v1.cri"]
  sandbox_image = %q
  restrict_oom_score_adj = true
  disable_apparmor = true
  disable_hugetlb_controller = true

[plugins."io.containerd.grpc.v1.cri".cni]
  bin_dir = "/usr/lib/cni"
  conf_dir = %q
`

// startContainerd returns a channel that is closed once the runtime answers and has the lab's images.
func (m *machine) startContainerd(ctx context.Context, isServer bool) (<-chan struct{}, error) {
	if err := os.WriteFile("/proc/sys/net/ipv4/ip_forward", []byte("1"), 0); err != nil {
		return nil, err
	}
	configFile := m.config.path("agent/etc/containerd/config.toml")
	logFile := m.config.path("agent/containerd/containerd.log")
	if err := writeFile(configFile, fmt.Appendf(nil, containerdConfig, containerdSocket, busyboxImage, m.cniDir())); err != nil {
		return nil, err
	}
	for _, dir := range []string{m.cniDir(), m.config.path("agent/containerd")} {
		if err := os.MkdirAll(dir, 0o755); err != nil {
			return nil, err
		}
	}
	log, err := os.OpenFile(logFile, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	cmd := exec.Command("containerd", "--config", configFile)
	cmd.Stderr = log
	m.start(cmd, syscall.SIGKILL, func(string) error { return fmt.Errorf("containerd exited: see %s", logFile) })

	ready := make(chan struct{})
	go func() {
		err := retry(ctx, "Waiting for containerd startup", func() error {
			conn, err := net.Dial("unix", containerdSocket)
			if err != nil {
				return err
			}
			return conn.Close()
		})
		if err == nil {
			err = importImages(ctx, isServer)
		}
		if err != nil {
			m.fail(err)
			return
		}
		close(ready)
	}()
	return ready, nil
}
