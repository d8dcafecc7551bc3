package cli

import (
	"cmp"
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
	target, asJSON, flags := addStackFlag(command), addJSONFlag(command), command.Flags()
	merge := flags.Bool("merge", false, "write the cluster's context into your kubeconfig")
	flags.StringVar(&options.Name, "context", "", "the context's name (default: the cluster's)")
	flags.BoolVar(&options.Use, "use", false, "make it the current context, even if there is one")
	flags.BoolVar(&options.Force, "force", false, "replace another cluster's context of the same name")
	command.RunE = func(*cobra.Command, []string) error {
		if !*merge {
			return errors.New(
				"add --merge; or to print the kubeconfig, run `pulumi stack output kubeconfig --show-secrets`")
		}
		stack, err := target.load(command)
		if err != nil {
			return err
		}
		prior := stack.clusterPrior()
		text := cluster.Kubeconfig(prior)
		if text == "" {
			return cmp.Or(prior.Err(), errors.New("the stack has no kubeconfig yet; run `pulumi up`"))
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
