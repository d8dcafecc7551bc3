// Package cli is the proxk3s command.
package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"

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

// errReported ends a command that has printed its findings itself.
var errReported = errors.New("problems were found")

// Run runs the command with these arguments, and returns its exit code.
func Run(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	root := &cobra.Command{
		Use:           "proxk3s",
		Short:         "Work with proxk3s stacks",
		Long:          "Work with proxk3s stacks.\n\nExit codes: 0 all is well, 1 problems were found, 2 the command could not run.",
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.AddCommand(checkCommand())
	root.SetArgs(args)
	root.SetIn(stdin)
	root.SetOut(stdout)
	root.SetErr(stderr)

	switch err := root.ExecuteContext(ctx); {
	case err == nil:
		return exitOK
	case errors.Is(err, errReported):
		return exitProblems
	default:
		fmt.Fprintln(stderr, "proxk3s:", err)
		return exitFailed
	}
}

func printJSON(out io.Writer, value any) error {
	encoder := json.NewEncoder(out)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}
