package vm

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"time"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/plan"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/poll"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/pve"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/shell"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/step"
)

type guestUsing struct {
	Title pve.Title `json:"title"`
	// Host has no host key yet.
	Host    shell.Host    `json:"host"`
	Source  Source        `json:"source"`
	Timeout time.Duration `json:"timeout"`
}

type guestGot struct {
	HostKey string `json:"hostKey"`
}

var guest = step.Kind[plan.Machine, guestUsing, guestGot]{Name: "Guest", Run: runGuest}

func runGuest(ctx context.Context, last *step.Record[plan.Machine, guestGot], want plan.Machine, using guestUsing) (guestGot, error) {
	held, err := pve.From(ctx).Own(ctx, using.Title)
	if err != nil {
		return guestGot{}, fmt.Errorf("%s: %w", using.Host.Name, err)
	}
	host := using.Host
	if last == nil || last.Want.Incarnation != want.Incarnation {
		host.HostKey, err = pin(ctx, held.VM, using)
		return guestGot{HostKey: host.HostKey}, err
	}

	host.HostKey = last.Got.HostKey
	if !reflect.DeepEqual(last.Want.Listing, want.Listing) {
		if err := relist(ctx, held, last.Want.Listing, want.Listing); err != nil {
			return last.Got, fmt.Errorf("%s: updating its tags and options: %w", host.Name, err)
		}
	}
	if last.Want.Roll == want.Roll {
		return last.Got, nil
	}
	if err := refit(ctx, held, want.Hardware); err != nil {
		return last.Got, fmt.Errorf("%s: changing its hardware: %w", host.Name, err)
	}
	session := host.Session()
	defer session.Close()
	return last.Got, AwaitBoot(ctx, session, using.Timeout, nil)
}

// AwaitBoot waits until a guest answers over SSH and cloud-init has finished. pin, if given, runs before each try.
func AwaitBoot(ctx context.Context, session *shell.Session, timeout time.Duration, pin func(context.Context) error) error {
	step.Status(ctx, "waiting for %s to boot", session.Address)
	err := poll.Until(ctx, timeout, func(ctx context.Context) error {
		if pin != nil {
			if err := pin(ctx); err != nil {
				return err
			}
		}
		_, err := session.Booted(ctx)
		return err
	})
	if err != nil {
		err = fmt.Errorf("%s: waiting for it to boot: %w; check its console in Proxmox, and that its address is free and can be reached from here", session.Name, err)
	}
	return session.Explain(ctx, err, "cloud-*")
}

// agentGrace is how long after SSH a template that is not ours may take to show that it has an agent.
const agentGrace = 30 * time.Second

// pin learns a new guest's host key. It reads the key before each try, since a template may hold an
// old one until cloud-init replaces it.
func pin(ctx context.Context, vm pve.VM, using guestUsing) (string, error) {
	session := using.Host.Session()
	defer session.Close()
	var answering time.Time
	firstContact := false
	read := func(ctx context.Context) (string, error) {
		file, err := "", pve.ErrNoAgent
		if using.Source.Agent {
			file, err = vm.ReadFile(ctx, "/etc/ssh/ssh_host_ed25519_key.pub")
		}
		firstContact = errors.Is(err, pve.ErrNoAgent) && (!using.Source.Built || !using.Source.Agent)
		switch {
		case err == nil:
			return shell.ParseHostKey(file)
		case pve.Forbidden(err):
			return "", poll.Final(err)
		case !firstContact:
			return "", err
		}
		key, err := session.ScanKey(ctx)
		if err == nil && answering.IsZero() {
			answering = time.Now()
		}
		if err == nil && using.Source.Agent && time.Since(answering) < agentGrace {
			err = pve.ErrNoAgent
		}
		return key, err
	}
	err := AwaitBoot(ctx, session, using.Timeout, func(ctx context.Context) error {
		key, err := read(ctx)
		if err == nil && key != session.HostKey {
			session.Close()
			session.HostKey = key
		}
		return err
	})
	if err == nil && firstContact {
		step.Warn(ctx, "%s has no guest agent, so its host key was trusted on first contact", session.Name)
	}
	return session.HostKey, err
}
