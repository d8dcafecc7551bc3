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

// InstallLibvirt installs the missing parts of a libvirt host. They all go into the cache, so this machine gets no new
// service, account or network. aptSource is the line of the image's sources.list.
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
			return runIsolated(ctx, libvirtScript, "libvirt.sh", filepath.Join(dir, "root"))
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
			return runIsolated(ctx, cloudImageScript, "cloudimage.sh", dir, t.Image, t.Kubernetes, root, aptSource)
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

// runIsolated runs a script in its own namespaces, so that none of its mounts and processes outlive it.
func runIsolated(ctx context.Context, script string, args ...string) error {
	return Run(ctx, nil, "unshare",
		append([]string{"--pid", "--mount-proc", "--kill-child", "sh", "-c", script}, args...)...)
}
