package provider

import (
	"errors"
	"sync"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/existing"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/facts"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/guest"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/libvirt"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/plan"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/plugin"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/pve"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/resolve"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/step"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/vm"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

// markers are the types that hold state's format number, by component. 0.1.0 reads all Turns and Intents, and so refuses
// these. It may open a stack that has only templates, whose records are as it wrote them.
var markers = map[string]string{facts.ClusterToken: "Turn", facts.MachineToken: "Intent", facts.TemplateToken: "Format"}

// run is what the plans of one program share.
type run struct {
	ctx   *pulumi.Context
	stack spec.Stack
	state step.State
	// proxmox connects on first use, which a stack with nothing there never makes.
	proxmox func() (pve.Site, error)
	// scopes are the components of a stack file that have been registered.
	scopes []*step.Scope
	// guards are those of the components with machines.
	guards []vm.Guard
	// recent says that the component has prerequisites, which may only now be making its templates or machines.
	recent bool
	// problems are the user's to mend, and failure is anything else that kept a plan from being made.
	problems spec.Problems
	failure  error
}

// newRun checks a stack by itself, and reads the state.
func newRun(ctx *pulumi.Context, stack spec.Stack) (r *run, err error) {
	r = &run{ctx: ctx, stack: resolve.WithDefaults(stack)}
	if err := resolve.Check(r.stack).Err(); err != nil {
		return nil, err
	}
	r.proxmox = sync.OnceValues(func() (pve.Site, error) { return pve.Visit(ctx.Context(), r.login()) })
	r.state, err = step.ReadState(ctx)
	return r, err
}

// connect fails early, and once, if the stack uses a Proxmox that cannot be logged in to.
func (r *run) connect() (err error) {
	if resolve.Uses(r.stack, spec.PlatformProxmox) {
		_, err = r.proxmox()
	}
	return err
}

// begin registers a component that plans from what its prerequisites have made, and so first waits for them.
func begin(ctx *pulumi.Context, token, name string, component pulumi.ComponentResource, stack spec.Stack, opts []pulumi.ResourceOption) (*step.Scope, *run, error) {
	r, err := newRun(ctx, stack)
	if err != nil {
		return nil, nil, err
	}
	scope, err := r.state.Open(ctx, token, name, component, footprint(token, r.stack), afterTemplates(opts...)...)
	if err != nil {
		return nil, nil, err
	}
	if scope.Renamed() { // The next run needs the former name even if this one's plan is refused.
		scope.MarkFormat(markers[token])
	}
	r.recent = scope.HasPrerequisites
	return scope, r, r.connect()
}

// resume registers one of a stack file's components, which has been planned from this past.
func (r *run) resume(token, name string, component pulumi.ComponentResource, past *step.Past, opts ...pulumi.ResourceOption) (*step.Scope, error) {
	scope, err := step.NewScope(r.ctx, token, name, component, opts...)
	if err != nil {
		return nil, err
	}
	scope.Resume(past)
	r.scopes = append(r.scopes, scope)
	return scope, scope.Err()
}

func (r *run) inquiry() facts.Inquiry {
	return facts.Inquiry{Login: r.login(), Recent: r.recent, Preview: r.ctx.DryRun(), Erase: r.getenv(plan.EraseVariable), Forget: r.getenv(plan.ForgetVariable)}
}

func (r *run) login() spec.Proxmox { return resolve.WithEnvironment(r.stack.Proxmox, r.getenv) }

// pin names the plugin that fits this code.
func (r *run) pin() pulumi.ResourceOption { return plugin.Pin(r.ctx.Context(), Version) }

// makers configures our own plugin for a scope, and gives what makes its machines on each platform.
func (r *run) makers(scope *step.Scope, fleet *facts.Fleet, key spec.Secret) map[spec.Platform]guest.Maker {
	owner, settings := scope.Owner(), plugin.Settings{Proxmox: r.stack.Proxmox}
	login := r.stack.Proxmox
	switch {
	case !fleet.Uses(spec.PlatformProxmox):
	case login.CACert != "":
		settings.Relay = new(pve.NewRelay(string(key), r.login()))
		login = settings.Relay.Login()
		login.ImageDatastore = r.stack.Proxmox.ImageDatastore
	default:
		endpoint, err := fleet.Site.Client.Endpoint(r.ctx.Context())
		scope.Check(err)
		login.Endpoints, login.Insecure = []string{endpoint}, r.login().Insecure
	}
	scope.UsePlugin(settings, r.pin())
	guard := vm.NewGuard(scope, owner)
	r.guards = append(r.guards, guard)
	return map[spec.Platform]guest.Maker{
		spec.PlatformProxmox:  guard.Watch(vm.Maker(scope, owner, login)),
		spec.PlatformLibvirt:  libvirt.Maker(owner, r.stack.Libvirt),
		spec.PlatformExisting: existing.Maker(owner),
	}
}

// guardVMs has a destroy check every VM before it deletes anything of these scopes.
func (r *run) guardVMs(scopes ...*step.Scope) (err error) {
	after := step.AfterAll(scopes...)
	for _, guard := range r.guards {
		err = errors.Join(err, guard.Register(after))
	}
	return err
}

// note keeps an error for the end of planning, and says whether there was none.
func (r *run) note(err error) bool {
	r.failure = errors.Join(r.failure, resolve.Fold(&r.problems, err))
	return err == nil
}

func (r *run) err() error { return errors.Join(r.problems.Err(), r.failure) }
