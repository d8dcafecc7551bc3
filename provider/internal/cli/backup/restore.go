package backup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"time"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/guest"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/k3s"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/observe"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/plan"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

// Restore brings a cluster back: it resets one server to a snapshot, and `pulumi up` has the other nodes join that.
type Restore struct {
	// Source is as an Entry's.
	Source string
	// Token is the snapshot's server token. The default is the backup's, or else the stack's.
	Token spec.Secret
	// Confirm is told what will be overwritten, and fails unless that is wanted.
	Confirm func(changes []string) error
	// Stack is the name of the stack, whose project is the working folder, and Up runs `pulumi up` on it.
	Stack string
	Up    func() error
	Say   k3s.Progress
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
	changes, err := c.prepare(ctx, &reset)
	if err != nil {
		return fmt.Errorf("nothing was changed: %w", err)
	}
	if err := r.Confirm(append([]string{what}, changes...)); err != nil {
		return err
	}

	if err := r.begin(ctx, reset); err != nil {
		return err
	}
	r.Say("if what follows stops, `pulumi up` finishes it")
	if reset.Server.Name != "" {
		if err := reset.Finish(ctx, r.Say); err != nil {
			return err
		}
	}
	if err := r.Up(); err != nil {
		return fmt.Errorf("%w; fix that, and finish the restore with `pulumi up`", err)
	}
	return nil
}

// begin leaves the restore where any `pulumi up` finds it: on its server, or in the project while there is none.
func (r Restore) begin(ctx context.Context, reset k3s.Reset) error {
	folder := observe.RestoreFolder(r.Stack)
	if reset.Server.Name == "" {
		return observe.KeepRestore(folder, reset)
	}
	if err := os.RemoveAll(folder); err != nil {
		return err
	}
	return reset.Begin(ctx, r.Say)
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
	token := cmp.Or(r.Token, c.found.Record.Credentials.ServerToken, declared.ServerToken)
	if manifest != nil {
		token, taken = cmp.Or(r.Token, spec.Secret(manifest.ServerToken)),
			", taken "+manifest.Time.Local().Format(time.DateTime)
	}
	reset.Credentials, err = examine(path, token)
	if errors.Is(err, errWrongToken) && r.Token == "" {
		reset.Credentials, err = c.examineWithServersTokens(ctx, path)
	}
	if err != nil {
		return reset, "", err
	}
	problems := manifest.misfits(c.stack)
	for key, pair := range map[string][2]spec.Secret{
		"cluster.serverToken": {
			declared.ServerToken, reset.Credentials.ServerToken,
		}, "cluster.agentToken": {declared.AgentToken, reset.Credentials.AgentToken},
	} {
		if pair[0] != "" && pair[0] != pair[1] {
			problems.Add(key, "is not the snapshot's; remove it, and the snapshot's takes its place")
		}
	}
	reset.Cluster = c.stack.Cluster.Name
	reset.Snapshot, err = guest.FileCache{}.Local(path, "600")
	what = fmt.Sprintf("cluster %s: every Kubernetes object overwritten from %s%s",
		c.stack.Cluster.Name, r.Source, taken)
	return reset, what, errors.Join(err, problems.Err())
}

// examineWithServersTokens tries the token that each server has, and those that restores have set aside.
func (c Cluster) examineWithServersTokens(ctx context.Context, path string) (k3s.Credentials, error) {
	for _, server := range c.servers() {
		tokens, _ := server.ServerTokens(ctx) // Another server may answer.
		for _, token := range tokens {
			if credentials, err := examine(path, token); err == nil {
				return credentials, nil
			}
		}
	}
	return k3s.Credentials{}, errWrongToken
}

// misfits lists what keeps a stack from taking the backup. Of a plain snapshot nothing is known.
func (m *Manifest) misfits(stack spec.Stack) (problems spec.Problems) {
	if m == nil {
		return nil
	}
	now := plan.FixedSettings(stack)
	for _, key := range slices.Sorted(maps.Keys(m.Fixed)) {
		if m.Fixed[key] != now[key] && key != "cluster.ssh.user" && key != "cluster.join" {
			problems.Add(key,
				"is %s, and the backup's is %s; "+
					"restore it into a stack that has that, such as the one in the zip file", now[key], m.Fixed[key])
		}
	}
	if stack.Cluster.Version.Minor() < m.Version.Minor() {
		problems.Add("cluster.version",
			"is older than the backup's %s, whose data it cannot read; go to that version first", m.Version)
	}
	return problems
}

// prepare chooses the server to reset, if one is left, and says what will happen to each node. It fails
// on whatever the `pulumi up` that follows would refuse, and on any disk that it would erase.
func (c Cluster) prepare(ctx context.Context, reset *k3s.Reset) (changes []string, err error) {
	found := c.found
	machines, err := observe.LoadGroup(c.state, c.stack, c.drivers)
	if err == nil {
		err = errors.Join(found.Observe(ctx), machines.Observe(ctx))
	}
	if err != nil {
		return nil, err
	}
	var problems spec.Problems
	var options observe.Options
	found.Prepare(ctx, reset, &problems)
	planned, plain := found.Plan(ctx, options, &problems), machines.PlanMachines(ctx, options, &problems)
	found.RefuseErasures(planned.Nodes, &problems)
	machines.RefuseErasures(plain, &problems)
	if err := problems.Err(); err != nil {
		return nil, err
	}
	changes = reset.Changes()
	if planned.JoinsExisting {
		changes = append(changes, "nodes that this stack did not make: not touched, so stop K3s on their servers first")
	}
	changes = slices.Concat(changes, planned.Describe(), planned.AddonChanges)
	for _, machine := range plain {
		changes = append(changes, machine.DescribeMachine()...)
	}
	return changes, nil
}
