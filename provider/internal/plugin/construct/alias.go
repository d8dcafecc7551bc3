package construct

import (
	"cmp"
	"context"

	"github.com/pulumi/pulumi/sdk/v3/go/common/resource"
	rpc "github.com/pulumi/pulumi/sdk/v3/proto/go"
)

// KeepAliases lets a component be renamed or moved from any language. The provider framework passes on
// only the aliases that are URNs, so those that give a name, a type or a parent are turned into URNs first.
func KeepAliases(server rpc.ResourceProviderServer) rpc.ResourceProviderServer {
	return aliasKeeper{server}
}

type aliasKeeper struct{ rpc.ResourceProviderServer }

func (k aliasKeeper) Construct(ctx context.Context, request *rpc.ConstructRequest) (*rpc.ConstructResponse, error) {
	for _, alias := range request.GetAliases() {
		if former := alias.GetSpec(); former != nil {
			alias.Alias = &rpc.Alias_Urn{Urn: string(formerURN(request, former))}
		}
	}
	return k.ResourceProviderServer.Construct(ctx, request)
}

// formerURN takes from the request whatever the alias leaves out.
func formerURN(request *rpc.ConstructRequest, former *rpc.Alias_Spec) resource.URN {
	parent := resource.URN(cmp.Or(former.GetParentUrn(), request.GetParent()))
	if former.GetNoParent() || parent != "" && parent.QualifiedType() == resource.RootStackType {
		parent = ""
	}
	return resource.CreateURN(
		cmp.Or(former.GetName(), request.GetName()),
		cmp.Or(former.GetType(), request.GetType()),
		parent,
		cmp.Or(former.GetProject(), request.GetProject()),
		cmp.Or(former.GetStack(), request.GetStack()),
	)
}
