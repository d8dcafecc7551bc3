package cli

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/cli/project"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/cluster"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/config"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/guest/inventory"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/observe"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/platform"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/state"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

// stackFlag is --stack, on a command that reads one.
type stackFlag struct{ name string }

func addStackFlag(command *cobra.Command) *stackFlag {
	flag := &stackFlag{}
	command.Flags().StringVarP(&flag.name, "stack", "s", "", "the stack (default: the one that Pulumi has selected)")
	_ = command.RegisterFlagCompletionFunc("stack",
		func(*cobra.Command, []string, string) (names []string, _ cobra.ShellCompDirective) {
			if found, err := project.Find(); err == nil {
				names = found.Stacks()
			}
			return names, cobra.ShellCompDirectiveNoFileComp
		})
	return flag
}

// loaded is a stack's config and state.
type loaded struct {
	spec.Stack
	// problems are the config's. With any, Stack is as much as could be read.
	problems spec.Problems
	state    state.Stack
	project  *project.Project
}

func (f *stackFlag) load(command *cobra.Command) (stack loaded, err error) {
	found, err := project.Find()
	if err != nil {
		return stack, err
	}
	if user := newTerminal(command); user.input != nil {
		found.AskPassphrase = user.passphrase
	}
	stack.Stack, err = found.Config(command.Context(), f.name)
	if err := config.Fold(&stack.problems, err); err != nil {
		return stack, err
	}
	stack.project = found
	stack.state, err = found.State(command.Context(), f.name)
	return stack, err
}

// loadCluster is load, for a command that needs a cluster and a config without problems.
func (f *stackFlag) loadCluster(command *cobra.Command) (loaded, error) {
	stack, err := f.load(command)
	switch {
	case err != nil:
	case len(stack.problems) > 0:
		err = fmt.Errorf("the stack's config has %w", stack.problems)
	case stack.Cluster == nil:
		err = errors.New("the stack declares no cluster; choose another with --stack")
	}
	return stack, err
}

// entries are the nodes and machines that have booted, as the last run left them. It fails only if it finds none.
func (l loaded) entries() (entries []inventory.Entry, _ error) {
	drivers := platform.NewDrivers(l.Stack, os.Getenv)
	machines, unread := observe.LoadGroup(l.state, l.Stack, drivers)
	groups := []*observe.Machines{machines}
	if l.Cluster != nil {
		cluster, err := observe.LoadCluster(l.clusterPrior(), l.Stack, drivers)
		groups, unread = []*observe.Machines{cluster.Machines, machines}, cmp.Or(err, unread)
	}
	for _, machines := range groups {
		declared := map[string]config.Node{}
		for _, n := range machines.Declared {
			declared[n.Name] = n
		}
		for _, name := range slices.Sorted(maps.Keys(machines.Logins)) {
			entries = append(entries, inventory.EntryOf(declared[name], machines.Logins[name]))
		}
	}
	if len(entries) == 0 {
		return nil, cmp.Or(unread, errors.New("no node of the stack has booted yet; run `pulumi up`"))
	}
	return entries, nil
}

// key logs in to all the entries: a cluster's is let into the machines too.
func (l loaded) key() spec.Secret {
	if l.Cluster != nil {
		return cluster.Load(l.clusterPrior()).Credentials.PrivateKey
	}
	return observe.MachinesKey(l.state.Of(state.MachinesToken, state.MachinesName))
}

func (l loaded) clusterPrior() *state.Prior { return l.state.Of(state.ClusterToken, state.ClusterName) }
