package provider

import (
	"slices"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/facts"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/plugin"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/step"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/template"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

// UbuntuTemplate is a Proxmox template, built from a cloud image through the API alone.
type UbuntuTemplate struct {
	pulumi.ResourceState

	// The template's VMID.
	VMID pulumi.IntOutput `pulumi:"vmId"`

	made []pulumi.Resource
}

// afterTemplates adds to a cluster's options what makes the templates among its dependencies. The SDK learns
// of a component's children in the background, so depending on the component alone may miss them.
func afterTemplates(opts ...pulumi.ResourceOption) []pulumi.ResourceOption {
	options, err := pulumi.NewResourceOptions(opts...)
	if err != nil {
		return opts // Registering reports it.
	}
	for _, dependency := range options.DependsOn {
		if template, is := dependency.(*UbuntuTemplate); is {
			opts = append(slices.Clip(opts), pulumi.DependsOn(template.made))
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

// NewUbuntuTemplate registers a template. name is its name in Proxmox too.
func NewUbuntuTemplate(ctx *pulumi.Context, name string, args UbuntuTemplateArgs, opts ...pulumi.ResourceOption) (*UbuntuTemplate, error) {
	run, err := newRun(ctx, spec.Stack{Proxmox: args.Proxmox, Networks: args.Networks, Templates: map[string]spec.Template{name: args.Template}})
	if err != nil {
		return nil, err
	}
	planned := run.planTemplate(name)
	if err := run.err(); err != nil {
		return nil, err
	}
	return planned.register(opts...)
}

type templatePlan struct {
	*run
	name string
	// build is nil for a template that exists already.
	build *template.Plan
}

func (r *run) planTemplate(name string) *templatePlan {
	planned := &templatePlan{run: r, name: name}
	past := r.state.Of(facts.TemplateToken, name)
	if t := r.stack.Templates[name]; t.Built() {
		site, err := r.proxmox()
		if err == nil {
			planned.build, err = template.NewPlan(r.ctx.Context(), site, past, r.stack, name, &r.problems)
		}
		r.note(err)
	} else if t.OnlyImage() {
		r.problems.Add("templates."+name+".vmId", "is required; give a free VMID, or existingVmId for a template that exists")
	} else {
		template.RefuseAsExisting(past, name, t.ExistingVMID, &r.problems)
	}
	r.note(past.Err())
	return planned
}

func (p *templatePlan) register(opts ...pulumi.ResourceOption) (*UbuntuTemplate, error) {
	component := &UbuntuTemplate{}
	scope, err := step.NewScope(p.ctx, facts.TemplateToken, p.name, component, opts...)
	if err != nil {
		return nil, err
	}
	if p.build != nil {
		scope.Say(p.build.Deeds)
		scope.UsePlugin(plugin.Settings{Proxmox: p.stack.Proxmox}, p.pin())
		component.made = p.build.Register(scope)
	}
	// By way of the URN, whatever uses the VMID depends on the build.
	component.VMID = component.URN().ApplyT(func(pulumi.URN) int { return p.stack.Templates[p.name].ID() }).(pulumi.IntOutput)
	scope.Check(p.ctx.RegisterResourceOutputs(component, pulumi.Map{"vmId": component.VMID}))
	return component, scope.Err()
}
