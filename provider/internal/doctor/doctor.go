// Package doctor finds what would keep a stack from coming up. It only reads.
package doctor

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/pve"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/resolve"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/step"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

// Level is how much a finding matters.
type Level string

// The levels.
const (
	OK Level = "ok"
	// Skipped is a check that could not be made.
	Skipped Level = "skipped"
	Warning Level = "warning"
	// Problem is what `pulumi up` would fail on.
	Problem Level = "problem"
)

// Finding is the result of one check.
type Finding struct {
	Level   Level  `json:"level"`
	Check   string `json:"check"`
	Message string `json:"message"`
	Remedy  string `json:"remedy,omitempty"`
}

// Findings are in the order of the checks.
type Findings []Finding

// Healthy says that none is a problem.
func (f Findings) Healthy() bool {
	return !slices.ContainsFunc(f, func(finding Finding) bool { return finding.Level == Problem })
}

// add takes text in the form of the product's errors: the cause, a semicolon and the remedy.
func (f *Findings) add(level Level, check, format string, args ...any) {
	message, remedy, _ := strings.Cut(fmt.Sprintf(format, args...), "; ")
	if finding := (Finding{level, check, message, remedy}); !slices.Contains(*f, finding) {
		*f = append(*f, finding)
	}
}

// Fail adds an error, or each of a spec.Problems, and says whether there was any.
func (f *Findings) Fail(level Level, check string, err error) bool {
	var problems spec.Problems
	if other := resolve.Fold(&problems, err); other != nil {
		f.add(level, check, "%v", other)
	}
	for _, problem := range problems {
		f.add(level, check, "%s: %s", problem.Path, problem.Message)
	}
	return err != nil
}

type exam struct {
	Findings
	stack   spec.Stack
	login   spec.Proxmox
	site    pve.Site
	release pve.Release
	// guests are all the VMs that the stack has or wants.
	guests []guest
	// bridges has those of each host in use that is online.
	bridges map[string][]pve.Bridge
}

// Examine checks a stack that has its defaults and no problems. state tells its own VMs from others.
func Examine(ctx context.Context, stack spec.Stack, state step.State) Findings {
	e := &exam{stack: stack, login: resolve.WithEnvironment(stack.Proxmox, os.Getenv), bridges: map[string][]pve.Bridge{}}
	if !resolve.Uses(stack, spec.PlatformProxmox) && len(stack.Proxmox.Hosts) == 0 {
		e.plan(ctx, state)
		return e.Findings
	}
	if !e.endpoints(ctx) {
		return e.Findings
	}
	var err error
	if e.site.Inventory, err = e.site.Client.Inventory(ctx); e.Fail(Problem, "hosts", err) || !e.plan(ctx, state) {
		return e.Findings
	}
	hosts := e.hosts(ctx)
	e.privileges(ctx)
	for _, check := range []func(context.Context, string){e.storages, e.networks, e.memory} {
		for _, host := range hosts {
			check(ctx, host)
		}
	}
	return e.Findings
}

// endpoints says whether any can be used. While one can, the others' failures are only warnings.
func (e *exam) endpoints(ctx context.Context) bool {
	if len(e.login.Endpoints) == 0 {
		_, err := pve.NewClient(e.login).Endpoint(ctx)
		return !e.Fail(Problem, "endpoint", err)
	}
	for _, endpoint := range e.login.Endpoints {
		e.endpoint(ctx, endpoint)
	}
	for i, finding := range e.Findings {
		if finding.Level == Problem && e.site.Client != nil {
			e.Findings[i].Level = Warning
		}
	}
	return e.site.Client != nil
}

func (e *exam) endpoint(ctx context.Context, endpoint string) {
	greeting, err := pve.Greet(ctx, endpoint)
	if e.Fail(Problem, "endpoint", err) {
		return
	}
	address, _ := url.Parse(endpoint) // It has just been reached.
	if err = greeting.Verify(address.Hostname(), ""); err != nil && e.login.CACert != "" {
		err = greeting.Verify(address.Hostname(), e.login.CACert)
	}
	switch end := greeting.Chain[0].NotAfter; {
	case e.login.Insecure:
		e.add(Warning, "tls", "the certificate of %s is not checked; put the text of /etc/pve/pve-root-ca.pem in proxmox.caCert, in place of insecure", endpoint)
	case end.Before(time.Now().AddDate(0, 0, 14)): // Proxmox would have renewed its own by now.
		e.add(Warning, "tls", "the certificate of %s is valid only until %s; renew it, with `pvecm updatecerts --force` if it is Proxmox's own", endpoint, end.Format(time.DateOnly))
	case err == nil:
		e.add(OK, "tls", "%s is trusted, until %s", endpoint, end.Format(time.DateOnly))
	}
	if err != nil && !e.login.Insecure {
		e.add(Problem, "tls", "%s: %v", endpoint, err)
		return
	}

	login := e.login
	login.Endpoints = []string{endpoint}
	client := pve.NewClient(login)
	release, err := client.Release(ctx)
	if problems, listed := errors.AsType[spec.Problems](err); listed && problems[0].Path == "proxmox.endpoints[0]" {
		err = fmt.Errorf("%s: %s", endpoint, problems[0].Message) // Its index is not the stack's.
	}
	if e.Fail(Problem, "endpoint", err) {
		return
	}
	e.add(OK, "endpoint", "%s runs Proxmox VE %s, and accepts the login", endpoint, release)
	if e.site.Client == nil {
		e.site.Client, e.release = client, release
	}
}
