// Package adopt makes a stack the owner of a cluster that already runs, and gives that up again.
//
// An adoption compares the machines with a stack file, gives them the stack's key and a new mark, and then lets
// `pulumi up` take them back as it would any machine that state has lost. For a cluster that no stack made, a
// Discovery first drafts that file.
package adopt

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/cluster"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/config"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/declared"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/observe"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/platform"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/resource"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/ssh"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/state"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

// Adoption takes the machines that a stack declares. It works in the folder that the program runs in.
type Adoption struct {
	declared.Stack
	// StackName is that of the Pulumi stack.
	StackName string
	Logins    Logins
	// BackupKey is the key in a backup, if one was given. The stack then keeps it.
	BackupKey spec.Secret
	// Confirm gets a list of what will be done. It returns an error to stop the adoption.
	Confirm func(changes []string) error
	// Prepare, if set, makes the Pulumi stack. It runs before the first change to a machine.
	Prepare func() error
	// Up runs `pulumi up` on the stack.
	Up     func() error
	Output io.Writer
}

// run is an Adoption under way.
type run struct {
	Adoption
	drivers platform.Drivers
	// handover is what the program gets. It begins as an interrupted adoption has left it.
	handover        state.Adoption
	nodes, machines []*member
	templates       []builtTemplate
	// changes are the lines of the plan.
	changes []string
}

// Run adopts the machines. It changes nothing until Confirm has agreed.
func (a Adoption) Run(ctx context.Context) error {
	ctx = resource.WithOutput(ctx, a.Output)
	r := &run{Adoption: a, drivers: a.Drivers()}
	unchanged := "nothing was changed"
	err := r.find(ctx)
	if locked := r.lockedOut(); err == nil && len(locked) > 0 {
		if err := r.giveKeys(ctx, locked); err != nil {
			return err
		}
		unchanged = "nothing was changed but that key, with its reboots"
	}
	if err == nil {
		err = r.check(ctx)
	}
	if err != nil {
		return fmt.Errorf("%s:\n%w", unchanged, err)
	}
	if err := a.Confirm(r.describe()); err != nil {
		return err
	}
	if a.Prepare != nil {
		if err := a.Prepare(); err != nil {
			return err
		}
	}
	fmt.Fprintln(a.Output, "if what follows stops, run `proxk3s adopt` again")
	if err := observe.SaveAdoption(a.StackName, r.handover); err != nil {
		return err
	}
	if err := r.transfer(ctx); err != nil {
		return err
	}
	if err := a.Up(); err != nil {
		return fmt.Errorf("%w; fix that, and run `proxk3s adopt` again", err)
	}
	return os.Remove(state.AdoptionFile(a.StackName))
}

func (r *run) members() []*member { return slices.Concat(r.nodes, r.machines) }

func (r *run) groupPrior() *state.Prior { return r.State.Of(state.MachinesToken, state.MachinesName) }

// chooseKeys decides which SSH keys the stack will have. A key that is lost is replaced by a new one.
func (r *run) chooseKeys() {
	nodes, machines := &r.handover.Cluster, &r.handover.Machines
	nodes.Key = cmp.Or(cluster.Load(r.Prior).Credentials.PrivateKey, r.Spec.Cluster.SSH.PrivateKey, nodes.Key,
		r.BackupKey, ssh.DeriveKey(rand.Text()))
	if len(r.Spec.Machines) > 0 {
		machines.Key = cmp.Or(cluster.MachineKey(r.groupPrior()), machines.Key, ssh.DeriveKey(rand.Text()))
	}
}

// chooseOwner decides on a component's owner. marks has the owner of each of its machines, by what describes it.
// Unless the state owns them all, the owner is one that no copy of any state has.
func chooseOwner(prior *state.Prior, marks map[string]string) (string, error) {
	var lineage, first string
	for _, what := range config.SortedKeys(marks) {
		switch each := state.Lineage(marks[what]); {
		case lineage == "":
			lineage, first = each, what
		case each != "" && each != lineage:
			return "", fmt.Errorf("%s and %s have the marks of two different stacks; "+
				"declare the machines of only one", first, what)
		}
	}
	claimed := prior.ClaimOwner()
	if claimed == "" {
		return state.Successor(lineage), nil
	}
	for _, what := range config.SortedKeys(marks) {
		switch mark := marks[what]; {
		case mark == "" || mark == claimed:
		case state.Lineage(mark) == state.Lineage(claimed):
			return "", fmt.Errorf("%s was adopted by another state or released; to adopt it here, first drop this "+
				"state with `pulumi stack rm --force --preserve-config`, which touches no machine", what)
		default:
			return "", fmt.Errorf("%s has another stack's mark, and this stack has machines of its own; "+
				"adopt it into a new stack", what)
		}
	}
	return claimed, nil
}

// dropReplacedKey gives the stack a new key in place of a backup's, if a VM no longer takes that. It may have leaked.
func (r *run) dropReplacedKey() {
	key := &r.handover.Cluster.Key
	if *key == r.BackupKey && *key != r.Spec.Cluster.SSH.PrivateKey && slices.ContainsFunc(r.nodes, func(m *member) bool {
		return m.IsVM() && m.login.PrivateKey != r.BackupKey
	}) {
		*key = ssh.DeriveKey(rand.Text())
	}
}

func (r *run) chooseOwners() (err error) {
	choose := func(prior *state.Prior, part *state.Inheritance, members []*member) {
		marks := map[string]string{}
		for _, m := range members {
			marks[m.seen.Description] = m.seen.Owner
		}
		if len(marks) > 0 && err == nil {
			part.Owner, err = chooseOwner(prior, marks)
		}
	}
	choose(r.Prior, &r.handover.Cluster, r.nodes)
	choose(r.groupPrior(), &r.handover.Machines, r.machines)
	return err
}
