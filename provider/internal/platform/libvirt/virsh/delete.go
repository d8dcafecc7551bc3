package virsh

import (
	"context"
	_ "embed"
	"fmt"
	"path"
	"slices"
	"strings"

	"libvirt.org/go/libvirtxml"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/plan"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/ssh"
)

//go:embed scripts/discard.sh
var discardScript ssh.Script

const undefineScript ssh.Script = `virsh undefine --domain "${in[uuid]}" --nvram --managed-save \
	--snapshots-metadata --checkpoints-metadata`

// Delete deletes the title's domain and the volumes that Ensure made, except those that another domain has attached.
// serials are those of its data disks, which a domain that is gone cannot tell. It returns the other disks, which stay.
func (h Host) Delete(ctx context.Context, ref OwnerRef, serials []string) (spared []string, err error) {
	spared, err = h.delete(ctx, ref, serials)
	if err != nil {
		err = fmt.Errorf("deleting %s: %w", ref.Name, err)
	}
	return spared, err
}

func (h Host) delete(ctx context.Context, ref OwnerRef, serials []string) (spared []string, err error) {
	if err := ref.check(); err != nil {
		return nil, err
	}
	s, err := h.snapshot(ctx, ref, "")
	if err != nil {
		return nil, err
	}
	domain := s.describe(s.Domain, ref)
	if domain.Presence == plan.Foreign {
		return nil, ref.taken()
	}
	for _, disk := range domain.Disks {
		serials = append(serials, disk.Serial)
	}
	// A copy or a snapshot that somebody made has a name that only begins like these.
	made := func(file string) bool {
		name := path.Base(file)
		return name == ref.seedName() || name == ref.bootName(ref.diskGeneration(name)) ||
			slices.ContainsFunc(serials, func(serial string) bool { return name == ref.dataName(serial) })
	}
	for _, file := range s.Domain.disks() {
		if made(file) && !slices.ContainsFunc(s.Pools, func(p libvirtxml.StoragePool) bool {
			return p.Target.Path == path.Dir(file)
		}) {
			return nil, fmt.Errorf(
				"no active storage pool holds %s; start its pool, or undefine the domain to leave its disks behind",
				file)
		}
	}
	if domain.Presence == plan.Owned {
		if err := h.undefine(ctx, s.Domain, len(domain.OtherDisks) > 0); err != nil {
			return nil, err
		}
	}
	var doomed []string
	spared = domain.OtherDisks
	for _, v := range s.Volumes {
		if made(v.Name) {
			doomed = append(doomed, v.Target.Path)
		} else if !slices.Contains(spared, v.Target.Path) {
			spared = append(spared, v.Target.Path)
		}
	}
	return spared, h.discard(ctx, doomed...)
}

// undefine is gentle for the sake of disks that stay, on which the guest may have yet to write.
func (h Host) undefine(ctx context.Context, domain *found, gently bool) error {
	uuid := domain.Definition.UUID
	if gently && domain.is(running) {
		if err := h.shutDown(ctx, uuid); err != nil {
			return err
		}
	}
	if err := h.power(ctx, uuid, "destroy"); err != nil {
		return err
	}
	return h.do(ctx, undefineScript, ssh.Values{"uuid": uuid})
}

func (h Host) discard(ctx context.Context, paths ...string) error {
	lines := strings.Join(paths, "\n")
	if lines == "" {
		return nil
	}
	return h.do(ctx, discardScript, ssh.Values{"paths": lines})
}

// Remedy says how to do by hand what Delete does.
func (t OwnerRef) Remedy() string {
	return fmt.Sprintf(
		"run `virsh destroy %s; virsh undefine --nvram %[1]s` there, and `virsh vol-delete` for the volumes %s*",
		t.Name, t.prefix())
}
