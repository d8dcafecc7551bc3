package proxmox

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/platform/proxmox/pve"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/poll"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/ssh"
)

const hostKeyFile = "/etc/ssh/ssh_host_ed25519_key.pub"

// agentGrace is how long after SSH a template that is not ours may take to show that it has an agent.
const agentGrace = 30 * time.Second

// pinning learns a new guest's host key.
type pinning struct {
	vm      pve.VM
	source  Source
	session *ssh.Session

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
		return ssh.ParseHostKey(file)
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
