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

// stackFlag is the --stack flag of a command that reads a stack.
type stackFlag struct{ name string }

func addStackFlag(command *cobra.Command) *stackFlag {
	flag := &stackFlag{}
	command.Flags().StringVarP(&flag.name, "stack", "s", "", "the stack (default: the one that Pulumi has selected)")
	_ = command.RegisterFlagCompletionFunc("stack",
		func(*cobra.Command, []string, string) (names []string, _ cobra.ShellCompDirective) {
			if proj, err := project.Find(); err == nil {
				names = proj.Stacks()
			}
			return names, cobra.ShellCompDirectiveNoFileComp
		})
	return flag
}

// loadedStack is a stack's config and state.
type loadedStack struct {
	spec.Stack
	// problems are those of the config. If there are any, Stack has only what could be read.
	problems spec.Problems
	state    state.Stack
	project  *project.Project
}

func (f *stackFlag) load(command *cobra.Command) (stack loadedStack, err error) {
	proj, err := project.Find()
	if err != nil {
		return stack, err
	}
	if user := newTerminal(command); user.input != nil {
		proj.AskPassphrase = user.passphrase
	}
	stack.Stack, err = proj.Config(command.Context(), f.name)
	if err := config.CollectProblems(&stack.problems, err); err != nil {
		return stack, err
	}
	stack.project = proj
	stack.state, err = proj.State(command.Context(), f.name)
	return stack, err
}

// loadCluster is like load, but fails unless the config is valid and declares a cluster.
func (f *stackFlag) loadCluster(command *cobra.Command) (loadedStack, error) {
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

// entries lists the nodes and machines that have booted, as the last run left them. It fails only if there are none.
func (l loadedStack) entries() (entries []inventory.Entry, _ error) {
	drivers := platform.NewDrivers(l.Stack, os.Getenv)
	machines, loadErr := observe.LoadGroup(l.state, l.Stack, drivers)
	groups := []*observe.Machines{machines}
	if l.Cluster != nil {
		cluster, err := observe.LoadCluster(l.clusterPrior(), l.Stack, drivers)
		groups, loadErr = []*observe.Machines{cluster.Machines, machines}, cmp.Or(err, loadErr)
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
		return nil, cmp.Or(loadErr, errors.New("no node of the stack has booted yet; run `pulumi up`"))
	}
	return entries, nil
}

// key returns the SSH key for all entries. If the stack has a cluster, the machines accept the cluster's key too.
func (l loadedStack) key() spec.Secret {
	if l.Cluster != nil {
		return cluster.Load(l.clusterPrior()).Credentials.PrivateKey
	}
	return observe.MachinesKey(l.state.Of(state.MachinesToken, state.MachinesName))
}

func (l loadedStack) clusterPrior() *state.Prior {
	return l.state.Of(state.ClusterToken, state.ClusterName)
}
