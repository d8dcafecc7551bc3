package resource

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/poll"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/state"
)

const checkpointTimeout = 30 * time.Second

// ReadState asks the engine for the state of the stack that is running.
func ReadState(ctx *pulumi.Context) (state.Stack, error) {
	stack := fmt.Sprintf("%s/%s/%s", ctx.Organization(), ctx.Project(), ctx.Stack())
	var result map[string]any
	err := poll.Until(ctx.Context(), checkpointTimeout, func(context.Context) error {
		// A plain Invoke refuses a result that holds a secret, and InvokeOutput drops one that holds an unknown
		// value, as state does after --target or --continue-on-error. Here such a value reads as nil.
		_, err := ctx.InvokePackageRaw("pulumi:pulumi:readStackResourceOutputs", map[string]any{"stackName": stack},
			&result, "")
		// Other resources may be saving a checkpoint. A local backend then has an empty file for a moment.
		if err != nil && strings.Contains(err.Error(), "failed to load checkpoint") {
			return err
		}
		return poll.Final(err)
	})
	if err != nil {
		return nil, fmt.Errorf("reading the state of %s: %w", stack, err)
	}
	read, err := state.Convert[struct{ Outputs state.Stack }](result)
	if err != nil || read.Outputs == nil {
		// Continuing as if the stack were new would bootstrap a second cluster.
		return nil, fmt.Errorf("the engine did not give the state of %s; upgrade the Pulumi CLI", stack)
	}
	return read.Outputs, read.Outputs.CheckFormat()
}
