// Package bridge holds what the stand-ins for Terraform-bridged providers share.
//
// Like the real providers, they tell the engine that they do not accept secrets. The engine then sends plain values,
// and marks an output as secret if it has the name of a secret input.
package bridge

import (
	"context"
	"fmt"

	"github.com/pulumi/pulumi/sdk/v3/go/common/resource"
	"github.com/pulumi/pulumi/sdk/v3/go/common/resource/plugin"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi/provider"
	rpc "github.com/pulumi/pulumi/sdk/v3/proto/go"
	"google.golang.org/protobuf/types/known/emptypb"
	"google.golang.org/protobuf/types/known/structpb"
)

// Unknown is how the protocol encodes a value that is not known until the update.
const Unknown = plugin.UnknownStringValue

// Provider answers the calls that are not about a resource. Stand-ins embed it.
type Provider struct {
	rpc.UnimplementedResourceProviderServer
	Version string
}

// Serve answers the engine until it is done with the plugin.
func Serve(name string, server rpc.ResourceProviderServer) error {
	return provider.Main(name, func(*provider.HostClient) (rpc.ResourceProviderServer, error) { return server, nil })
}

// GetPluginInfo returns the version of the real plugin.
func (p *Provider) GetPluginInfo(context.Context, *emptypb.Empty) (*rpc.PluginInfo, error) {
	return &rpc.PluginInfo{Version: p.Version}, nil
}

// Configure accepts any settings.
func (*Provider) Configure(context.Context, *rpc.ConfigureRequest) (*rpc.ConfigureResponse, error) {
	return &rpc.ConfigureResponse{SupportsPreview: true}, nil
}

// Cancel lets running operations finish.
func (*Provider) Cancel(context.Context, *emptypb.Empty) (*emptypb.Empty, error) {
	return &emptypb.Empty{}, nil
}

// Secret wraps an output that the schema marks as sensitive.
func Secret(value any) Object {
	return Object{resource.SigKey: resource.SecretSig, "value": value}
}

// Reveal unwraps a value if it is a secret.
func Reveal(value any) any {
	if o, ok := value.(Object); ok && o[resource.SigKey] == resource.SecretSig {
		return o["value"]
	}
	return value
}

// Marshal encodes properties for the engine. They hold only JSON types, so it cannot fail.
func Marshal(properties Object) *structpb.Struct {
	s, err := structpb.NewStruct(properties)
	if err != nil {
		panic(err)
	}
	return s
}

// NotModelled is the error for a part of the real plugin that its stand-in lacks.
func NotModelled(what string) error {
	return fmt.Errorf("the lab's stand-in does not model %s", what)
}
