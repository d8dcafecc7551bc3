package step

import (
	"encoding/json"
	"errors"
	"strings"

	"github.com/pulumi/pulumi-random/sdk/v4/go/random"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi/internals"

	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

// Scope registers the children of one component. It keeps their errors for Err, so that the code
// that lays out a graph reads as that graph.
type Scope struct {
	Ctx       *pulumi.Context
	Component pulumi.Resource
	// Prerequisites are what the component depends on, which Pulumi does not hand down to children, and its random values.
	Prerequisites    pulumi.ResourceOption
	HasPrerequisites bool

	name   string
	plugin pulumi.ProviderResource
	err    *error
}

// NewScope registers a component.
func NewScope(ctx *pulumi.Context, token, name string, component pulumi.ComponentResource, opts ...pulumi.ResourceOption) (*Scope, error) {
	options, err := pulumi.NewResourceOptions(opts...)
	if err != nil {
		return nil, err
	}
	prerequisites := []pulumi.ResourceOption{pulumi.DependsOn(options.DependsOn)}
	for _, inputs := range options.DependsOnInputs {
		prerequisites = append(prerequisites, pulumi.DependsOnInputs(inputs))
	}
	scope := &Scope{Ctx: ctx, Component: component, Prerequisites: pulumi.Composite(prerequisites...), name: name, err: new(error)}
	scope.HasPrerequisites = len(options.DependsOn)+len(options.DependsOnInputs) > 0
	return scope, ctx.RegisterComponentResource(token, name, component, opts...)
}

// Child registers a component inside this one, which shares its plugin, its prerequisites and the prefix of its children's names.
func (s *Scope) Child(token, name string, component pulumi.ComponentResource) *Scope {
	s.Check(s.Ctx.RegisterComponentResource(token, name, component, s.Options()...))
	child := *s
	child.Component = component
	return &child
}

// AwaitPrerequisites returns once the component is registered, which Pulumi puts behind them.
func (s *Scope) AwaitPrerequisites() error {
	_, err := internals.UnsafeAwaitOutput(s.Ctx.Context(), s.Component.URN())
	return err
}

// UsePlugin registers the provider that runs the scope's steps, with settings for its Configure.
func (s *Scope) UsePlugin(settings any, opts ...pulumi.ResourceOption) {
	text, err := json.Marshal(settings)
	s.Check(err)
	plugin := &pulumi.ProviderResourceState{}
	inputs := pulumi.Map{settingsKey: pulumi.ToSecret(pulumi.String(text))}
	s.Check(s.Ctx.RegisterResource("pulumi:providers:proxk3s", s.name, inputs, plugin, s.Options(opts...)...))
	s.plugin = plugin
}

// Name is the full name of a child.
func (s *Scope) Name(child string) string { return s.name + "-" + child }

// Options makes a resource the component's child.
func (s *Scope) Options(opts ...pulumi.ResourceOption) []pulumi.ResourceOption {
	return append(opts, pulumi.Parent(s.Component))
}

// Check keeps an error for Err.
func (s *Scope) Check(err error) { *s.err = errors.Join(*s.err, err) }

// Err is what went wrong while registering.
func (s *Scope) Err() error { return *s.err }

// Say shows lines under the component.
func (s *Scope) Say(lines []string) {
	if len(lines) > 0 {
		s.Check(s.Ctx.Log.Info(strings.Join(lines, "\n"), &pulumi.LogArgs{Resource: s.Component}))
	}
}

// Warn shows warnings under the component.
func (s *Scope) Warn(warnings []string) {
	for _, warning := range warnings {
		s.Check(s.Ctx.Log.Warn(warning, &pulumi.LogArgs{Resource: s.Component}))
	}
}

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
	if last := Outputs[struct{ Result spec.Secret }](past, "random:index/randomPassword:RandomPassword", name); last != nil {
		return last.Result
	}
	return ""
}

// Owner registers the random name that marks the component's VMs as its own.
func (s *Scope) Owner() string {
	id, err := random.NewRandomId(s.Ctx, s.Name("owner"), &random.RandomIdArgs{ByteLength: pulumi.Int(8)}, s.Options()...)
	if s.Check(err); err != nil {
		return spec.Unknown
	}
	s.require(id)
	return s.await(id.Hex)
}

// require adds a prerequisite. An awaited value carries no dependency, so a destroy that stopped
// halfway would delete the value and leave the nodes that were made with it.
func (s *Scope) require(resource pulumi.Resource) {
	s.Prerequisites = pulumi.Composite(s.Prerequisites, After(resource))
}

// LastOwner is what Owner gave on earlier runs, or a name that marks nothing.
func LastOwner(past *Past) string {
	if last := Outputs[struct{ Hex string }](past, "random:index/randomId:RandomId", "owner"); last != nil {
		return last.Hex
	}
	return spec.Unknown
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
