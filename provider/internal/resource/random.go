package resource

import (
	"cmp"

	"github.com/pulumi/pulumi-random/sdk/v4/go/random"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi/internals"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/state"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

// Password registers a secret that stays the same for the life of the stack. RandomBytes cannot be used: its ID is the
// bytes themselves, and state shows IDs in plain text.
func (s *Scope) Password(name string) (await func() spec.Secret) {
	// Without capitals it cannot start with K10, which means something else to K3s.
	args := &random.RandomPasswordArgs{Length: pulumi.Int(64), Special: pulumi.Bool(false), Upper: pulumi.Bool(false)}
	password, err := random.NewRandomPassword(s.Ctx, s.Name(name), args, s.Options()...)
	s.Check(err)
	if err != nil {
		return func() spec.Secret { return spec.Unknown }
	}
	s.require(password)
	return func() spec.Secret { return spec.Secret(s.await(password.Result)) }
}

// Owner registers the random name that marks the component's VMs as its own.
func (s *Scope) Owner() string {
	id, err := random.NewRandomId(s.Ctx, s.Name(state.OwnerName), &random.RandomIdArgs{ByteLength: pulumi.Int(8)},
		s.Options()...)
	s.Check(err)
	if err != nil {
		return spec.Unknown
	}
	s.require(id)
	return cmp.Or(s.prior.ClaimOwner(), s.await(id.Hex))
}

// await waits for an output. It returns spec.Unknown in the preview of a resource that does not exist yet.
func (s *Scope) await(output pulumi.StringOutput) string {
	result, err := internals.UnsafeAwaitOutput(s.Ctx.Context(), output)
	s.Check(err)
	if text, _ := result.Value.(string); result.Known && text != "" {
		return text
	}
	return spec.Unknown
}
