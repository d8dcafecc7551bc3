package vm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/guest"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/plan"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/poll"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/pve"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/shell"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/step"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

type guestUsing struct {
	Title pve.Title `json:"title"`
	// Host has no host key yet.
	Host   shell.Host `json:"host"`
	Source Source     `json:"source"`
	// Installer says that nothing can log in to it.
	Installer bool          `json:"installer,omitempty"`
	Timeout   time.Duration `json:"timeout"`
}

var guestStep = step.Kind[plan.Machine, guestUsing, guest.Booted]{
	Name: "Guest",
	Run: func(ctx context.Context, last *step.Record[plan.Machine, guest.Booted], want plan.Machine, using guestUsing) (guest.Booted, error) {
		held, err := pve.From(ctx).Own(ctx, using.Title)
		if err != nil {
			return guest.Booted{}, fmt.Errorf("%s: %w", using.Host.Name, err)
		}
		if last == nil || last.Want.Incarnation != want.Incarnation {
			return using.firstBoot(ctx, held, want.Hardware)
		}
		return using.update(ctx, held, *last, want)
	},
}

func (u guestUsing) firstBoot(ctx context.Context, held pve.Holding, want plan.Hardware) (guest.Booted, error) {
	if err := refit(ctx, u.Title, held, plan.Hardware{}, want); err != nil {
		return guest.Booted{}, fmt.Errorf("%s: starting it: %w", u.Host.Name, err)
	}
	return u.await(ctx, held.VM, want.NICs, "")
}

func (u guestUsing) update(ctx context.Context, held pve.Holding, last step.Record[plan.Machine, guest.Booted], want plan.Machine) (booted guest.Booted, err error) {
	if !reflect.DeepEqual(last.Want.Listing, want.Listing) {
		if err := relist(ctx, held, last.Want.Listing, want.Listing); err != nil {
			return last.Got, fmt.Errorf("%s: updating its tags and options: %w", u.Host.Name, err)
		}
	}
	was := last.Want.Hardware
	switch {
	case last.Want.Roll != want.Roll:
		if err = refit(ctx, u.Title, held, was, want.Hardware); err != nil {
			err = fmt.Errorf("%s: changing its hardware: %w", u.Host.Name, err)
		}
	case last.Want.Lease == want.Lease:
		return last.Got, nil
	}
	if err == nil {
		booted, err = u.await(ctx, held.VM, want.Hardware.NICs, last.Got.HostKey)
	}
	// A failed step records nothing, so a run that reverts the edit would take these for added by hand.
	if err != nil && (was.UEFI != want.Hardware.UEFI || !slices.Equal(was.PCI, want.Hardware.PCI)) {
		err = errors.Join(err, u.undo(context.WithoutCancel(ctx), want.Hardware, was))
	}
	return booted, err
}

func (u guestUsing) undo(ctx context.Context, tried, was plan.Hardware) error {
	held, err := pve.From(ctx).Own(ctx, u.Title)
	if err == nil {
		err = refit(ctx, u.Title, held, tried, was)
	}
	if err != nil {
		return fmt.Errorf("putting its firmware and PCI devices back: %w; do that in Proxmox", err)
	}
	return errors.New("it is started again with the hardware that it had")
}

// await waits for a VM that has been started. Without a host key, it pins one.
func (u guestUsing) await(ctx context.Context, vm pve.VM, nics []plan.NIC, hostKey string) (guest.Booted, error) {
	if u.Installer {
		return guest.Booted{}, nil
	}
	session := u.Host.Session()
	defer session.Close()
	session.HostKey = hostKey
	pinning := pinning{vm: vm, source: u.Source, session: session}
	err := guest.AwaitBoot(ctx, session, u.Timeout, func(ctx context.Context) error {
		if u.Host.Address == spec.DHCP {
			address, err := vm.Address(ctx, nics[0].MAC)
			if address == "" {
				return fmt.Errorf("it has no lease, or no guest agent to tell it; use a template that has one, or give it an address: %w", cmp.Or(err, errNoLease))
			}
			session.Address = address
		}
		if hostKey != "" {
			return nil
		}
		return pinning.try(ctx)
	})
	if err != nil {
		return guest.Booted{}, err
	}
	if pinning.firstContact {
		step.Warn(ctx, "%s has no guest agent, so its host key was trusted on first contact", session.Name)
	}
	if hostKey == "" {
		if _, err := session.Run(ctx, u.Timeout, keepHostKey, nil); err != nil {
			return guest.Booted{}, fmt.Errorf("%s: pinning its host key: %w", session.Name, err)
		}
	}
	return guest.Describe(ctx, session, nics, u.Timeout)
}

// keepHostKey is needed because a change of the network makes cloud-init see a new instance.
const keepHostKey = `echo 'ssh_deletekeys: false' | put /etc/cloud/cloud.cfg.d/99-proxk3s.cfg 644`

const hostKeyFile = "/etc/ssh/ssh_host_ed25519_key.pub"

var errNoLease = errors.New("its first NIC has no address")

// agentGrace is how long after SSH a template that is not ours may take to show that it has an agent.
const agentGrace = 30 * time.Second

// pinning learns a new guest's host key.
type pinning struct {
	vm      pve.VM
	source  Source
	session *shell.Session

	answering    time.Time
	firstContact bool
}

// try comes before each login, since a template may hold an old key until cloud-init replaces it.
func (p *pinning) try(ctx context.Context) error {
	// Each question to an agent that is not up holds one of the host's three API workers for three seconds.
	if p.answering.IsZero() {
		if _, err := p.session.ScanKey(ctx); err != nil {
			return err
		}
		p.answering = time.Now()
	}
	key, err := p.read(ctx)
	if err == nil && key != p.session.HostKey {
		p.session.Close()
		p.session.HostKey = key
	}
	return err
}

func (p *pinning) read(ctx context.Context) (string, error) {
	file, err := "", pve.ErrNoAgent
	if p.source.Agent {
		file, err = p.vm.ReadFile(ctx, hostKeyFile)
	}
	// Some distributions' agents are set up to read no file.
	mute := errors.Is(err, pve.ErrNoAgent) || err != nil && strings.Contains(err.Error(), "disabled")
	p.firstContact = mute && (!p.source.Built || !p.source.Agent)
	switch {
	case err == nil:
		return shell.ParseHostKey(file)
	case pve.Forbidden(err):
		return "", poll.Final(err)
	case !p.firstContact:
		return "", err
	}
	key, err := p.session.ScanKey(ctx)
	// A bare image most likely has no agent, so it is not waited for.
	if err == nil && p.source.Agent && p.source.VMID != 0 && time.Since(p.answering) < agentGrace {
		err = pve.ErrNoAgent
	}
	return key, err
}
