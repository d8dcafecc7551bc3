package k3s

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"syscall"
)

const containerdSocket = "/run/k3s/containerd/containerd.sock"

// containerd's root is not below the data directory. Overlay snapshots need a plain file system, and guests have one
// only at /var/lib/containerd.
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

[plugins."io.containerd.grpc.v1.cri".registry]
  config_path = %q
`

// startContainerd returns a channel that is closed once the runtime answers and has the lab's images.
func (m *machine) startContainerd(ctx context.Context, cluster settings, isServer bool) (<-chan struct{}, error) {
	if err := os.WriteFile("/proc/sys/net/ipv4/ip_forward", []byte("1"), 0); err != nil {
		return nil, err
	}
	configFile := m.config.path("agent/etc/containerd/config.toml")
	logFile := m.config.path("agent/containerd/containerd.log")
	hostsDir, cniDir := m.config.path("agent/etc/containerd/certs.d"), m.cniDir()
	if cluster.Critical.get("flannel-backend") == "none" {
		cniDir = "/etc/cni/net.d"
	}
	registries, err := readRegistries(m.config)
	if err != nil {
		return nil, err
	}
	settings := append(fmt.Appendf(nil, containerdConfig, containerdSocket, busyboxImage, cniDir, hostsDir),
		registries.logins()...)
	err = errors.Join(os.RemoveAll(hostsDir), registries.hosts().write(hostsDir), writeFile(configFile, settings))
	if err != nil {
		return nil, err
	}
	for _, dir := range []string{cniDir, m.config.path("agent/containerd")} {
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
		importArchives(ctx, m.config.path("agent/images"))
		close(ready)
	}()
	return ready, nil
}

// ctr is containerd's client, aimed at the namespace that Kubernetes uses.
func ctr(args []string) error {
	path, err := exec.LookPath("ctr")
	if err != nil {
		return err
	}
	for name, value := range map[string]string{
		"CONTAINERD_ADDRESS": containerdSocket, "CONTAINERD_NAMESPACE": "k8s.io",
	} {
		if os.Getenv(name) == "" {
			os.Setenv(name, value)
		}
	}
	return syscall.Exec(path, append([]string{"ctr"}, args...), os.Environ())
}
