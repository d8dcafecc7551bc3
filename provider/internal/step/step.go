// Package step makes Pulumi resources of plain Go functions, served by this project's own plugin.
//
// A step has two inputs. What it wants is compared with the last run, and a difference runs it again.
// What it uses, such as credentials and the servers alive at that moment, is never compared. A step
// is updated in place and never replaced, so nothing is deleted as a side effect of an edit.
package step

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumix"
)

// module begins the type of each of the project's resources.
const module = "proxk3s:index:"

// Kind is one type of step. Its name and the JSON of Want and Got are stored in users' state.
type Kind[Want, Using, Got any] struct {
	Name string
	// Run brings about what is wanted. last is nil the first time. It must be safe to run again.
	// A step without one only records its Want.
	Run func(ctx context.Context, last *Record[Want, Got], want Want, using Using) (Got, error)
	// Delete, if set, runs when the step leaves the stack.
	Delete func(ctx context.Context, last Record[Want, Got]) error
	// Secret says that Got is.
	Secret bool
	// Sealed are the keys of Want that are secrets, or digests from which one could be guessed.
	Sealed []string
}

// Record is what a step's last successful run left in state.
type Record[Want, Got any] struct {
	Want Want `json:"want"`
	Got  Got  `json:"got"`
}

// None is a Using or a Got with nothing in it.
type None struct{}

// Step is a registered step.
type Step[Got any] struct {
	// Resource is not embedded: the SDK would take a Step for an empty component, and wait for nothing.
	Resource pulumi.Resource
	// Got resolves when the step has run. During a preview it is unknown if the step would run.
	Got pulumix.Output[Got]
}

type resourceState struct {
	pulumi.CustomResourceState
	Got pulumi.AnyOutput `pulumi:"got"`
	// Finished is never set. The SDK makes a missing output unknown if the step failed or was skipped, and nil otherwise.
	Finished pulumi.AnyOutput `pulumi:"finished"`
}

func (k Kind[Want, Using, Got]) token() string { return module + k.Name }

// Register adds a step to the scope. It runs after whatever `using` came from, and after the given resources.
func (k Kind[Want, Using, Got]) Register(scope *Scope, name string, want Want, using pulumix.Output[Using], opts ...pulumi.ResourceOption) Step[Got] {
	inputs := pulumi.Map{
		"want":  k.seal(generic(want).(map[string]any)),
		nameKey: pulumi.String(name),
		"using": pulumi.ToSecret(pulumix.Apply(using, func(using Using) any { return generic(using) })),
	}
	resource := &resourceState{}
	scope.Check(scope.Ctx.RegisterResource(k.token(), scope.Name(name), inputs, resource, scope.Options(append(opts, pulumi.Provider(scope.plugin))...)...))
	scope.keep(resource)
	return Step[Got]{resource, pulumix.ApplyErr(resource.Got, convert[Got])}
}

func (k Kind[Want, Using, Got]) seal(want map[string]any) pulumi.Map {
	sealed := pulumi.Map{}
	for key, value := range want {
		if sealed[key] = pulumi.Any(value); slices.Contains(k.Sealed, key) {
			sealed[key] = pulumi.ToSecret(value)
		}
	}
	return sealed
}

// Last is what a step's last run left in state, or nil.
func (k Kind[Want, Using, Got]) Last(past *Past, name string) *Record[Want, Got] {
	return Outputs[Record[Want, Got]](past, k.token(), name)
}

// All is Last for each step of this kind, by name.
func (k Kind[Want, Using, Got]) All(past *Past) map[string]*Record[Want, Got] {
	records := map[string]*Record[Want, Got]{}
	for name := range past.outputs[k.token()] {
		records[name] = k.Last(past, name)
	}
	return records
}

// After orders a resource behind others.
func After(resources ...pulumi.Resource) pulumi.ResourceOption { return pulumi.DependsOn(resources) }

// convert reshapes a value by way of its JSON.
func convert[T any](value any) (converted T, err error) {
	text, err := json.Marshal(value)
	if err == nil {
		err = json.Unmarshal(text, &converted)
	}
	return converted, err
}

// generic gives the maps and lists that Pulumi takes.
func generic(value any) any {
	converted, err := convert[any](value)
	if err != nil {
		panic(fmt.Sprintf("%T has no JSON form: %v", value, err))
	}
	return converted
}
