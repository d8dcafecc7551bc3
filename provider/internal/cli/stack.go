package cli

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/facts"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/project"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/step"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

// stackFlag is --stack, on a command that reads one.
type stackFlag struct{ name string }

func addStackFlag(command *cobra.Command) *stackFlag {
	flag := &stackFlag{}
	command.Flags().StringVarP(&flag.name, "stack", "s", "", "the stack (default: the one that Pulumi has selected)")
	_ = command.RegisterFlagCompletionFunc("stack", func(*cobra.Command, []string, string) (names []string, _ cobra.ShellCompDirective) {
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
	state    step.State
}

func (f *stackFlag) load(command *cobra.Command) (stack loaded, err error) {
	found, err := project.Find()
	if err != nil {
		return stack, err
	}
	if user := newTerminal(command); user.input != nil {
		found.AskPassphrase = user.passphrase
	}
	if stack.Stack, err = found.Config(command.Context(), f.name); err != nil && !errors.As(err, &stack.problems) {
		return stack, err
	}
	stack.state, err = found.State(command.Context(), f.name)
	return stack, err
}

func (l loaded) clusterPast() *step.Past { return l.state.Of(facts.ClusterToken, facts.ClusterName) }

var errNoCluster = errors.New("the stack declares no cluster; choose another with --stack")
