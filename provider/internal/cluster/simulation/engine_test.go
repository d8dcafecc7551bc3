// Package simulation tests the real planner and the real resource graph against a model of the engine, the platforms
// and K3s. The model has only what a resource does to a machine, given the spec and the params from the graph.
package simulation

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/pulumi/pulumi/sdk/v3/go/common/resource"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	"github.com/stretchr/testify/require"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/state"
)

type object = map[string]any

// id names a resource by the last word of its type, and its name without the component's.
type id struct{ kind, name string }

func (i id) String() string { return i.kind + " " + i.name }

func compareIDs(a, b id) int { return cmp.Or(cmp.Compare(a.name, b.name), cmp.Compare(a.kind, b.kind)) }

func idOf(token, name string) id {
	return id{token[strings.LastIndex(token, ":")+1:], strings.TrimPrefix(name, state.ClusterName+"-")}
}

// record is what state has of a resource. It is never changed in place, so that a copy of the map is a saved state.
type record struct {
	token   string
	outputs object
	after   []id
	// retained and protected are Pulumi's options.
	retained, protected bool
}

type stackState map[id]record

func (s stackState) ids() []id { return slices.SortedFunc(maps.Keys(s), compareIDs) }

func (s stackState) prior() *state.Prior {
	const prefix = "urn:pulumi:s::p::" + state.ClusterToken
	all := state.Stack{prefix + "::" + state.ClusterName: {}}
	for i, r := range s {
		all[resource.URN(prefix+"$"+r.token+"::"+state.ClusterName+"-"+i.name)] = struct{ Outputs any }{r.outputs}
	}
	return all.Of(state.ClusterToken, state.ClusterName)
}

// engine receives a program's registrations through Pulumi's mocks. It lets one resource act at a time, and chooses
// that resource only once the program has registered all that it can. So the random seed decides the order, and any
// order can occur.
type engine struct {
	ctx *pulumi.Context
	// register carries out a registration, and gives the resource's outputs.
	register func(id, pulumi.MockResourceArgs) object

	mutex   sync.Mutex
	waiting []*wait
	current id
}

// wait is a resource that is about to do something.
type wait struct {
	id     id
	action string
	// ready is nil if nothing has to happen first.
	ready   func() bool
	verdict chan error
}

// failure is the value of the panic that makes a resource fail.
type failure struct{ error }

const arriving = "is registered"

// newEngine must be called outside synctest's bubble. The SDK opens a listener for a context's first hook and never
// closes it, and a bubble with a listener never becomes idle. So all runs share one context, which already has a hook.
func newEngine(t *testing.T) *engine {
	e := &engine{}
	ctx, err := pulumi.NewContext(context.Background(), pulumi.RunInfo{Project: "p", Stack: "s", Mocks: e})
	require.NoError(t, err)
	hook, err := ctx.RegisterResourceHook("first", func(*pulumi.ResourceHookArgs) error { return nil }, nil)
	require.NoError(t, err)
	var first pulumi.ResourceState
	hooks := pulumi.ResourceHooks(&pulumi.ResourceHookBinding{BeforeCreate: []*pulumi.ResourceHook{hook}})
	require.NoError(t, ctx.RegisterComponentResource("test:index:First", "first", &first, hooks))
	registered := make(chan struct{})
	first.URN().ApplyT(func(pulumi.URN) bool { close(registered); return true })
	<-registered
	e.ctx = ctx
	return e
}

func (e *engine) Call(args pulumi.MockCallArgs) (resource.PropertyMap, error) {
	return nil, errors.New("unexpected call of " + args.Token)
}

func (e *engine) NewResource(args pulumi.MockResourceArgs) (_ string, outputs resource.PropertyMap, err error) {
	if !args.Custom || strings.HasPrefix(args.TypeToken, "pulumi:providers:") {
		return args.Name, nil, nil
	}
	defer func() {
		switch cause := recover().(type) {
		case nil:
		case failure:
			err = cause
		default:
			panic(cause)
		}
	}()
	i := idOf(args.TypeToken, args.Name)
	e.pause(&wait{id: i, action: arriving})
	return args.Name, resource.NewPropertyMapFromMap(e.register(i, args)), nil
}

func (e *engine) pause(w *wait) {
	w.verdict = make(chan error)
	e.mutex.Lock()
	e.waiting = append(e.waiting, w)
	e.mutex.Unlock()
	if err := <-w.verdict; err != nil {
		panic(failure{err})
	}
}

// act is called before each action of a resource. Other resources may go first, and the run may end here.
func (e *engine) act(action string) { e.until(action, nil) }

// until is act for a resource that polls. It times out once nothing else can happen.
func (e *engine) until(action string, ready func() bool) {
	e.pause(&wait{id: e.current, action: action, ready: ready})
}

// drive runs a program to its end. choose picks the waiting resource that goes next, and returns an error to fail it.
func (e *engine) drive(program func(), choose func([]*wait) (*wait, error)) {
	go program()
	for synctest.Wait(); len(e.waiting) > 0; synctest.Wait() {
		slices.SortFunc(e.waiting, func(a, b *wait) int { return compareIDs(a.id, b.id) })
		next, verdict := choose(slices.Clone(e.waiting))
		e.waiting, e.current = slices.DeleteFunc(e.waiting, func(w *wait) bool { return w == next }), next.id
		next.verdict <- verdict
	}
}

// ignoring returns a spec after Pulumi's ignoreChanges has been applied to it.
func ignoring(paths []string, last, want object) object {
	for _, path := range paths {
		key, nested := strings.CutPrefix(path, "want.")
		if !nested {
			return last
		}
		delete(want, key)
		if last[key] != nil {
			want[key] = last[key]
		}
	}
	return want
}

// as converts a value to another type through JSON.
func as[T any](value any) (converted T) {
	text, err := json.Marshal(value)
	if err == nil {
		err = json.Unmarshal(text, &converted)
	}
	if err != nil {
		panic(fmt.Sprintf("%T is no %T: %v", value, converted, err))
	}
	return converted
}
