package cli

import (
	"cmp"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/proxk3s/pulumi-proxk3s/provider"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/cli/project"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/language"
)

func versionCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "version",
		Short: "Print the version, and say if this project pins another",
		Long:  "Print the version.\n\nIt exits with 1 in a project that pins another.",
		Args:  cobra.NoArgs,
	}
	asJSON := addJSONFlag(command)
	command.RunE = func(*cobra.Command, []string) (err error) {
		report := map[string]string{"version": provider.Version}
		var mismatch error
		if proj, err := project.Find(); err == nil && proj.HasOwnRuntime() {
			report["pinned"], mismatch = proj.Pinned(), proj.CheckPin()
		}
		if *asJSON {
			err = printJSON(command.OutOrStdout(), report)
		} else {
			_, err = fmt.Fprintln(command.OutOrStdout(), "proxk3s", provider.Version)
		}
		if err == nil && mismatch != nil {
			return exitError{exitProblems, mismatch}
		}
		return err
	}
	return command
}

func installCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "install",
		Short: "Let Pulumi on this machine use this version",
		Long: "Let Pulumi on this machine use this version.\n\n" +
			"It copies itself to Pulumi's plugins, and downloads nothing. `proxk3s init` does that too.",
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			if err := language.Install(); err != nil {
				return err
			}
			fmt.Fprintf(command.OutOrStdout(), "Pulumi can now run proxk3s %s.\n", provider.Version)
			if proj, err := project.Find(); err == nil && proj.CheckPin() != nil {
				return exitError{exitProblems, proj.CheckPin()}
			}
			return nil
		},
	}
}

func pinCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "pin",
		Short: "Move this project to this version",
		Long: "Move this project to this version.\n\n" +
			"It changes Pulumi.yaml and the schema for editors, and touches no machine.",
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			proj, err := project.Find()
			if err == nil {
				err = proj.Pin()
			}
			if err != nil {
				return err
			}
			_, err = fmt.Fprintf(command.OutOrStdout(),
				"The project pins proxk3s %s (before: %s).\n"+
					"Next: read that version's changelog, and run `pulumi up` on each stack.\n",
				provider.Version, cmp.Or(proj.Pinned(), "none"))
			return err
		},
	}
}
