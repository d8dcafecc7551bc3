package k3s

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/poll"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/ssh"
)

// Servers are the servers through which a cluster can be reached, in the order that they are tried.
type Servers []Host

// With returns the servers with this one first. It replaces an entry of the same name.
func (s Servers) With(server Host) Servers { return append(Servers{server}, s.Without(server.Name)...) }

// Without returns the servers that have none of these names.
func (s Servers) Without(names ...string) Servers {
	return slices.DeleteFunc(slices.Clone(s), func(h Host) bool { return slices.Contains(names, h.Name) })
}

// awaitAll waits until K3s works on every one of the servers.
func (s Servers) awaitAll(ctx context.Context, timeout time.Duration) error {
	for _, server := range s {
		session := server.open()
		err := poll.Until(ctx, timeout, session.requireWorking)
		err = session.WithJournal(ctx, err, session.unit)
		session.Close()
		if err != nil {
			return err
		}
	}
	return nil
}

func (s session) requireWorking(ctx context.Context) error {
	state, err := s.state(ctx)
	if err == nil && !state.working {
		err = fmt.Errorf("K3s is not up on %s", s.Name)
	}
	return err
}

// api reaches Kubernetes over SSH, through any server that works. So it needs no route to the API, no credentials of
// its own, and no particular server.
type api struct {
	servers Servers
	current *session
}

func (s Servers) api() *api { return &api{servers: s} }

func (a *api) close() {
	if a.current != nil {
		a.current.Close()
		a.current = nil
	}
}

// server finds a server that works. It asks each server once.
func (a *api) server(ctx context.Context) (*session, error) {
	if a.current != nil {
		return a.current, nil
	}
	failures := []error{errors.New("no server answers")}
	for _, server := range a.servers {
		session := server.open()
		err := session.requireWorking(ctx)
		if err == nil {
			a.current = &session
			return a.current, nil
		}
		session.Close()
		failures = append(failures, err)
	}
	return nil, errors.Join(failures...)
}

// try runs a script once on a server that works.
func (a *api) try(ctx context.Context, script ssh.Script, values ssh.Values) (string, error) {
	server, err := a.server(ctx)
	if err != nil {
		return "", err
	}
	output, err := server.Try(ctx, script, values)
	if err != nil {
		a.close()
	}
	return output, err
}

func (a *api) kubectlWith(ctx context.Context, stdin string, arguments ...string) (string, error) {
	values := ssh.Values{"stdin": stdin}
	for i, argument := range arguments {
		values[strconv.Itoa(i)] = argument
	}
	return a.try(ctx, kubectlScript, values)
}

func (a *api) kubectl(ctx context.Context, arguments ...string) (string, error) {
	return a.kubectlWith(ctx, "", append(arguments, "--request-timeout=20s")...)
}
