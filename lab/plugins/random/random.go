// Package random stands in for pulumi-random 4.21.4: RandomId and RandomPassword.
package random

import (
	"context"
	"fmt"
	"maps"

	"github.com/pulumi/pulumi/sdk/v3/go/common/resource"
	rpc "github.com/pulumi/pulumi/sdk/v3/proto/go"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/proxk3s/pulumi-proxk3s/lab/plugins/bridge"
)

// Serve answers the engine until it is done with the plugin.
func Serve() error {
	return bridge.Serve("random", &provider{Provider: bridge.Provider{Version: "4.21.4"}})
}

type provider struct{ bridge.Provider }

func kindOf(urn string) (kind, error) {
	token := string(resource.URN(urn).Type())
	k, ok := kinds[token]
	if !ok {
		return kind{}, bridge.NotModelled(token)
	}
	return k, nil
}

func (*provider) Check(_ context.Context, req *rpc.CheckRequest) (*rpc.CheckResponse, error) {
	k, err := kindOf(req.Urn)
	if err != nil {
		return nil, err
	}
	inputs := req.News.AsMap()
	failures := k.inputs.Check(inputs)
	if length, known := inputs["length"].(float64); known && int(length) < minLength(inputs) {
		failures = append(failures, &rpc.CheckFailure{
			Property: "length",
			Reason:   fmt.Sprintf("Attribute length value must be at least %d, got: %v", minLength(inputs), length),
		})
	}
	return &rpc.CheckResponse{Inputs: req.News, Failures: failures}, nil
}

// Diff replaces the resource for any change, since nothing random can be updated.
func (*provider) Diff(_ context.Context, req *rpc.DiffRequest) (*rpc.DiffResponse, error) {
	k, err := kindOf(req.Urn)
	if err != nil {
		return nil, err
	}
	diff := &rpc.DiffResponse{Changes: rpc.DiffResponse_DIFF_NONE}
	for path := range k.inputs.Diff(req.Olds.AsMap(), req.News.AsMap(), req.IgnoreChanges) {
		diff.Changes = rpc.DiffResponse_DIFF_SOME
		diff.Diffs = append(diff.Diffs, path)
		diff.Replaces = append(diff.Replaces, path)
	}
	return diff, nil
}

func (*provider) Create(_ context.Context, req *rpc.CreateRequest) (*rpc.CreateResponse, error) {
	k, err := kindOf(req.Urn)
	if err != nil {
		return nil, err
	}
	state := k.inputs.WithDefaults(req.Properties.AsMap())
	var id string
	if req.Preview {
		for _, name := range k.outputs {
			state[name] = bridge.Unknown
		}
	} else {
		var generated bridge.Object
		id, generated, err = k.generate(state)
		if err != nil {
			return nil, err
		}
		maps.Copy(state, generated)
	}
	return &rpc.CreateResponse{Id: id, Properties: bridge.Marshal(k.markSecrets(state))}, nil
}

func (*provider) Read(_ context.Context, req *rpc.ReadRequest) (*rpc.ReadResponse, error) {
	k, err := kindOf(req.Urn)
	if err != nil {
		return nil, err
	}
	state := req.Properties.AsMap()
	if state[k.outputs[0]] == nil {
		return nil, bridge.NotModelled("import")
	}
	return &rpc.ReadResponse{Id: req.Id, Properties: bridge.Marshal(k.markSecrets(state)), Inputs: req.Inputs}, nil
}

func (*provider) Delete(context.Context, *rpc.DeleteRequest) (*emptypb.Empty, error) {
	return &emptypb.Empty{}, nil
}
