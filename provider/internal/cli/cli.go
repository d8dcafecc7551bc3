// Package cli is the proxk3s command.
package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"
)

// Exit codes.
const (
	exitOK = iota
	// exitProblems means that the command worked, and found something wrong.
	exitProblems
	// exitFailed means that it could not do its work, or was called wrongly.
	exitFailed
)

// exit ends a command with a code of its own. Without an error, nothing more is printed.
type exit struct {
	code int
	err  error
}

func (e exit) Error() string { return fmt.Sprint("exit status ", e.code) }

var errInterrupted = errors.New("interrupted")

// errReported ends a command that has printed its findings itself.
var errReported = exit{code: exitProblems}

// verdict ends a command that has printed its findings, unless printing failed.
func verdict(healthy bool, err error) error {
	if err == nil && !healthy {
		return errReported
	}
	return err
}

// Run runs the command with these arguments, and returns its exit code.
func Run(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	root := &cobra.Command{
		Use:   "proxk3s",
		Short: "Work with proxk3s stacks",
		Long: "Work with proxk3s stacks.\n\nExit codes: 0 all is well, 1 problems were found, " +
			"2 the command could not run.",
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.AddCommand(initCommand(), checkCommand(), doctorCommand(), statusCommand(), kubeconfigCommand(), sshCommand(),
		inventoryCommand(), backupCommand(), restoreCommand())
	root.SetFlagErrorFunc(func(command *cobra.Command, err error) error {
		return fmt.Errorf("%w; see `%s --help`", err, command.CommandPath())
	})
	root.SetArgs(args)
	root.SetIn(stdin)
	root.SetOut(stdout)
	root.SetErr(stderr)

	err := root.ExecuteContext(ctx)
	if err == nil {
		return exitOK
	}
	end := exit{exitFailed, err}
	errors.As(err, &end)
	if ctx.Err() != nil {
		end.err = errInterrupted // Whatever failed did so because of that.
	}
	if end.err != nil {
		fmt.Fprintln(stderr, "proxk3s:", end.err)
	}
	return end.code
}

func addJSONFlag(command *cobra.Command) *bool {
	return command.Flags().Bool("json", false, "print JSON")
}

// readInput reads the file that a flag names, or standard input for "-". It gives nothing for "".
func readInput(path string, stdin io.Reader) ([]byte, error) {
	switch path {
	case "":
		return nil, nil
	case "-":
		return io.ReadAll(stdin)
	}
	return os.ReadFile(path)
}

func printJSON(out io.Writer, value any) error {
	encoder := json.NewEncoder(out)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}
