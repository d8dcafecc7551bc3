package ssh

import (
	"context"
	"errors"
	"os/exec"
	"strings"
)

// Local runs scripts on this machine, as the user who runs Pulumi.
type Local struct{}

// Try runs a script once and returns its standard output, like Session.Try.
func (Local) Try(ctx context.Context, script Script, values Values) (string, error) {
	command := exec.CommandContext(ctx, "bash", "-c", reader)
	command.Stdin = strings.NewReader(script.Input(values))
	output, err := command.Output()
	if exit, exited := errors.AsType[*exec.ExitError](err); exited && exit.Exited() {
		err = &scriptError{lastLines(string(exit.Stderr), exit.Error())}
	}
	return strings.TrimSpace(string(output)), err
}
