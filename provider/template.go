package provider

import (
	"slices"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/platform"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/platform/proxmox/template"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/resource"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/state"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

// UbuntuTemplate is a Proxmox template, built from a cloud image with no SSH login to the Proxmox host.
type UbuntuTemplate struct {
	pulumi.ResourceState

	// The template's VMID.
	VMID pulumi.IntOutput `pulumi:"vmId"`

	buildResources []pulumi.Resource
}

// afterTemplates adds a dependency on the resources of each UbuntuTemplate that opts depend on. The SDK learns of a
// component's children in the background, so depending on the component alone may miss them.
func afterTemplates(opts ...pulumi.ResourceOption) []pulumi.ResourceOption {
	options, err := pulumi.NewResourceOptions(opts...)
	if err != nil {
		return opts // Registering reports it.
	}
	for _, dependency := range options.DependsOn {
		if template, is := dependency.(*UbuntuTemplate); is {
			opts = append(slices.Clip(opts), pulumi.DependsOn(template.buildResources))
		}
	}
	return opts
}

// UbuntuTemplateArgs are the sections of a stack file that one template needs.
type UbuntuTemplateArgs struct {
	// How to reach Proxmox VE, and where VMs go.
	Proxmox spec.Proxmox `json:"proxmox"`
	// The networks that guests join, by name.
	Networks map[string]spec.Network `json:"networks,omitempty"`
	// The template.
	Template spec.Template `json:"template"`
}

// NewUbuntuTemplate registers a template. name also becomes its name in Proxmox when it is next built.
func NewUbuntuTemplate(
	ctx *pulumi.Context, name string, args UbuntuTemplateArgs, opts ...pulumi.ResourceOption,
) (*UbuntuTemplate, error) {
	component, stack := &UbuntuTemplate{}, spec.Stack{
		Proxmox: args.Proxmox, Networks: args.Networks, Templates: map[string]spec.Template{name: args.Template},
	}
	if ctx.RunningWithMocks() {
		return component, component.mock(ctx, name, stack, opts...)
	}
	scope, run, err := openComponent(ctx, state.TemplateToken, name, component, args, stack, opts)
	if err != nil {
		return nil, err
	}
	changes := template.Removals(scope.Prior(), name, name, run.stack, &run.problems)
	planned := run.planTemplate(name, scope.Prior())
	if err := run.err(); err != nil {
		return nil, err
	}
	scope.Info(changes)
	scope.SaveArguments(run.arguments)
	return component, planned.register(scope, component)
}

type templatePlan struct {
	*run
	name  string
	prior *state.Prior
	// build is nil for a template that exists already.
	build *template.Plan
}

func (r *run) planTemplate(name string, prior *state.Prior) *templatePlan {
	planned := &templatePlan{run: r, name: name, prior: prior}
	if t := r.stack.Templates[name]; t.Built() {
		conn, err := r.proxmox.Connect(r.ctx.Context())
		if err == nil {
			planned.build, err = template.NewPlan(r.ctx.Context(), conn, prior, r.stack, name, &r.problems)
		}
		r.collect(err)
		if planned.build != nil && planned.build.Builds {
			checkSSHAgent(r.getenv("SSH_AUTH_SOCK"), &r.problems)
		}
	} else if t.OnlyImage() {
		r.problems.Add("templates."+name+".vmId",
			"is required; give a free VMID, or existingVmId for a template that exists")
	}
	r.collect(prior.Err())
	return planned
}

func (p *templatePlan) register(scope *resource.Scope, component *UbuntuTemplate) error {
	if p.build != nil {
		scope.MarkFormat(state.TemplateToken)
		scope.Info(p.build.Changes)
		scope.UsePlugin(p.proxmox.PluginSettings(platform.Component{}), p.pin())
		component.buildResources = p.build.Register(scope)
	}
	scope.Check(p.ctx.RegisterResourceOutputs(component, component.describe(p.stack.Templates[p.name])))
	return scope.Err()
}

// describe sets the outputs, and returns them by name.
func (t *UbuntuTemplate) describe(template spec.Template) pulumi.Map {
	// The VMID is derived from the URN output, so that whatever uses the VMID depends on the build.
	t.VMID = t.URN().ApplyT(func(pulumi.URN) int { return template.ID() }).(pulumi.IntOutput)
	return pulumi.Map{"vmId": t.VMID}
}
