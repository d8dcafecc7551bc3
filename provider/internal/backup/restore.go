package backup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/facts"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/guest"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/k3s"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/plan"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/pve"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/resolve"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

// Restore brings a cluster back: it resets one server to a snapshot, and `pulumi up` has the other nodes join that.
type Restore struct {
	// Source is as an Entry's.
	Source string
	// Token is the snapshot's server token. The default is the backup's, or else the stack's.
	Token spec.Secret
	// Confirm is told what will be overwritten, and fails unless that is wanted.
	Confirm func(deeds []string) error
	// Up runs `pulumi up` with these variables, and Reopen reads the stack again after that.
	Up     func(variables ...string) error
	Reopen func() (Cluster, error)
	Say    func(format string, args ...any)
}

// Run changes nothing before the source has been checked and Confirm has agreed.
func (r Restore) Run(ctx context.Context, c Cluster) error {
	scratch, err := os.MkdirTemp("", "proxk3s")
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	reset, what, err := r.read(ctx, c, scratch)
	if err != nil {
		return fmt.Errorf("%s cannot be restored, and nothing was changed: %w", r.Source, err)
	}
	deeds, err := c.prepare(ctx, &reset)
	if err != nil {
		return fmt.Errorf("nothing was changed: %w", err)
	}
	if err := r.Confirm(append([]string{what}, deeds...)); err != nil {
		return err
	}

	if reset.Seed.Name == "" {
		r.Say("making an empty cluster to restore onto")
		if err := r.Up(k3s.RefoundVariable + "=yes"); err != nil {
			return fmt.Errorf("%w; mend that, and run the restore again", err)
		}
		if c, err = r.Reopen(); err == nil {
			_, err = c.prepare(ctx, &reset)
		}
		if err != nil {
			return err
		}
	}
	if err := reset.Run(ctx); err != nil {
		return err
	}
	restored := k3s.RestoredVariable + "=" + reset.Seed.Name
	r.Say("%s has the snapshot; if what follows stops, finish it with `%s pulumi up`", reset.Seed.Name, restored)
	if err := r.Up(restored); err != nil {
		return fmt.Errorf("%w; mend that, and finish the restore with `%s pulumi up`", err, restored)
	}
	return nil
}

// read fetches and checks the source, and says what it is.
func (r Restore) read(ctx context.Context, c Cluster, scratch string) (reset k3s.Reset, what string, err error) {
	path, err := c.fetch(ctx, r.Source, scratch)
	if err != nil {
		return reset, "", err
	}
	path, manifest, err := unpack(path, scratch)
	if err != nil {
		return reset, "", err
	}
	declared, taken := k3s.Declared(c.stack.Cluster), ""
	token := cmp.Or(r.Token, c.found.Memory.Credentials.ServerToken, declared.ServerToken)
	if manifest != nil {
		token, taken = cmp.Or(r.Token, spec.Secret(manifest.ServerToken)), ", taken "+manifest.Time.Local().Format(time.DateTime)
	}
	if reset.Credentials, err = examine(path, token); err != nil {
		return reset, "", err
	}
	problems := manifest.misfits(c.stack)
	for key, pair := range map[string][2]spec.Secret{
		"cluster.serverToken": {declared.ServerToken, reset.Credentials.ServerToken}, "cluster.agentToken": {declared.AgentToken, reset.Credentials.AgentToken},
	} {
		if pair[0] != "" && pair[0] != pair[1] {
			problems.Add(key, "is not the snapshot's; remove it, and the snapshot's takes its place")
		}
	}
	reset.Cluster, reset.Say = c.stack.Cluster.Name, r.Say
	reset.Snapshot, err = guest.Shelf{}.Local(path, "600")
	what = fmt.Sprintf("cluster %s: every Kubernetes object overwritten from %s%s", c.stack.Cluster.Name, r.Source, taken)
	return reset, what, errors.Join(err, problems.Err())
}

// misfits lists what keeps a stack from taking the backup. Of a plain snapshot nothing is known.
func (m *Manifest) misfits(stack spec.Stack) (problems spec.Problems) {
	if m == nil {
		return nil
	}
	now := plan.FixedSettings(stack)
	for _, key := range slices.Sorted(maps.Keys(m.Fixed)) {
		if m.Fixed[key] != now[key] && key != "cluster.ssh.user" && key != "cluster.join" {
			problems.Add(key, "is %s, and the backup's is %s; restore it into a stack that has that, such as the one in the zip file", now[key], m.Fixed[key])
		}
	}
	if stack.Cluster.Version.Minor() < m.Version.Minor() {
		problems.Add("cluster.version", "is older than the backup's %s, whose data it cannot read; go to that version first", m.Version)
	}
	return problems
}

// prepare chooses the server to reset, if one is left, and says what will happen to each node. It fails
// on whatever the `pulumi up` that follows would refuse.
func (c Cluster) prepare(ctx context.Context, reset *k3s.Reset) (deeds []string, err error) {
	found, login := c.found, resolve.WithEnvironment(c.stack.Proxmox, os.Getenv)
	if err := found.Observe(ctx, func() (pve.Site, error) { return pve.Visit(ctx, login) }); err != nil {
		return nil, err
	}
	var problems spec.Problems
	found.NoteLost(ctx)
	if found.Refound = !found.HasServer(); !found.Refound {
		c.choose(ctx, reset, &problems)
		// A restore that was given up halfway has used an epoch that no charter knows of.
		found.Restored, reset.Epoch = reset.Seed.Name, max(found.Charter.Epoch+1, int(time.Now().Unix()))
	}
	planned := found.Plan(ctx, facts.Inquiry{Login: login}, &problems)
	if err := problems.Err(); err != nil {
		return nil, err
	}
	if !found.Refound {
		deeds = append(deeds, "all nodes: K3s stopped, while pods keep running and volumes stay as they are", reset.Seed.Name+": reset to the snapshot")
	}
	if planned.Adopts {
		deeds = append(deeds, "nodes that this stack did not make: not touched, so stop K3s on their servers first")
	}
	return append(deeds, planned.Describe()...), nil
}

// choose makes sure that no node of the old cluster can go on beside the restored one.
func (c Cluster) choose(ctx context.Context, reset *k3s.Reset, problems *spec.Problems) {
	known := c.found.Known()
	reset.Names = slices.Sorted(maps.Keys(known))
	answers := make([]bool, len(reset.Names))
	var group errgroup.Group
	group.SetLimit(32)
	for i, name := range reset.Names {
		group.Go(func() error { answers[i] = known[name].Answers(ctx); return nil })
	}
	_ = group.Wait() // Silence is an answer, not an error.

	var silent []string
	for i, name := range reset.Names {
		was := c.found.Applied[name]
		vm, wanted := c.found.Machine(name, was.Turn.Platform, was.Slot.VMID), slices.IndexFunc(c.found.Declared, func(n resolve.Node) bool { return n.Name == name })
		switch {
		case answers[i] && reset.Seed.Name == "" && wanted >= 0 && was.IsServer() && was.Joined() && !c.found.Renews(c.found.Declared[wanted]):
			reset.Seed = known[name]
		case answers[i]:
			reset.Others = append(reset.Others, known[name])
		case wanted >= 0 && vm.Standing != plan.Free && !vm.Stopped:
			silent = append(silent, name)
		}
	}
	if len(silent) > 0 {
		problems.Add("cluster.pools", "%s cannot be logged in to, and may go on as the old cluster; mend that, power its VM off, or remove it from the stack", strings.Join(silent, ", "))
	} else if reset.Seed.Name == "" {
		problems.Add("cluster.pools", "no server that is to stay answers; start one, or to have new ones made, delete the VMs of all servers and replace those that are existing hosts")
	}
}
