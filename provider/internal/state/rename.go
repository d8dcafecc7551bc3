package state

import (
	"fmt"
	"maps"
	"slices"

	"github.com/pulumi/pulumi/sdk/v3/go/common/resource"
)

// abandoned returns the prefixes that belong to no component, and whose records overlap the wanted footprint. A run
// leaves such records if it renames their component and stops before it has stored the format marker.
func (x *index) abandoned(wants Footprint) []string {
	var taken []string
	for name := range x.components {
		taken = append(taken, x.namesOf(name)...)
	}
	return slices.DeleteFunc(slices.Clone(x.prefixes), func(name string) bool {
		return slices.Contains(taken, name) || wants.overlap(x.prior(name).footprint()) == ""
	})
}

// OfType lists the components of the same type as this one.
func (s Stack) OfType(urn resource.URN) []resource.URN {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(s)), func(other resource.URN) bool {
		return other.Type() != urn.Type() || other.QualifiedType() == groupMember
	})
}

// FindOverlapping finds a component in state that has the same type as urn, and already uses part of the wanted
// footprint. If there is one, it also returns an error that tells the user how to add an alias for it.
func (s Stack) FindOverlapping(urn resource.URN, wants Footprint) (resource.URN, error) {
	for _, other := range s.OfType(urn) {
		if identifier := wants.overlap(s.At(other).footprint()); identifier != "" {
			return other, fmt.Errorf("%s wants %s, which state has under %[3]s. If it was renamed or moved, "+
				"add that alias to its options: "+
				"pulumi.Aliases([]pulumi.Alias{{URN: pulumi.URN(%[3]q)}}) in Go, or aliases: [%[3]q]. "+
				"If it is a new one, give it machines of its own", urn.Name(), identifier, other)
		}
	}
	return "", nil
}

// Find gives the records of the component with this URN, also those that an interrupted rename left under another
// name. stored is the URN that state has the component under, or "" if state does not have it.
func (s Stack) Find(urn resource.URN, wants Footprint) (prior *Prior, stored resource.URN) {
	x := s.index(string(urn.QualifiedType()))
	return x.prior(append(x.namesOf(urn.Name()), x.abandoned(wants)...)...), x.components[urn.Name()]
}

// FindRenamed gives the records of a component that had the URN former, and has this name now.
func (s Stack) FindRenamed(former resource.URN, name string, wants Footprint) *Prior {
	x := s.index(string(former.QualifiedType()))
	return x.prior(slices.Concat(x.unused(name), x.namesOf(former.Name()), x.abandoned(wants))...)
}
