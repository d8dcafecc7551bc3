package step

import (
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"github.com/pulumi/pulumi/sdk/v3/go/common/resource"
	"github.com/pulumi/pulumi/sdk/v3/go/common/tokens"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi/internals"
)

// Open registers a component that a user's program names and places, and finds what earlier runs left of it, also
// under an alias. It returns once Pulumi has registered the component, which is after all that it depends on.
//
// A component that wants what another has in state is that one, renamed or moved. Without an alias Pulumi would
// delete the other's machines, so Open refuses.
func (s State) Open(ctx *pulumi.Context, token, name string, c pulumi.ComponentResource, wants Footprint, opts ...pulumi.ResourceOption) (*Scope, error) {
	urn, err := URN(ctx, token, name, opts...)
	if err != nil {
		return nil, err
	}
	x := s.index(string(urn.QualifiedType()))
	known, exists := x.components[name]
	past := x.past(append(x.namesOf(name), x.abandoned(wants)...)...)

	var holder resource.URN
	var refusal error
	if past.claimant() == "" {
		holder, refusal = s.holder(urn, wants)
	}
	if refusal != nil && exists {
		return nil, fmt.Errorf("%w. Pulumi ignores an alias while state has both, so first run `pulumi state delete --target-dependents '%s'`, "+
			"which touches no machine", refusal, known)
	}
	if refusal != nil {
		// Only the engine knows every alias, such as a parent's. It would create the component if there is none.
		guard, err := beforeCreate(ctx, "alias of "+componentAt(urn).String(), func(*pulumi.ResourceHookArgs) error { return refusal })
		if err != nil {
			return nil, err
		}
		opts = append(slices.Clip(opts), guard)
	}

	scope, err := NewScope(ctx, token, name, c, opts...)
	if err == nil {
		urn, err = awaitURN(ctx, c)
	}
	if err != nil {
		return nil, err
	}
	if !exists {
		former, err := s.former(ctx, urn, holder)
		switch {
		case err != nil:
			return nil, err
		case former != "":
			x = s.index(string(former.QualifiedType()))
			past = x.past(slices.Concat(x.unused(name), x.namesOf(former.Name()), x.abandoned(wants))...)
		case refusal != nil:
			return nil, refusal
		}
	}
	scope.Resume(past)
	return scope, scope.Err()
}

// Past is what Open or Resume found.
func (s *Scope) Past() *Past { return s.past }

// URN is the one that a component is going to have.
func URN(ctx *pulumi.Context, token, name string, opts ...pulumi.ResourceOption) (resource.URN, error) {
	options, err := pulumi.NewResourceOptions(opts...)
	if err != nil {
		return "", err
	}
	var chain tokens.Type
	if options.Parent != nil {
		parent, err := awaitURN(ctx, options.Parent)
		if err != nil {
			return "", err
		}
		chain = parent.QualifiedType()
	}
	if chain == resource.RootStackType {
		chain = ""
	}
	return resource.NewURN(tokens.QName(ctx.Stack()), tokens.PackageName(ctx.Project()), chain, tokens.Type(token), name), nil
}

func awaitURN(ctx *pulumi.Context, of pulumi.Resource) (resource.URN, error) {
	result, err := internals.UnsafeAwaitOutput(ctx.Context(), of.URN())
	urn, _ := result.Value.(pulumi.URN)
	if err == nil && urn == "" {
		err = errors.New("a component was not registered, as the run has failed")
	}
	return resource.URN(urn), err
}

// abandoned are the names of records that hold what is wanted, and that no component has. A run leaves
// such records if it renames their component and stops before MarkFormat.
func (x *index) abandoned(wants Footprint) []string {
	var taken []string
	for name := range x.components {
		taken = append(taken, x.namesOf(name)...)
	}
	return slices.DeleteFunc(slices.Clone(x.prefixes), func(name string) bool {
		return slices.Contains(taken, name) || wants.shared(x.past(name).footprint()) == ""
	})
}

// ofType lists the components of the same type as this one.
func (s State) ofType(urn resource.URN) []resource.URN {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(s)), func(other resource.URN) bool {
		return other.Type() != urn.Type() || other.QualifiedType() == groupMember
	})
}

// holder finds another component that has something of what this one wants, and says how to alias it.
func (s State) holder(urn resource.URN, wants Footprint) (resource.URN, error) {
	for _, other := range s.ofType(urn) {
		if place := wants.shared(s.At(other).footprint()); place != "" {
			return other, fmt.Errorf("%s wants %s, which state has under %[3]s. If it was renamed or moved, add that alias to its options: "+
				"pulumi.Aliases([]pulumi.Alias{{URN: pulumi.URN(%[3]q)}}) in Go, or aliases: [%[3]q]. "+
				"If it is a new one, give it machines of its own", urn.Name(), place, other)
		}
	}
	return "", nil
}

// former is the component in state that the engine took this one for, or "". The engine does not say, but it
// hands that one's outputs on. Where they are not its own alone, as before a first run has finished, it is the holder.
func (s State) former(ctx *pulumi.Context, urn, holder resource.URN) (resource.URN, error) {
	others := s.ofType(urn)
	if len(others) == 0 {
		return "", nil
	}
	var result map[string]any
	if _, err := ctx.InvokePackageRaw("pulumi:pulumi:getResource", map[string]any{"urn": string(urn)}, &result, ""); err != nil {
		return "", fmt.Errorf("asking Pulumi about %s: %w", urn.Name(), err)
	}
	outputs, _ := result["state"].(map[string]any)
	alike := slices.DeleteFunc(others, func(other resource.URN) bool {
		stored, _ := s[other].Outputs.(map[string]any)
		return !maps.EqualFunc(outputs, stored, reflect.DeepEqual)
	})
	switch {
	case slices.Contains(alike, holder):
		return holder, nil
	case len(outputs) > 0 && len(alike) == 1:
		return alike[0], nil
	}
	return "", nil
}
