package construct

import (
	"context"
	"testing"

	rpc "github.com/pulumi/pulumi/sdk/v3/proto/go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

type ignoresRequests struct{ rpc.ResourceProviderServer }

func (ignoresRequests) Construct(context.Context, *rpc.ConstructRequest) (*rpc.ConstructResponse, error) {
	return &rpc.ConstructResponse{}, nil
}

func TestEveryKindOfAliasBecomesAURN(t *testing.T) {
	t.Parallel()
	const stack = "urn:pulumi:s::p::"
	const root, site = stack + "pulumi:pulumi:Stack::p-s", stack + "my:index:Site::site"
	for _, test := range []struct {
		parent string
		former *rpc.Alias_Spec
		want   string
	}{
		{root, &rpc.Alias_Spec{Name: "old"}, "a:b:C::old"},
		{site, &rpc.Alias_Spec{Name: "old"}, "my:index:Site$a:b:C::old"},
		{site, &rpc.Alias_Spec{Parent: &rpc.Alias_Spec_NoParent{NoParent: true}}, "a:b:C::new"},
		{root, &rpc.Alias_Spec{Parent: &rpc.Alias_Spec_ParentUrn{ParentUrn: site}}, "my:index:Site$a:b:C::new"},
	} {
		request := &rpc.ConstructRequest{
			Stack: "s", Project: "p", Type: "a:b:C", Name: "new", Parent: test.parent,
			Aliases: []*rpc.Alias{{Alias: &rpc.Alias_Spec_{Spec: test.former}}},
		}
		_, err := KeepAliases(ignoresRequests{}).Construct(t.Context(), request)
		require.NoError(t, err)
		assert.Equal(t, stack+test.want, request.GetAliases()[0].GetUrn())
	}
}
