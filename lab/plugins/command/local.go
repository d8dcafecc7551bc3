package command

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"

	"github.com/pulumi/pulumi-go-provider/infer"
	"github.com/pulumi/pulumi/sdk/v3/go/common/resource"
)

type local struct{}

func (*local) Annotate(a infer.Annotator) { a.SetToken("local", "Command") }

// LocalInputs are the inputs of a local Command that the stand-in models. The framework refuses the others.
type LocalInputs struct {
	Create      string            `pulumi:"create"`
	Triggers    *[]any            `pulumi:"triggers,optional" provider:"replaceOnChanges"`
	Stdin       *string           `pulumi:"stdin,optional"`
	Environment map[string]string `pulumi:"environment,optional"`
	PassOutput  *bool             `pulumi:"addPreviousOutputInEnv,optional"`
}

type localState struct {
	LocalInputs
	Stdout string `pulumi:"stdout"`
	Stderr string `pulumi:"stderr"`
}

func (*local) Create(
	ctx context.Context, req infer.CreateRequest[LocalInputs],
) (infer.CreateResponse[localState], error) {
	s := localState{LocalInputs: req.Inputs}
	id, err := resource.NewUniqueHex(req.Name, 8, 0)
	if err == nil && !req.DryRun {
		err = s.run(ctx)
	}
	return infer.CreateResponse[localState]{ID: id, Output: s}, err
}

func (*local) Update(
	ctx context.Context, req infer.UpdateRequest[LocalInputs, localState],
) (_ infer.UpdateResponse[localState], err error) {
	s := req.State
	s.LocalInputs = req.Inputs
	if !req.DryRun {
		err = s.run(ctx)
	}
	return infer.UpdateResponse[localState]{Output: s}, err
}

// run runs the script in the plugin's own folder and environment.
func (s *localState) run(ctx context.Context) error {
	cmd := exec.CommandContext(ctx, "/bin/sh", "-c", s.Create)
	cmd.Env = os.Environ()
	for name, value := range s.Environment {
		cmd.Env = append(cmd.Env, name+"="+value)
	}
	for name, value := range map[string]string{"PULUMI_COMMAND_STDOUT": s.Stdout, "PULUMI_COMMAND_STDERR": s.Stderr} {
		if value != "" && (s.PassOutput == nil || *s.PassOutput) {
			cmd.Env = append(cmd.Env, name+"="+value)
		}
	}
	if s.Stdin != nil {
		cmd.Stdin = strings.NewReader(*s.Stdin)
	}

	var stdout, stderr, both transcript
	log, flush := statusLog(ctx)
	cmd.Stdout, cmd.Stderr = io.MultiWriter(&stdout, &both, log), io.MultiWriter(&stderr, &both, log)
	err := cmd.Run()
	flush()
	if err != nil {
		return fmt.Errorf("%w: running %q:\n%s", err, s.Create, both.text)
	}
	s.Stdout, s.Stderr = stdout.trimmed(), stderr.trimmed()
	return nil
}
