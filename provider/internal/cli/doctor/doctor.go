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

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/config"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/platform/proxmox"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/platform/proxmox/pve"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/state"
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
	if other := config.Fold(&problems, err); other != nil {
		f.add(level, check, "%v", other)
	}
	for _, problem := range problems {
		f.add(level, check, "%s: %s", problem.Path, problem.Message)
	}
	return err != nil
}

type checker struct {
	Findings
	stack   spec.Stack
	login   spec.Proxmox
	conn    pve.Connection
	release pve.Release
	// guests are all the VMs that the stack has or wants.
	guests []guest
	// bridges has those of each host in use that is online.
	bridges map[string][]pve.Bridge
}

// Examine checks a stack that has its defaults and no problems. state tells its own VMs from others.
func Examine(ctx context.Context, stack spec.Stack, stored state.Stack) Findings {
	e := &checker{
		stack: stack, login: proxmox.WithEnvironment(stack.Proxmox, os.Getenv), bridges: map[string][]pve.Bridge{},
	}
	if !proxmox.Used(stack) && len(stack.Proxmox.Hosts) == 0 {
		e.plan(ctx, stored)
		return e.Findings
	}
	if !e.endpoints(ctx) {
		return e.Findings
	}
	var err error
	e.conn.Inventory, err = e.conn.Client.Inventory(ctx)
	if e.Fail(Problem, "hosts", err) || !e.plan(ctx, stored) {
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
func (e *checker) endpoints(ctx context.Context) bool {
	if len(e.login.Endpoints) == 0 {
		_, err := pve.NewClient(e.login).Endpoint(ctx)
		return !e.Fail(Problem, "endpoint", err)
	}
	for _, endpoint := range e.login.Endpoints {
		e.endpoint(ctx, endpoint)
	}
	for i, finding := range e.Findings {
		if finding.Level == Problem && e.conn.Client != nil {
			e.Findings[i].Level = Warning
		}
	}
	return e.conn.Client != nil
}

func (e *checker) endpoint(ctx context.Context, endpoint string) {
	certificate, err := pve.FetchCertificate(ctx, endpoint)
	if e.Fail(Problem, "endpoint", err) {
		return
	}
	address, _ := url.Parse(endpoint) // It has just been reached.
	err = certificate.Verify(address.Hostname(), "")
	if err != nil && e.login.CACert != "" {
		err = certificate.Verify(address.Hostname(), e.login.CACert)
	}
	switch end := certificate.Chain[0].NotAfter; {
	case e.login.Insecure:
		e.add(Warning, "tls",
			"the certificate of %s is not checked; "+
				"put the text of /etc/pve/pve-root-ca.pem in proxmox.caCert, in place of insecure", endpoint)
	case end.Before(time.Now().AddDate(0, 0, 14)): // Proxmox would have renewed its own by now.
		e.add(Warning, "tls",
			"the certificate of %s is valid only until %s; "+
				"renew it, with `pvecm updatecerts --force` if it is Proxmox's own", endpoint,
			end.Format(time.DateOnly))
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
	if e.conn.Client == nil {
		e.conn.Client, e.release = client, release
	}
}
