package resource

import (
	"context"
	"errors"
	"fmt"
	"testing"

	p "github.com/pulumi/pulumi-go-provider"
	"github.com/pulumi/pulumi/sdk/v3/go/common/resource"
	"github.com/pulumi/pulumi/sdk/v3/go/property"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/state"
)

type size struct {
	Cores int    `json:"cores"`
	Note  string `json:"note,omitempty"`
}

const sizeURN = "urn:pulumi:s::p::proxk3s:index:Size::a"

func inputs(want size, params string) property.Map {
	return property.NewMap(map[string]property.Value{
		"want":  resource.FromResourcePropertyValue(resource.NewPropertyValue(state.Generic(want))),
		"using": property.New(params).WithSecret(true),
	})
}

func TestTheLifeOfAResource(t *testing.T) {
	t.Parallel()
	var calls []string
	provider := Provider([]AnyType{Type[size, string, string]{
		Name: "Size", SecretStatus: true,
		Run: func(_ context.Context, last *Record[size, string], want size, params string) (string, error) {
			if want.Cores < 0 {
				return "", errors.New("impossible")
			}
			calls = append(calls, fmt.Sprint("run ", last, want, " ", params))
			return fmt.Sprint("got", want.Cores), nil
		},
		Delete: func(_ context.Context, last Record[size, string]) error {
			calls = append(calls, fmt.Sprint("delete ", last))
			return nil
		},
	}}, nil)
	ctx := t.Context()

	previewed, err := provider.Create(ctx, p.CreateRequest{
		Urn: sizeURN, Properties: inputs(size{Cores: 1}, "key1"), DryRun: true,
	})
	require.NoError(t, err)
	assert.True(t, previewed.Properties.Get("got").IsComputed())

	created, err := provider.Create(ctx, p.CreateRequest{Urn: sizeURN, Properties: inputs(size{Cores: 1}, "key1")})
	require.NoError(t, err)
	assert.True(t, created.Properties.Get("got").Secret())
	assert.True(t, created.Properties.Get("using").IsNull(), "params are not an output")

	same, err := provider.Diff(ctx, p.DiffRequest{
		Urn: sizeURN, State: created.Properties, Inputs: inputs(size{Cores: 1}, "key2"),
	})
	require.NoError(t, err)
	assert.False(t, same.HasChanges, "params are not compared")

	changed, err := provider.Diff(ctx, p.DiffRequest{
		Urn: sizeURN, State: created.Properties, Inputs: inputs(size{2, "x"}, "key1"),
	})
	require.NoError(t, err)
	assert.Equal(t, p.DiffResponse{
		HasChanges: true, DetailedDiff: map[string]p.PropertyDiff{
			`want["cores"]`: {Kind: p.Update}, `want["note"]`: {Kind: p.Add},
		},
	}, changed, "nothing is a replacement")

	failed, err := provider.Update(ctx, p.UpdateRequest{
		Urn: sizeURN, State: created.Properties, Inputs: inputs(size{Cores: -1}, "key2"),
	})
	require.EqualError(t, err, "impossible")
	assert.Zero(t, failed.Properties.Len(), "a failure records nothing")

	updated, err := provider.Update(ctx, p.UpdateRequest{
		Urn: sizeURN, State: created.Properties, Inputs: inputs(size{Cores: 2}, "key2"),
	})
	require.NoError(t, err)
	require.NoError(t, provider.Delete(ctx, p.DeleteRequest{Urn: sizeURN, Properties: updated.Properties}))
	assert.Equal(t, []string{"run <nil> {1 } key1", "run &{{1 } got1} {2 } key2", "delete {{2 } got2}"}, calls)
}

func TestAResourceOfAnotherVersionIsRefused(t *testing.T) {
	t.Parallel()
	provider := Provider(nil, nil)
	_, err := provider.Check(t.Context(), p.CheckRequest{Urn: sizeURN})
	assert.ErrorContains(t, err, "this plugin has no proxk3s:index:Size")
	assert.ErrorContains(t, provider.Delete(t.Context(), p.DeleteRequest{Urn: sizeURN}),
		"install the version that made it")
}

func TestTheOldCopyOfAReplacedResourceIsNotDeleted(t *testing.T) {
	t.Parallel()
	deleted := 0
	provider := Provider([]AnyType{Type[size, string, string]{
		Name: "Size",
		Delete: func(context.Context, Record[size, string]) error {
			deleted++
			return nil
		},
	}}, nil)
	_, err := provider.Check(t.Context(), p.CheckRequest{Urn: sizeURN})
	require.NoError(t, err)
	require.NoError(t, provider.Delete(t.Context(), p.DeleteRequest{Urn: sizeURN}))
	assert.Zero(t, deleted, "the run still declares it")

	require.NoError(t, provider.Configure(t.Context(), p.ConfigureRequest{}))
	require.NoError(t, provider.Delete(t.Context(), p.DeleteRequest{Urn: sizeURN}))
	assert.Equal(t, 1, deleted, "the next run does not")
}

func TestARecordOfAnOlderTypeIsDeletedUnlessTheRunDeclaresIt(t *testing.T) {
	t.Parallel()
	var deleted []int
	provider := Provider([]AnyType{Type[size, string, string]{
		Name: "ProxmoxClaim",
		Delete: func(_ context.Context, last Record[size, string]) error {
			deleted = append(deleted, last.Spec.Cores)
			return nil
		},
	}}, nil)
	const parent = stackURN + cluster + "$" + state.Package
	_, err := provider.Check(t.Context(), p.CheckRequest{Urn: parent + "ProxmoxClaim::kept"})
	require.NoError(t, err)
	for cores, urn := range []resource.URN{parent + "Claim::kept", parent + "Claim::removed"} {
		require.NoError(t,
			provider.Delete(t.Context(), p.DeleteRequest{Urn: urn, Properties: inputs(size{Cores: cores}, "")}))
	}
	assert.Equal(t, []int{1}, deleted)
}
