package guest

import (
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

//go:embed layer
var layer embed.FS

// masked lists the units that would change the host's kernel or clock, start work of their own, or only cost time.
var masked = []string{
	"apt-daily.timer", "apt-daily-upgrade.timer", "cloud-config.service", "console-getty.service",
	"containerd.service", "dpkg-db-backup.timer", "e2scrub_all.timer", "e2scrub_reap.service", "fstrim.timer",
	"proc-sys-fs-binfmt_misc.automount", "systemd-binfmt.service", "systemd-modules-load.service",
	"systemd-sysctl.service", "systemd-timesyncd.service",
}

// maxNICs is Proxmox's limit.
const maxNICs = 32

// networkTuning overrides part of what netplan writes for a NIC. A veth has no permanent MAC to match, but cloud-init
// has already named it by its MAC. Waiting for IPv6 routers would cost 14 seconds.
const networkTuning = `[Match]
PermanentMACAddress=

[Network]
IPv6AcceptRA=no
LinkLocalAddressing=no
`

// writeLayer writes the overlay layer between the image and every disk. It adapts the image to a
// container and to the lab.
func writeLayer(dir, aptSource string) error {
	files := map[string]string{"etc/apt/sources.list": aptSource + "\n"}
	for _, unit := range masked {
		files["etc/systemd/system/"+unit] = ""
	}
	for i := range maxNICs {
		files[fmt.Sprintf("etc/systemd/network/10-netplan-eth%d.network.d/lab.conf", i)] = networkTuning
	}
	err := fs.WalkDir(layer, "layer", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := layer.ReadFile(name)
		files[strings.TrimPrefix(name, "layer/")] = string(content)
		return err
	})
	if err != nil {
		return err
	}
	return writeFiles(dir, files)
}

// writeFiles writes files that guests see, with modes that do not depend on this process's umask.
// Scripts become executable.
func writeFiles(root string, files map[string]string) error {
	for name, content := range files {
		path, mode := filepath.Join(root, name), fs.FileMode(0o644)
		if strings.HasPrefix(content, "#!") {
			mode = 0o755
		}
		err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755),
			os.WriteFile(path, []byte(content), mode), os.Chmod(path, mode))
		if err != nil {
			return err
		}
	}
	for _, dir := range subdirectories(root) {
		if err := os.Chmod(dir, 0o755); err != nil {
			return err
		}
	}
	return nil
}
