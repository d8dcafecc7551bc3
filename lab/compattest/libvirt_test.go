package compattest

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/proxk3s/pulumi-proxk3s/lab/guest"
	"github.com/proxk3s/pulumi-proxk3s/lab/pve"
	"github.com/proxk3s/pulumi-proxk3s/lab/tools"
)

const (
	// domainsFile describes a host for libvirt's test driver, on which every domain is running.
	domainsFile = "libvirt.xml"
	// savedURI is a URI that does not exist. It is saved in state, so it cannot be the URI of one particular lab.
	savedURI = "qemu+unix:///system?socket=/nonexistent/libvirt-sock"
)

// restoreDomains needs virsh, but no libvirtd.
func (s *stack) restoreDomains(dir string) {
	virsh, err := tools.Virsh(s.Context(), os.Stderr)
	require.NoError(s, err)
	host, err := filepath.Abs(filepath.Join(dir, domainsFile))
	require.NoError(s, err)
	s.redirectVirsh(virsh, "test://"+host)
}

// upOnLibvirt brings the stack up on a real libvirtd, and saves its domains. Emulation is too slow for a server. So
// each domain idles on a blank image, and a container takes its place, with its cloud-init seed and on its bridge.
func (s *stack) upOnLibvirt(dir string) {
	host, err := s.StartLibvirt(s.Context())
	require.NoError(s, err)
	virsh := func(args ...string) string {
		output, err := host.Virsh(s.Context(), args...)
		require.NoError(s, err)
		return output
	}
	path, err := s.Output(s.Context(), "sh", "-c", "command -v virsh")
	require.NoError(s, err)
	s.redirectVirsh(strings.TrimSpace(path), host.URI)

	const folder, image = "/ubuntu/releases/noble/release/", "ubuntu-24.04-server-cloudimg-amd64.img"
	virsh("vol-create-as", "default", "blank", "1M", "--format", "qcow2")
	digest := s.Mirror.Publish(folder+image, []byte(virsh("vol-download", "--pool", "default", "blank", "/dev/stdout")))
	s.Mirror.Publish(folder+"SHA256SUMS", []byte(digest+" *"+image+"\n"))

	ctx, stop := context.WithCancel(s.Context())
	failure := make(chan error)
	go func() { failure <- s.shadowDomains(ctx, host.Virsh) }()
	func() {
		defer func() {
			stop()
			require.NoError(s, <-failure)
		}()
		s.up()
	}()

	domains := "<node>\n"
	for name := range strings.FieldsSeq(virsh("list", "--name")) {
		domain := virsh("dumpxml", "--inactive", name)
		domains += strings.Replace(domain, "<domain type='qemu'", "<domain type='test'", 1)
	}
	write(s.T, filepath.Join(dir, domainsFile), []byte(domains+"</node>\n"))
}

var (
	seedOf = regexp.MustCompile(`file='([^']*seed\.iso)'`)
	macOf  = regexp.MustCompile(`<mac address='([^']*)'`)
)

// shadowDomains boots a container for each domain that starts, until ctx ends.
func (s *stack) shadowDomains(ctx context.Context, virsh func(context.Context, ...string) (string, error)) error {
	shadowed := map[string]bool{}
	for ; ctx.Err() == nil; time.Sleep(time.Second) {
		running, err := virsh(s.Context(), "list", "--name", "--state-running")
		if err != nil {
			return err
		}
		for name := range strings.FieldsSeq(running) {
			if shadowed[name] {
				continue
			}
			shadowed[name] = true
			domain, err := virsh(s.Context(), "dumpxml", name)
			if err != nil {
				return err
			}
			iso, err := virsh(s.Context(), "vol-download", seedOf.FindStringSubmatch(domain)[1], "/dev/stdout")
			if err != nil {
				return err
			}
			boot := pve.Boot{
				VMID: len(shadowed),
				Seed: seedFiles(iso),
				NICs: []pve.NIC{{MAC: macOf.FindStringSubmatch(domain)[1], Bridge: "virbr0"}},
			}
			boot.Disk, err = s.Guests.ImportDisk([]byte(guest.ImageMagic))
			if err == nil {
				err = s.Guests.Start(boot)
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// seedFiles finds the NoCloud files in an ISO image by their content. Each text file is in one piece
// there, between zero bytes.
func seedFiles(iso string) map[string]string {
	files := map[string]string{}
	for text := range strings.SplitSeq(iso, "\x00") {
		for name, sign := range map[string]string{
			"user-data": "#cloud-config", "meta-data": "instance-id", "network-config": "ethernets",
		} {
			if strings.Contains(text, sign) {
				files[name] = text
			}
		}
	}
	return files
}

// redirectVirsh makes the stack's virsh connect to uri when it is given savedURI.
func (s *stack) redirectVirsh(virsh, uri string) {
	const script = `#!/bin/bash
from='%s' to='%s'
exec '%s' "${@//"$from"/"$to"}"
`
	dir := s.TempDir()
	require.NoError(s, os.WriteFile(filepath.Join(dir, "virsh"), fmt.Appendf(nil, script, savedURI, uri, virsh), 0o755))
	path, err := s.Output(s.Context(), "printenv", "PATH")
	require.NoError(s, err)
	s.env = append(s.env, "PATH="+dir+":"+strings.TrimSpace(path))
}
