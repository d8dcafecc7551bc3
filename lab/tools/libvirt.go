package tools

import (
	"context"
	_ "embed"
	"io"
	"os/exec"
	"path/filepath"
)

// Libvirt says where the parts of a libvirt host are.
type Libvirt struct {
	// Root is a root file system with libvirt, QEMU and sshd. Its user virt is in the group libvirt.
	Root string
	// CloudImage is the guests' root file system as a bootable qcow2 file.
	CloudImage string
}

var (
	//go:embed libvirt.sh
	libvirtScript string
	//go:embed cloudimage.sh
	cloudImageScript string
)

// InstallLibvirt installs what is missing of a libvirt host. All of it goes into the cache, so that
// this machine gains no service, account or network. aptSource is the line of the image's sources.list.
func (t Tools) InstallLibvirt(ctx context.Context, aptSource string, progress io.Writer) (Libvirt, error) {
	c, err := openCache(progress)
	if err != nil {
		return Libvirt{}, err
	}
	host, err := c.ensure(ctx, recipe{
		name:  "libvirt",
		title: "installing libvirt and QEMU",
		key:   libvirtScript,
		build: func(ctx context.Context, dir string) error {
			return runApart(ctx, libvirtScript, "libvirt.sh", filepath.Join(dir, "root"))
		},
	})
	if err != nil {
		return Libvirt{}, err
	}
	root := filepath.Join(host, "root")
	image, err := c.ensure(ctx, recipe{
		name:  "cloudimage",
		title: "building the bootable cloud image",
		key:   cloudImageScript + t.Image + t.Kubernetes + aptSource,
		build: func(ctx context.Context, dir string) error {
			return runApart(ctx, cloudImageScript, "cloudimage.sh", dir, t.Image, t.Kubernetes, root, aptSource)
		},
	})
	return Libvirt{Root: root, CloudImage: filepath.Join(image, "cloud.qcow2")}, err
}

// Virsh installs just libvirt's client, which brings no daemon, and returns its path.
func Virsh(ctx context.Context, progress io.Writer) (string, error) {
	c, err := openCache(progress)
	if err == nil {
		err = c.hostPackages(ctx, hostNeed{"virsh", "libvirt-clients"})
	}
	if err != nil {
		return "", err
	}
	return exec.LookPath("virsh")
}

// runApart runs a script in namespaces that take its mounts and processes with them, however it ends.
func runApart(ctx context.Context, script string, args ...string) error {
	return Run(ctx, nil, "unshare",
		append([]string{"--pid", "--mount-proc", "--kill-child", "sh", "-c", script}, args...)...)
}
