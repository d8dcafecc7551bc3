package lab

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/proxk3s/pulumi-proxk3s/lab/mirror"
)

// Libvirt is a real libvirtd in the lab's network, whose QEMU emulates in software. It has the
// storage pool default and the routed network default, 192.168.122.0/24, and can use Bridge.
type Libvirt struct {
	// URI is the connection URI for the virsh on the PATH of Lab.Command.
	URI string
	// ImageURL is a cloud image for BIOS firmware, on which K3s can run.
	ImageURL string
	// ImageChecksum is the SHA-256 of that image.
	ImageChecksum string
	// SSH reaches the same libvirtd as an unprivileged user.
	SSH LibvirtLogin

	lab *Lab
}

// LibvirtLogin is an account on the libvirt host that is in the group libvirt, and has no sudo.
type LibvirtLogin struct {
	Host string
	Port int
	User string
	// PrivateKey is in OpenSSH's format, and HostKey is a line as in a .pub file.
	PrivateKey, HostKey string
	// URI is the connection URI for a virsh that runs on the libvirt host.
	URI string
}

//go:embed libvirt.sh
var libvirtScript string

const (
	cloudImagePath = "/libvirt/cloud.qcow2"
	// virshScript runs the libvirt host's virsh from outside that host, with that host's libraries.
	virshScript = `#!/bin/sh
libraries='%[1]s/usr/lib/x86_64-linux-gnu'
exec "$libraries/ld-linux-x86-64.so.2" --library-path "$libraries" '%[1]s/usr/bin/virsh' "$@"
`
)

// StartLibvirt installs what is missing and starts the lab's one libvirt host, which lasts until Close.
func (l *Lab) StartLibvirt(ctx context.Context) (*Libvirt, error) {
	installed, err := l.parts.InstallLibvirt(ctx, mirror.AptSource(MirrorURL), os.Stderr)
	if err != nil {
		return nil, err
	}
	image, err := os.ReadFile(installed.CloudImage)
	if err != nil {
		return nil, err
	}
	dir := filepath.Join(l.root, "libvirt")
	if err := os.Mkdir(dir, 0o755); err != nil {
		return nil, fmt.Errorf("starting the lab's one libvirt host: %w", err)
	}
	v := &Libvirt{
		URI:           "qemu+unix:///system?socket=" + filepath.Join(dir, "sockets", "libvirt-sock"),
		ImageURL:      MirrorURL + cloudImagePath,
		ImageChecksum: l.Mirror.Publish(cloudImagePath, image),
		SSH:           LibvirtLogin{Host: Gateway, Port: 22, User: "virt", URI: "qemu:///system"},
		lab:           l,
	}
	err = errors.Join(
		v.SSH.makeKeys(dir),
		os.WriteFile(filepath.Join(l.Bin(), "virsh"), fmt.Appendf(nil, virshScript, installed.Root), 0o755),
	)
	if err == nil {
		err = v.start(ctx, dir, installed.Root)
	}
	if err != nil {
		return nil, fmt.Errorf("starting libvirt: %w", err)
	}
	return v, nil
}

// Virsh runs virsh as root, and returns its standard output.
func (v *Libvirt) Virsh(ctx context.Context, args ...string) (string, error) {
	return v.lab.Output(ctx, "virsh", append([]string{"--quiet", "--connect", v.URI}, args...)...)
}

func (v *Libvirt) start(ctx context.Context, dir, root string) error {
	life, end := context.WithCancel(context.WithoutCancel(ctx))
	cmd := v.lab.Guests.HostCommand(life, "unshare", "--pid", "--mount", "--uts", "--kill-child",
		"sh", "-c", libvirtScript, "libvirt.sh", root, net.JoinHostPort(v.SSH.Host, strconv.Itoa(v.SSH.Port)))
	cmd.Dir = dir
	var log []byte
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		log, _ = cmd.CombinedOutput() // It ends only by failing or being killed.
	}()
	stop := func() error {
		end()
		<-ended
		return nil
	}
	v.lab.undo = append(v.lab.undo, stop)

	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	for {
		err := v.ready(ctx)
		if err == nil {
			return nil
		}
		select {
		case <-time.After(200 * time.Millisecond):
			continue
		case <-ctx.Done():
		case <-ended:
		}
		_ = stop()
		return fmt.Errorf("%w\n%s", err, log)
	}
}

func (v *Libvirt) ready(ctx context.Context) error {
	for _, list := range []string{"pool-list", "net-list"} {
		active, err := v.Virsh(ctx, list, "--name")
		if err != nil {
			return err
		}
		if strings.TrimSpace(active) != "default" {
			return fmt.Errorf("virsh %s does not show default as active", list)
		}
	}
	return nil
}

// makeKeys generates the host key and the user's key. It writes the parts that sshd needs to dir.
func (s *LibvirtLogin) makeKeys(dir string) error {
	hostPrivate, hostPublic, hostErr := NewSSHKey()
	userPrivate, userPublic, userErr := NewSSHKey()
	s.PrivateKey, s.HostKey = userPrivate, hostPublic
	return errors.Join(hostErr, userErr,
		os.WriteFile(filepath.Join(dir, "host_key"), []byte(hostPrivate), 0o600),
		os.WriteFile(filepath.Join(dir, "authorized_keys"), []byte(userPublic+"\n"), 0o600),
	)
}
