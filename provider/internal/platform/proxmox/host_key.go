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

// agentGrace is how long to wait for a guest agent after SSH first answers, if proxk3s did not build the template.
const agentGrace = 30 * time.Second

// pinning learns a new guest's host key.
type pinning struct {
	vm      pve.VM
	source  Source
	session *ssh.Session

	firstAnswer  time.Time
	firstContact bool
}

// try reads the host key.
// It runs before each login, since a clone may have its template's old key until cloud-init replaces it.
func (p *pinning) try(ctx context.Context) error {
	// SSH must answer first.
	// Each request to an agent that is not up blocks one of the host's three API workers for three seconds.
	if p.firstAnswer.IsZero() {
		if _, err := p.session.ScanKey(ctx); err != nil {
			return err
		}
		p.firstAnswer = time.Now()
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
	// Some distributions do not allow the agent to read files.
	agentUnusable := errors.Is(err, pve.ErrNoAgent) || err != nil && strings.Contains(err.Error(), "disabled")
	p.firstContact = agentUnusable && (!p.source.Built || !p.source.Agent)
	switch {
	case err == nil:
		return ssh.ParseHostKey(file)
	case pve.Forbidden(err):
		return "", poll.Final(err)
	case !p.firstContact:
		return "", err
	}
	key, err := p.session.ScanKey(ctx)
	// A plain cloud image most likely has no agent, so only the clone of a template waits for one.
	if err == nil && p.source.Agent && p.source.VMID != 0 && time.Since(p.firstAnswer) < agentGrace {
		err = pve.ErrNoAgent
	}
	return key, err
}
