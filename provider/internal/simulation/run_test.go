package simulation

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/pulumi/pulumi/sdk/v3/go/common/resource"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/existing"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/facts"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/guest"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/k3s"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/libvirt"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/shell"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/step"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/vm"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

const owner = "0123456789abcdef"

var credentials = k3s.Credentials{ServerToken: "server", AgentToken: "agent", PrivateKey: shell.DeriveKey("seed")}

// ending is how a run is cut short.
type ending string

const (
	finishes ending = ""
	killed   ending = "is killed"
	// After one step has failed, those that have begun go on. With --continue-on-error, all do that do not wait for it.
	fails     ending = "fails"
	continues ending = "fails, and continues"
)

// run is one `pulumi up` or `pulumi destroy`.
type run struct {
	*world
	*outlook
	// It meets its ending after this many deeds.
	ending ending
	deeds  int
	// held, if set, is a step that is not recorded while any other can do something.
	held id

	registered map[id]bool
	// ran has the steps that ran, and late those that were registered only after the held one.
	ran, late []id
	failures  []error
	// serving has the nodes that were in service when it began, and out those of them that it has taken out.
	serving, out map[string]bool
}

var errStopped = errors.New("the run has stopped")

func (w *world) newRun(o *outlook) *run {
	r := &run{world: w, outlook: o, registered: map[id]bool{}, serving: map[string]bool{}, out: map[string]bool{}}
	for name, m := range w.machines {
		r.serving[name] = m.ready() && !m.cluster.cordoned[name]
	}
	return r
}

// up carries out the plan, and says what failed.
func (r *run) up() error {
	time.Sleep(time.Second) // No two runs have the same time.
	r.engine.register = r.register
	r.drive(r.program, r.choose)
	if len(r.failures) == 0 {
		r.delete(slices.DeleteFunc(r.state.ids(), func(i id) bool { return r.registered[i] }))
	}
	return errors.Join(r.failures...)
}

func (r *run) program() {
	scope, err := step.NewScope(r.ctx, facts.ClusterToken, facts.ClusterName, &pulumi.ResourceState{})
	if err != nil {
		panic(err)
	}
	scope.UsePlugin(nil)
	graph := k3s.Graph{
		Scope: scope, Cluster: r.stack.Cluster, Credentials: credentials, Plan: r.plan, Memory: r.found.Memory, Known: r.known(), Keep: r.found.Keep,
		Makers: map[spec.Platform]guest.Maker{
			spec.PlatformProxmox:  vm.Maker(scope, owner, spec.Proxmox{Endpoints: []string{"https://pve.invalid"}}),
			spec.PlatformLibvirt:  libvirt.Maker(owner, r.stack.Libvirt),
			spec.PlatformExisting: existing.Maker(owner),
		},
	}
	if graph.Register(); scope.Err() != nil {
		panic(scope.Err())
	}
}

func (r *run) choose(waiting []*wait) (*wait, error) {
	r.settle()
	ready := slices.DeleteFunc(slices.Clone(waiting), func(w *wait) bool { return w.ready != nil && !w.ready() })
	if len(ready) > 1 {
		ready = slices.DeleteFunc(ready, func(w *wait) bool { return w.id == r.held && w.deed == recording })
	}
	switch {
	case r.ending == killed && r.deeds < 0:
		return waiting[0], errStopped
	case len(ready) == 0:
		return waiting[0], r.note(fmt.Errorf("%s: timed out before it %s", waiting[0].id, waiting[0].deed))
	}
	next := pick(r.random, ready...)
	switch {
	case next.deed != arriving:
		return next, r.spend(next.id, next.deed)
	case len(r.failures) > 0 && r.ending != continues:
		return next, errStopped
	}
	return next, nil
}

// spend counts a deed, unless the run meets its ending there.
func (r *run) spend(i id, deed string) error {
	if r.deeds--; r.deeds == -1 && r.ending != finishes {
		return r.note(fmt.Errorf("%s %s before it %s", i, r.ending, deed))
	}
	r.log("    %s %s", i, deed)
	return nil
}

func (r *run) note(err error) error {
	r.log("  %v", err)
	r.failures = append(r.failures, err)
	return err
}

// check fails the step that is acting.
func (r *run) check(err error) {
	if err != nil {
		panic(failure{r.note(fmt.Errorf("%s: %w", r.current, err))})
	}
}

func (r *run) need(ok bool, otherwise string) {
	if !ok {
		r.check(errors.New(otherwise))
	}
}

const recording = "is recorded"

func (r *run) register(i id, args pulumi.MockResourceArgs) object {
	if r.registered[i] = true; slices.Contains(r.ran, r.held) {
		r.late = append(r.late, i)
	}
	rpc, inputs := args.RegisterRPC, step.Plain(resource.FromResourcePropertyValue(resource.NewProperty(args.Inputs))).(object)
	next := record{token: args.TypeToken, outputs: r.state[i].outputs, retained: rpc.GetRetainOnDelete(), protected: rpc.GetProtect()}
	for _, urn := range rpc.GetDependencies() {
		next.after = append(next.after, idOf(string(resource.URN(urn).Type()), resource.URN(urn).Name()))
	}
	if work := r.diff(i, next.outputs, inputs, rpc.GetIgnoreChanges(), rpc.GetReplaceOnChanges()); work != nil {
		r.act("begins")
		next.outputs = work()
		r.act(recording)
		r.ran = append(r.ran, i)
	}
	r.state[i] = next
	return next.outputs
}

// diff gives the work that brings a resource from its last outputs to these inputs, or nil if there is none.
func (r *run) diff(i id, last, inputs object, ignored, replacing []string) func() object {
	switch i.kind {
	case "VirtualMachine":
		if last != nil && (!slices.Contains(replacing, "description") || last["description"] == inputs["description"]) {
			return nil
		}
		return func() object { return r.clone(inputs) }
	case "Command":
		if last["stdin"] == inputs["stdin"] && reflect.DeepEqual(last["connection"], inputs["connection"]) {
			return nil
		}
		return func() object { return r.install(i.name, inputs) }
	}
	want := inputs["want"].(object)
	if last != nil {
		if want = ignoring(ignored, last["want"].(object), want); reflect.DeepEqual(last["want"], want) {
			return nil
		}
	}
	return func() object {
		return object{"name": i.name, "want": want, "got": as[any](cmp.Or[any](r.step(i, want, inputs["using"]), step.None{}))}
	}
}

// step gives what the step got, if anything.
func (r *run) step(i id, want object, using any) any {
	switch i.kind {
	case "Charter":
		r.charter(as[struct{ Removed map[string]string }](want).Removed, as[clusterUsing](using))
		return credentials
	case "Turn":
		r.turn(as[clusterUsing](using))
	case "Claim":
		r.claim(as[claimWant](want), as[claimUsing](using))
	case "Guest":
		return r.guest(i.name, want, as[guestUsing](using))
	case "DomainClaim":
		r.domainClaim(i.name, as[domainUsing](using))
	case "Domain":
		return r.domain(i.name, want, as[domainUsing](using))
	case "Tenancy":
		return r.tenancy(i.name, as[guest.Belief](using))
	case "Setup":
		r.setup(as[struct{ Host shell.Host }](using).Host)
	case "Member":
		r.member(want, as[arrival](using))
	case "Roster":
		r.roster(as[clusterUsing](using))
	case "Kubeconfig":
		r.api(as[k3s.Servers](using))
		return "kubeconfig"
	case "Addons":
	default:
		panic("the model has no " + i.kind)
	}
	return nil
}

// delete takes resources out of the stack, each after those that depend on it.
func (r *run) delete(doomed []id) {
	for len(doomed) > 0 {
		free := slices.DeleteFunc(slices.Clone(doomed), func(i id) bool {
			return slices.ContainsFunc(doomed, func(other id) bool { return slices.Contains(r.state[other].after, i) })
		})
		if len(free) == 0 {
			free = doomed // Records of different ages may depend on each other.
		}
		i := pick(r.random, free...)
		if r.spend(i, "is deleted") != nil {
			return
		}
		if strings.HasSuffix(i.kind, "Claim") || i.kind == "Tenancy" || i.kind == "VirtualMachine" && !r.state[i].retained {
			r.release(i.name)
		}
		if r.spend(i, "is forgotten") != nil {
			return
		}
		delete(r.state, i)
		r.ran, doomed = append(r.ran, i), slices.DeleteFunc(doomed, func(other id) bool { return other == i })
	}
}

// dependents are a resource and all that depend on it, as for `destroy --target --target-dependents`.
func (s state) dependents(target id) []id {
	found := map[id]bool{target: true}
	for size := 0; size < len(found); {
		size = len(found)
		for i, r := range s {
			if slices.ContainsFunc(r.after, func(other id) bool { return found[other] }) {
				found[i] = true
			}
		}
	}
	return slices.SortedFunc(maps.Keys(found), compareIDs)
}
