package step

import (
	"cmp"
	"slices"

	"github.com/pulumi/pulumi-random/sdk/v4/go/random"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi/internals"

	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

const (
	passwordType         = "random:index/randomPassword:RandomPassword"
	ownerType, ownerName = "random:index/randomId:RandomId", "owner"
)

// Password registers a secret that stays the same for the life of the stack.
// RandomBytes would not do: its ID, which state shows in plain text, is the bytes themselves.
func (s *Scope) Password(name string) (await func() spec.Secret) {
	// Without capitals it cannot start with K10, which means something else to K3s.
	args := &random.RandomPasswordArgs{Length: pulumi.Int(64), Special: pulumi.Bool(false), Upper: pulumi.Bool(false)}
	password, err := random.NewRandomPassword(s.Ctx, s.Name(name), args, s.Options()...)
	if s.Check(err); err != nil {
		return func() spec.Secret { return spec.Unknown }
	}
	s.require(password)
	return func() spec.Secret { return spec.Secret(s.await(password.Result)) }
}

// LastPassword is what Password generated on earlier runs, or "".
func LastPassword(past *Past, name string) spec.Secret {
	if last := Outputs[struct{ Result spec.Secret }](past, passwordType, name); last != nil {
		return last.Result
	}
	return ""
}

// Owner registers the random name that marks the component's VMs as its own.
func (s *Scope) Owner() string {
	id, err := random.NewRandomId(s.Ctx, s.Name(ownerName), &random.RandomIdArgs{ByteLength: pulumi.Int(8)}, s.Options()...)
	if s.Check(err); err != nil {
		return spec.Unknown
	}
	s.require(id)
	return cmp.Or(s.past.claimant(), s.await(id.Hex))
}

// LastOwner is what Owner gave on earlier runs, or a name that marks nothing.
func LastOwner(past *Past) string {
	return cmp.Or(past.claimant(), past.generatedOwner(), spec.Unknown)
}

func (p *Past) generatedOwner() string { return text(p.outputs[ownerType][ownerName], "hex") }

// claimant is the owner that the claims hold, or "" if there are none. The machines bear that one, so it
// outranks a generated one that was lost or replaced.
func (p *Past) claimant() string {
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

// await gives spec.Unknown in the preview of a resource that does not exist yet.
func (s *Scope) await(output pulumi.StringOutput) string {
	result, err := internals.UnsafeAwaitOutput(s.Ctx.Context(), output)
	s.Check(err)
	if text, _ := result.Value.(string); result.Known && text != "" {
		return text
	}
	return spec.Unknown
}
