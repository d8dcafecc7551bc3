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

	"filippo.io/age"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/guest"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/k3s"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/observe"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/plan"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

// Restore brings a cluster back. It resets one server to a snapshot, and `pulumi up` joins the other nodes to it.
type Restore struct {
	// Source has the same forms as Entry.Source.
	Source string
	// Token is the snapshot's server token. The default is the backup's, or else the stack's.
	Token spec.Secret
	// Identities open an encrypted backup, besides the stack's own key.
	Identities []age.Identity
	// Confirm gets a list of what will be overwritten. It returns an error to stop the restore.
	Confirm func(changes []string) error
	// Folder is the cluster's observe.RestoreFolder.
	Folder string
	// Up runs `pulumi up` on the stack.
	Up func() error
	// Progress reports progress.
	Progress k3s.Progress
}

// Run restores the cluster. It changes nothing until the source has been checked and Confirm has agreed.
func (r Restore) Run(ctx context.Context, c Cluster) error {
	tempDir, err := os.MkdirTemp("", "proxk3s")
	if err != nil {
		return err
	}
	defer os.RemoveAll(tempDir)
	reset, summary, err := r.read(ctx, c, tempDir)
	if err != nil {
		return fmt.Errorf("%s cannot be restored, and nothing was changed: %w", r.Source, err)
	}
	changes, err := c.prepare(ctx, &reset)
	if err != nil {
		return fmt.Errorf("nothing was changed: %w", err)
	}
	if err := r.Confirm(append([]string{summary}, changes...)); err != nil {
		return err
	}

	if err := r.begin(ctx, reset); err != nil {
		return err
	}
	r.Progress("if what follows stops, `pulumi up` finishes it")
	if reset.Server.Name != "" {
		if err := reset.Finish(ctx, r.Progress); err != nil {
			return err
		}
	}
	if err := r.Up(); err != nil {
		return fmt.Errorf("%w; fix that, and finish the restore with `pulumi up`", err)
	}
	return nil
}

// begin stores the restore where any `pulumi up` finds it: on the server that is restored, or in the project's folder
// if no server is left.
func (r Restore) begin(ctx context.Context, reset k3s.Reset) error {
	if reset.Server.Name == "" {
		return observe.SaveRestore(r.Folder, reset)
	}
	if err := os.RemoveAll(r.Folder); err != nil {
		return err
	}
	return reset.Begin(ctx, r.Progress)
}

// read fetches and checks the source. It also returns a one-line summary for the user to confirm.
func (r Restore) read(ctx context.Context, c Cluster, tempDir string) (reset k3s.Reset, summary string, err error) {
	path, err := c.fetch(ctx, r.Source, tempDir)
	if err != nil {
		return reset, "", err
	}
	path, manifest, err := unpack(path, tempDir, append(c.ownIdentity(), r.Identities...)...)
	if err != nil {
		return reset, "", err
	}
	declared, taken := k3s.DeclaredCredentials(c.Spec.Cluster), ""
	token := cmp.Or(r.Token, c.observed.Record.Credentials.ServerToken, declared.ServerToken)
	if manifest != nil {
		token = cmp.Or(r.Token, spec.Secret(manifest.ServerToken))
		taken = ", taken " + manifest.Time.Local().Format(time.DateTime)
	}
	reset.Credentials, err = verify(path, token)
	if errors.Is(err, errWrongToken) && r.Token == "" {
		reset.Credentials, err = c.verifyWithServerTokens(ctx, path)
	}
	if err != nil {
		return reset, "", err
	}
	if manifest != nil {
		reset.Credentials.FormerTokens = cmp.Or(spec.Secret(manifest.FormerTokens), reset.Credentials.FormerTokens)
	}
	reset.Credentials.FormerTokens = c.observed.Record.Credentials.Restored(reset.Credentials).FormerTokens
	problems := manifest.mismatches(c.Spec)
	for key, pair := range map[string][2]spec.Secret{
		"cluster.serverToken": {declared.ServerToken, reset.Credentials.ServerToken},
		"cluster.agentToken":  {declared.AgentToken, reset.Credentials.AgentToken},
	} {
		if pair[0] != "" && pair[0] != pair[1] {
			problems.Add(key, "is not the snapshot's; remove it, and the snapshot's takes its place")
		}
	}
	reset.Cluster = c.Name()
	reset.Snapshot, err = guest.FileCache{}.Local(path, "600")
	summary = fmt.Sprintf("cluster %s: every Kubernetes object overwritten from %s%s",
		c.Name(), r.Source, taken)
	if known := c.observed.Record.Credentials; reset.Credentials.ServerToken != known.ServerToken &&
		slices.Contains(known.ServerTokens(), reset.Credentials.ServerToken) {
		summary += "; its tokens from before a rotation come back, so rotate them again afterwards"
	}
	return reset, summary, errors.Join(err, problems.Err())
}

// verifyWithServerTokens tries the tokens that the cluster has had, as state and the servers know them.
func (c Cluster) verifyWithServerTokens(ctx context.Context, path string) (k3s.Credentials, error) {
	tokens := c.observed.Record.Credentials.ServerTokens()
	for _, server := range c.servers() {
		known, _ := server.ServerTokens(ctx) // Another server may answer.
		tokens = append(tokens, known...)
	}
	for _, token := range tokens {
		if credentials, err := verify(path, token); err == nil {
			return credentials, nil
		}
	}
	return k3s.Credentials{}, errWrongToken
}

// mismatches lists the settings that keep a stack from restoring the backup. A plain snapshot has no manifest, so
// nothing can be checked.
func (m *Manifest) mismatches(stack spec.Stack) (problems spec.Problems) {
	if m == nil {
		return nil
	}
	current := plan.FixedSettings(stack)
	for _, key := range slices.Sorted(maps.Keys(m.Fixed)) {
		if m.Fixed[key] != current[key] && key != "cluster.ssh.user" && key != "cluster.join" {
			problems.Add(key, "is %s, and the backup's is %s; "+
				"restore it into a stack that has that, such as the one in the zip file", current[key], m.Fixed[key])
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
	observed := c.observed
	machines, err := observe.LoadGroup(c.State, c.Spec, c.drivers)
	if err == nil {
		err = errors.Join(observed.Observe(ctx), machines.Observe(ctx))
	}
	if err != nil {
		return nil, err
	}
	var problems spec.Problems
	observed.PrepareRestore(ctx, reset, &problems)
	if len(problems) > 0 && c.stopped() {
		return nil, errStopped
	}
	planned, plain := observed.Plan(ctx, c.Options, &problems), machines.PlanMachines(ctx, c.Options, &problems)
	observed.RefuseErasures(planned.Nodes, &problems)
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
