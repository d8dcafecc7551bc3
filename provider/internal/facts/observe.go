package facts

import (
	"context"
	"maps"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/existing"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/k3s"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/libvirt"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/plan"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/pve"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/shell"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/vm"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

// Observe asks the platforms what has become of each machine, and the machines what they are, and corrects
// what state says by that. It asks for Proxmox only if a VM is there.
func (f *Fleet) Observe(ctx context.Context, proxmox func() (pve.Site, error)) (err error) {
	f.observed = true
	if f.Uses(spec.PlatformProxmox) {
		if f.Site, err = proxmox(); err == nil {
			err = f.observeProxmox(ctx)
		}
	}
	if err == nil {
		err = libvirt.Observe(ctx, f.libvirt, f.owner, f.on(spec.PlatformLibvirt), &f.Facts)
	}
	if err != nil {
		return err
	}
	hosts := maps.Clone(f.Logins)
	maps.DeleteFunc(hosts, func(name string, _ shell.Host) bool { return !f.Applied[name].On(spec.PlatformExisting) })
	f.observeHosts(ctx, hosts)
	f.believe()
	f.look(ctx)
	f.recoverHostKeys(ctx)
	f.look(ctx)
	return nil
}

func (f *Fleet) believe() {
	f.Facts = f.Believe(f.Declared)
	f.findLogins()
}

func (f *Fleet) observeHosts(ctx context.Context, logins map[string]shell.Host) {
	var mutex sync.Mutex
	var group errgroup.Group
	group.SetLimit(32)
	for name, login := range logins {
		group.Go(func() error {
			host := existing.Look(ctx, login, f.owner)
			mutex.Lock()
			defer mutex.Unlock()
			f.Hosts[name] = host
			return nil
		})
	}
	_ = group.Wait() // Silence is an answer, not an error.
}

// recoverHostKeys is for the silent VMs that 0.1.0 marked. Only state had their keys, and it may lack one, or have that of an earlier disk.
func (f *Fleet) recoverHostKeys(ctx context.Context) {
	for name, was := range f.Applied {
		if !was.Born() || was.Seen != nil || was.Slot.Installer() {
			continue
		}
		var key string
		switch machine := f.recordedMachine(name); {
		case machine.Standing != plan.Ours, machine.Record != nil && was.HostKey != "":
		case was.On(spec.PlatformLibvirt):
			key = libvirt.HostKey(name, was.Slot.Incarnation, f.key)
		case was.On(spec.PlatformProxmox) && !machine.Stopped:
			key = vm.HostKey(ctx, f.Site, was.Slot.VMID)
		}
		if key != "" && key != was.HostKey {
			was.HostKey, was.Machine = key, nil
			f.Applied[name], f.asked[name] = was, false
		}
	}
	f.findLogins()
}

// look asks each machine that may answer, unless it has been asked.
func (f *Fleet) look(ctx context.Context) {
	var hosts []k3s.Host
	for name, login := range f.Logins {
		was, machine := f.Applied[name], f.recordedMachine(name)
		silent := machine.Stopped || was.On(spec.PlatformExisting) && machine.Standing != plan.Ours
		// All that a plain machine could add to its record is that state knows its disk.
		needless := was.Turn.Pool == "" && machine.Record != nil
		if !silent && !needless && !f.asked[name] {
			hosts, f.asked[name] = append(hosts, k3s.NewHost(login, *was.Turn)), true
		}
	}
	maps.Copy(f.Seen, k3s.Look(ctx, hosts))
	f.believe()
}

// assumeVacant is for a plan of a stack file alone, which is that of a first run.
func (f *Fleet) assumeVacant() {
	f.VMs = map[int]plan.VM{}
	for _, n := range f.Declared {
		f.VMs[n.VMID], f.Domains[n.Name] = plan.VM{Standing: plan.Free}, plan.VM{Standing: plan.Free}
	}
}
