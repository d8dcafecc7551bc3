package state

import (
	"cmp"
	"slices"

	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

// LastPassword is what Password generated on earlier runs, or "".
func LastPassword(prior *Prior, name string) spec.Secret {
	if last := Outputs[struct{ Result spec.Secret }](prior, PasswordType, name); last != nil {
		return last.Result
	}
	return ""
}

// LastOwner is what Owner gave on earlier runs, or a name that marks nothing.
func LastOwner(prior *Prior) string {
	return cmp.Or(prior.ClaimOwner(), prior.generatedOwner(), spec.Unknown)
}

func (p *Prior) generatedOwner() string { return text(p.outputs[OwnerType][OwnerName], "hex") }

// ClaimOwner is the owner that the claims hold, or "" if there are none. The machines bear that one, so it
// outranks a generated one that was lost or replaced.
func (p *Prior) ClaimOwner() string {
	var owners []string
	for _, records := range p.outputs {
		for _, outputs := range records {
			if owner := ownerIn(outputs); owner != "" {
				owners = append(owners, owner)
			}
		}
	}
	slices.Sort(owners)
	// Where claims differ, those with the generated owner are the newer ones.
	older := slices.DeleteFunc(slices.Clone(owners), func(owner string) bool { return owner == p.generatedOwner() })
	return cmp.Or(append(older, owners...)...)
}

// ownerIn finds the owner in the record of any kind of claim.
func ownerIn(outputs any) string {
	return cmp.Or(text(outputs, "want", "owner"), text(outputs, "want", "title", "owner"))
}
