// Package resource makes Pulumi resources of plain Go functions, served by this project's own plugin.
//
// A step has two inputs. What it wants is compared with the last run, and a difference runs it again.
// What it uses, such as credentials and the servers alive at that moment, is never compared. A step
// is updated in place and never replaced, so nothing is deleted as a side effect of an edit.
package resource

import (
	"context"
	"slices"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumix"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/state"
)

// Type is one type of step. Its name and the JSON of Want and Got are stored in users' state.
type Type[Spec, Params, Status any] struct {
	Name string
	// Run brings about what is wanted. last is nil the first time. It must be safe to run again.
	// A step without one only records its Want.
	Run func(ctx context.Context, last *Record[Spec, Status], want Spec, params Params) (Status, error)
	// Delete, if set, runs when the step leaves the stack.
	Delete func(ctx context.Context, last Record[Spec, Status]) error
	// SecretStatus says that Got is.
	SecretStatus bool
	// SecretKeys are the keys of Want that are secrets, or digests from which one could be guessed.
	SecretKeys []string
}

// Record is what a step's last successful run left in state.
type Record[Spec, Status any] struct {
	Spec   Spec   `json:"want"`
	Status Status `json:"got"`
}

// None is a Using or a Got with nothing in it.
type None struct{}

// Registered is a registered step.
type Registered[Status any] struct {
	// Resource is not embedded: the SDK would take a Step for an empty component, and wait for nothing.
	Resource pulumi.Resource
	// Status resolves when the step has run. During a preview it is unknown if the step would run.
	Status pulumix.Output[Status]
}

type resourceState struct {
	pulumi.CustomResourceState
	Status pulumi.AnyOutput `pulumi:"got"`
	// Finished is never set. The SDK makes a missing output unknown if the step failed or was skipped, and nil
	// otherwise.
	Finished pulumi.AnyOutput `pulumi:"finished"`
}

func (t Type[Spec, Params, Status]) token() string { return state.Package + t.Name }

// Register adds a step to the scope. It runs after whatever `using` came from, and after the given resources.
func (t Type[Spec, Params, Status]) Register(
	scope *Scope, name string, want Spec, params pulumix.Output[Params], opts ...pulumi.ResourceOption,
) Registered[Status] {
	inputs := pulumi.Map{
		"want":        t.markSecrets(state.Generic(want).(map[string]any)),
		state.NameKey: pulumi.String(name),
		"using":       pulumi.ToSecret(pulumix.Apply(params, func(params Params) any { return state.Generic(params) })),
	}
	resource := &resourceState{}
	scope.Check(scope.Ctx.RegisterResource(t.token(), scope.Name(name), inputs, resource,
		scope.Options(append(opts, pulumi.Provider(scope.plugin))...)...))
	scope.keep(resource)
	return Registered[Status]{resource, pulumix.ApplyErr(resource.Status, state.Convert[Status])}
}

func (t Type[Spec, Params, Status]) markSecrets(want map[string]any) pulumi.Map {
	sealed := pulumi.Map{}
	for key, value := range want {
		sealed[key] = pulumi.Any(value)
		if slices.Contains(t.SecretKeys, key) {
			sealed[key] = pulumi.ToSecret(value)
		}
	}
	return sealed
}

// Last is what a step's last run left in state, or nil.
func (t Type[Spec, Params, Status]) Last(prior *state.Prior, name string) *Record[Spec, Status] {
	return state.Outputs[Record[Spec, Status]](prior, t.token(), name)
}

// All is Last for each step of this kind, by name.
func (t Type[Spec, Params, Status]) All(prior *state.Prior) map[string]*Record[Spec, Status] {
	records := map[string]*Record[Spec, Status]{}
	for _, name := range prior.Children(t.token()) {
		records[name] = t.Last(prior, name)
	}
	return records
}

// After orders a resource behind others.
func After(resources ...pulumi.Resource) pulumi.ResourceOption { return pulumi.DependsOn(resources) }

// Names lists the resources of this type that state has.
func (t Type[Spec, Params, Status]) Names(prior *state.Prior) []string {
	return prior.Children(t.token())
}
