package provider

import (
	"errors"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/config"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/observe"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/plan"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/platform"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/platform/proxmox"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/plugin"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/resource"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/state"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

// run is what the plans of one program share.
type run struct {
	ctx     *pulumi.Context
	stack   spec.Stack
	state   state.Stack
	drivers platform.Drivers
	// proxmox is one of the drivers. Templates need it, and so do the settings of our plugin.
	proxmox *proxmox.Driver
	// scopes are the components of a stack file that have been registered.
	scopes []*resource.Scope

	// recent says that the component has prerequisites, which may only now be making its templates or machines.
	recent bool
	// problems are the user's to fix, and failure is anything else that kept a plan from being made.
	problems spec.Problems
	failure  error
}

// newRun checks a stack by itself, and reads the state.
func newRun(ctx *pulumi.Context, stack spec.Stack) (r *run, err error) {
	r = &run{ctx: ctx, stack: config.WithDefaults(stack)}
	if err := config.Check(r.stack).Err(); err != nil {
		return nil, err
	}
	r.drivers = platform.NewDrivers(r.stack, r.getenv)
	r.proxmox = proxmox.DriverIn(r.drivers)
	r.state, err = resource.ReadState(ctx)
	return r, err
}

// connect fails early, and once, if the stack uses a Proxmox that cannot be logged in to.
func (r *run) connect() (err error) {
	if proxmox.Used(r.stack) {
		_, err = r.proxmox.Connect(r.ctx.Context())
	}
	return err
}

// begin registers a component that plans from what its prerequisites have made, and so first waits for them.
func begin(
	ctx *pulumi.Context,
	token, name string,
	component pulumi.ComponentResource,
	stack spec.Stack,
	opts []pulumi.ResourceOption,
) (*resource.Scope, *run, error) {
	r, err := newRun(ctx, stack)
	if err != nil {
		return nil, nil, err
	}
	scope, err := resource.Open(ctx, r.state, token, name, component, footprint(token, r.stack),
		afterTemplates(opts...)...)
	if err != nil {
		return nil, nil, err
	}
	if scope.Renamed() { // The next run needs the former name even if this one's plan is refused.
		scope.MarkFormat(token)
	}
	r.recent = scope.HasPrerequisites
	return scope, r, r.connect()
}

// resume registers one of a stack file's components, which has been planned from this past.
func (r *run) resume(
	token, name string, component pulumi.ComponentResource, prior *state.Prior, opts ...pulumi.ResourceOption,
) (*resource.Scope, error) {
	scope, err := resource.NewScope(r.ctx, token, name, component, opts...)
	if err != nil {
		return nil, err
	}
	scope.Resume(prior)
	r.scopes = append(r.scopes, scope)
	return scope, scope.Err()
}

func (r *run) options() observe.Options {
	return observe.Options{
		Recent: r.recent, Preview: r.ctx.DryRun(), Erase: r.getenv(plan.EraseVariable),
		Forget: r.getenv(plan.ForgetVariable),
	}
}

// pin names the plugin that fits this code.
func (r *run) pin() pulumi.ResourceOption { return plugin.Pin(r.ctx.Context(), Version) }

// registrars configures our own plugin for a scope, and gives the function that registers its machines on each
// platform.
func (r *run) registrars(
	scope *resource.Scope, machines *observe.Machines, key spec.Secret,
) map[spec.Platform]platform.Registrar {
	owner := scope.Owner()
	componentFor := func(driver platform.Driver) platform.Component {
		c := machines.For(driver)
		c.Owner, c.Key = owner, key // On a first run, state has neither.
		return c
	}
	scope.UsePlugin(r.proxmox.PluginSettings(componentFor(r.proxmox)), r.pin())
	registrars := map[spec.Platform]platform.Registrar{}
	for _, driver := range r.drivers {
		registrars[driver.Traits().Name] = driver.Registrar(scope, componentFor(driver))
	}
	return registrars
}

// registerDestroyChecks has a destroy check every VM before it deletes anything of these scopes.
func (r *run) registerDestroyChecks(scopes ...*resource.Scope) (err error) {
	after := resource.AfterAll(scopes...)
	for _, driver := range r.drivers {
		if checker, checks := driver.(platform.DestroyChecker); checks {
			err = errors.Join(err, checker.RegisterDestroyCheck(after))
		}
	}
	return err
}

// note keeps an error for the end of planning, and says whether there was none.
func (r *run) note(err error) bool {
	r.failure = errors.Join(r.failure, config.Fold(&r.problems, err))
	return err == nil
}

func (r *run) err() error { return errors.Join(r.problems.Err(), r.failure) }
