package cli

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/cli/kubeconfig"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/cluster"
)

func kubeconfigCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "kubeconfig --merge",
		Short: "Add the cluster to your kubeconfig, keeping its other contexts",
		Long: "Add the cluster to your kubeconfig, keeping its other contexts.\n\n" +
			"The file is the one that kubectl uses: from $KUBECONFIG, or ~/.kube/config. It is made private to you.",
		Example: "  proxk3s kubeconfig --merge --use",
		Args:    cobra.NoArgs,
	}
	var options kubeconfig.MergeOptions
	target, asJSON, flags := addStackFlags(command), addJSONFlag(command), command.Flags()
	merge := flags.Bool("merge", false, "write the cluster's context into your kubeconfig")
	show := flags.Bool("print", false, "print the cluster's kubeconfig instead")
	flags.StringVar(&options.Name, "context", "", "the context's name (default: the cluster's)")
	flags.BoolVar(&options.Use, "use", false, "make it the current context, even if there is one")
	flags.BoolVar(&options.Force, "force", false, "replace another cluster's context of the same name")
	command.MarkFlagsMutuallyExclusive("print", "json")
	command.RunE = func(*cobra.Command, []string) error {
		if *merge == *show {
			return errors.New("add --merge; or to print the kubeconfig with its key, --print")
		}
		stack, err := target.load(command)
		if err != nil {
			return err
		}
		text, err := cluster.RequireKubeconfig(stack.Prior)
		if err != nil {
			return err
		}
		if *show {
			_, err = fmt.Fprint(command.OutOrStdout(), text)
			return err
		}
		merged, err := kubeconfig.Merge(text, options)
		switch out := command.OutOrStdout(); {
		case err != nil:
		case *asJSON:
			err = printJSON(out, merged)
		case merged.Current:
			fmt.Fprintf(out, "%s has the context %s, which is the current one.\n", merged.File, merged.Context)
		default:
			fmt.Fprintf(out, "%s has the context %s. Switch to it with `kubectl config use-context %[2]s`.\n",
				merged.File, merged.Context)
		}
		return err
	}
	return command
}
