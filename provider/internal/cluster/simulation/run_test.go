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

	pulumiresource "github.com/pulumi/pulumi/sdk/v3/go/common/resource"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/cluster"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/k3s"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/platform"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/resource"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/ssh"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/state"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

const owner = "0123456789abcdef"

var credentials = k3s.Credentials{ServerToken: "server", AgentToken: "agent", PrivateKey: ssh.DeriveKey("seed")}

// ending is how a run is cut short.
type ending string

const (
	finishes ending = ""
	killed   ending = "is killed"
	// After one resource has failed, those that have begun go on. With --continue-on-error, so do all that do not wait
	// for it.
	fails     ending = "fails"
	continues ending = "fails, and continues"
)

// run is one `pulumi up` or `pulumi destroy`.
type run struct {
	*world
	*preview
	// The run is cut short as ending says, after this many actions.
	ending  ending
	actions int
	// held, if set, is a resource that is not recorded while any other can do something.
	held id

	registered map[id]bool
	// ran has the resources that ran. late has those that were registered only after the held one ran.
	ran, late []id
	failures  []error
	// serving has the nodes that were in service when the run began. out has those of them that it has taken out.
	serving, out map[string]bool
}

var errStopped = errors.New("the run has stopped")

func (w *world) newRun(o *preview) *run {
	r := &run{world: w, preview: o, registered: map[id]bool{}, serving: map[string]bool{}, out: map[string]bool{}}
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
	scope, err := resource.NewScope(r.ctx, state.ClusterToken, state.ClusterName, &pulumi.ResourceState{})
	if err != nil {
		panic(err)
	}
	scope.UsePlugin(nil)
	graph := cluster.Graph{
		Scope: scope, Cluster: r.stack.Cluster, Credentials: credentials, Plan: r.plan, Record: r.found.Record,
		BootedHosts: r.known(), KeepClaim: r.found.Keep,
		Registrars: map[spec.Platform]platform.Registrar{},
	}
	for _, driver := range r.drivers {
		c := r.found.For(driver)
		c.Owner, c.Key = owner, credentials.PrivateKey
		graph.Registrars[driver.Traits().Name] = driver.Registrar(scope, c)
	}
	graph.Register()
	if scope.Err() != nil {
		panic(scope.Err())
	}
}

func (r *run) choose(waiting []*wait) (*wait, error) {
	r.settle()
	ready := slices.DeleteFunc(slices.Clone(waiting), func(w *wait) bool { return w.ready != nil && !w.ready() })
	if len(ready) > 1 {
		ready = slices.DeleteFunc(ready, func(w *wait) bool { return w.id == r.held && w.action == recording })
	}
	switch {
	case r.ending == killed && r.actions < 0:
		return waiting[0], errStopped
	case len(ready) == 0:
		return waiting[0], r.recordFailure(fmt.Errorf("%s: timed out before it %s", waiting[0].id, waiting[0].action))
	}
	next := pick(r.random, ready...)
	switch {
	case next.action != arriving:
		return next, r.countAction(next.id, next.action)
	case len(r.failures) > 0 && r.ending != continues:
		return next, errStopped
	}
	return next, nil
}

// countAction counts an action, and returns an error if the run is to be cut short there.
func (r *run) countAction(i id, action string) error {
	r.actions--
	if r.actions == -1 && r.ending != finishes {
		return r.recordFailure(fmt.Errorf("%s %s before it %s", i, r.ending, action))
	}
	r.log("    %s %s", i, action)
	return nil
}

func (r *run) recordFailure(err error) error {
	r.log("  %v", err)
	r.failures = append(r.failures, err)
	return err
}

// check fails the resource that is acting, if there is an error.
func (r *run) check(err error) {
	if err != nil {
		panic(failure{r.recordFailure(fmt.Errorf("%s: %w", r.current, err))})
	}
}

func (r *run) need(ok bool, otherwise string) {
	if !ok {
		r.check(errors.New(otherwise))
	}
}

const recording = "is recorded"

func (r *run) register(i id, args pulumi.MockResourceArgs) object {
	r.registered[i] = true
	if slices.Contains(r.ran, r.held) {
		r.late = append(r.late, i)
	}
	rpc := args.RegisterRPC
	property := pulumiresource.FromResourcePropertyValue(pulumiresource.NewProperty(args.Inputs))
	inputs := resource.Plain(property).(object)
	next := record{
		token: args.TypeToken, outputs: r.state[i].outputs, retained: rpc.GetRetainOnDelete(),
		protected: rpc.GetProtect(),
	}
	for _, urn := range rpc.GetDependencies() {
		next.after = append(next.after, idOf(string(pulumiresource.URN(urn).Type()), pulumiresource.URN(urn).Name()))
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
		want = ignoring(ignored, last["want"].(object), want)
		if reflect.DeepEqual(last["want"], want) {
			return nil
		}
	}
	return func() object {
		return object{
			"name": i.name, "want": want,
			"got": as[any](cmp.Or[any](r.runResource(i, want, inputs["using"]), resource.None{})),
		}
	}
}

// runResource models the Run function of a resource type. It returns the resource's status, if it has one.
func (r *run) runResource(i id, want object, params any) any {
	switch i.kind {
	case "ClusterState":
		r.clusterState(as[struct{ Removed map[string]string }](want).Removed, as[clusterParams](params))
		return credentials
	case "NodeDrain":
		r.nodeDrain(as[clusterParams](params))
	case "ProxmoxClaim":
		r.claim(as[claimSpec](want), as[claimParams](params))
	case "ProxmoxBoot":
		return r.proxmoxBoot(i.name, want, as[bootParams](params))
	case "LibvirtClaim":
		r.domainClaim(i.name, as[domainParams](params))
	case "LibvirtDomain":
		return r.domain(i.name, want, as[domainParams](params))
	case "HostClaim":
		return r.hostClaim(i.name, as[platform.Decision](params))
	case "NodeSetup":
		r.setup(as[struct{ Host ssh.Host }](params).Host)
	case "NodeReady":
		r.nodeReady(want, as[join](params))
	case "NodeRemoval":
		r.nodeRemoval(as[clusterParams](params))
	case "Kubeconfig":
		r.api(as[k3s.Servers](params))
		return "kubeconfig"
	case "Addons":
	default:
		panic("the model has no " + i.kind)
	}
	return nil
}

// delete takes resources out of the stack, each after those that depend on it.
func (r *run) delete(targets []id) {
	for len(targets) > 0 {
		free := slices.DeleteFunc(slices.Clone(targets), func(i id) bool {
			return slices.ContainsFunc(targets, func(other id) bool { return slices.Contains(r.state[other].after, i) })
		})
		if len(free) == 0 {
			free = targets // Records of different ages may depend on each other.
		}
		i := pick(r.random, free...)
		if r.countAction(i, "is deleted") != nil {
			return
		}
		if strings.HasSuffix(i.kind, "Claim") || i.kind == "VirtualMachine" && !r.state[i].retained {
			r.release(i.name)
		}
		if r.countAction(i, "is forgotten") != nil {
			return
		}
		delete(r.state, i)
		r.ran, targets = append(r.ran, i), slices.DeleteFunc(targets, func(other id) bool { return other == i })
	}
}

// dependents returns a resource and all that depend on it, as for `destroy --target --target-dependents`.
func (s stackState) dependents(target id) []id {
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
