// Package command stands in for pulumi-command 1.2.1: its remote Command, and part of its local one.
//
// It is built on the same framework as the real plugin. That framework handles diffs, previews and secrets.
package command

import (
	"cmp"
	"context"

	p "github.com/pulumi/pulumi-go-provider"
	"github.com/pulumi/pulumi-go-provider/infer"
	"github.com/pulumi/pulumi/sdk/v3/go/common/resource"

	"github.com/proxk3s/pulumi-proxk3s/lab/plugins/bridge"
)

// Serve answers the engine until it is done with the plugin.
func Serve() error {
	provider := infer.Provider(infer.Options{
		Resources: []infer.InferredResource{infer.Resource(&remote{}), infer.Resource(&local{})},
	})
	check := provider.Check
	provider.Check = func(ctx context.Context, req p.CheckRequest) (p.CheckResponse, error) {
		if kind := req.Urn.Type(); kind != "command:remote:Command" && kind != "command:local:Command" {
			return p.CheckResponse{}, bridge.NotModelled(string(req.Urn.Type()))
		}
		return check(ctx, req)
	}
	return provider.Run(context.Background(), "command", "1.2.1")
}

type remote struct{}

func (*remote) Annotate(a infer.Annotator) { a.SetToken("remote", "Command") }

// Inputs are the arguments of a Command. The framework sees only embedded types that are exported.
type Inputs struct {
	Connection  *connection       `pulumi:"connection" provider:"secret"`
	Create      *string           `pulumi:"create,optional"`
	Update      *string           `pulumi:"update,optional"`
	Delete      *string           `pulumi:"delete,optional"`
	Triggers    *[]any            `pulumi:"triggers,optional" provider:"replaceOnChanges"`
	Stdin       *string           `pulumi:"stdin,optional"`
	Environment map[string]string `pulumi:"environment,optional"`
	Logging     *string           `pulumi:"logging,optional"`
	PassOutput  *bool             `pulumi:"addPreviousOutputInEnv,optional"`
}

type state struct {
	Inputs
	Stdout string `pulumi:"stdout"`
	Stderr string `pulumi:"stderr"`
}

func (*remote) Create(ctx context.Context, req infer.CreateRequest[Inputs]) (infer.CreateResponse[state], error) {
	s := state{Inputs: req.Inputs}
	id, err := resource.NewUniqueHex(req.Name, 8, 0)
	if err == nil && !req.DryRun {
		err = s.run(ctx, s.Create)
	}
	return infer.CreateResponse[state]{ID: id, Output: s}, err
}

// Update runs the create script again when there is no update script.
func (*remote) Update(
	ctx context.Context, req infer.UpdateRequest[Inputs, state],
) (infer.UpdateResponse[state], error) {
	s := req.State
	s.Inputs = req.Inputs
	var err error
	if !req.DryRun {
		err = s.run(ctx, cmp.Or(s.Update, s.Create))
	}
	return infer.UpdateResponse[state]{Output: s}, err
}

func (*remote) Delete(ctx context.Context, req infer.DeleteRequest[state]) (infer.DeleteResponse, error) {
	return infer.DeleteResponse{}, req.State.run(ctx, req.State.Delete)
}
