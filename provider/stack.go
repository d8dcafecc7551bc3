// Package provider holds the Pulumi components of proxk3s.
//
// Each goes the same way: its arguments get their defaults and are checked, a plan compares them with
// the stack's state and with the real machines, and only a plan without problems registers resources.
package provider

import (
	"errors"
	"maps"
	"slices"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/k3s"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/plugin"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/pve"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/step"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

// Version is the release of proxk3s. The SDKs, and programs that import this package, ask for the plugin
// of exactly this version, so it is raised before a release is tagged.
var Version = "0.1.0"

// clusterName names the component. It is not the cluster's own name, or renaming that would replace it.
const clusterName = "cluster"

// DownloadURL is where Pulumi finds the plugin's releases.
const DownloadURL = "github://api.github.com/proxk3s/pulumi-proxk3s"

// Deploy registers all that a stack describes, and exports its outputs. It registers nothing unless
// all of it is free of problems.
func Deploy(ctx *pulumi.Context, stack spec.Stack) error {
	run, err := newRun(ctx, stack)
	if err != nil {
		return err
	}
	var templates []*templatePlan
	for _, name := range slices.Sorted(maps.Keys(run.stack.Templates)) {
		templates = append(templates, run.planTemplate(name))
	}
	var cluster *clusterPlan
	if run.stack.Cluster != nil {
		cluster = run.planCluster(clusterName)
	} else if nodes := len(k3s.Recall(run.state.Of(clusterToken, clusterName)).Nodes); nodes > 0 {
		run.problems.Add("cluster", "is missing, which would erase all %d nodes; put k3s:cluster back, or run `pulumi destroy`", nodes)
	}
	if err := run.err(); err != nil {
		return err
	}

	var built []pulumi.Resource
	ids := pulumi.IntMap{}
	for _, each := range templates {
		template, err := each.register()
		if err != nil {
			return err
		}
		built, ids[each.name] = append(built, template), template.VMID
	}
	ctx.Export("templateVmIds", ids)
	if cluster == nil {
		return nil
	}
	registered := &K3sCluster{}
	scope, err := step.NewScope(ctx, clusterToken, cluster.name, registered, afterTemplates(pulumi.DependsOn(built))...)
	if err != nil {
		return err
	}
	if err := cluster.register(scope, registered); err != nil {
		return err
	}
	for name, output := range registered.outputs() {
		ctx.Export(name, output)
	}
	return nil
}

// run is what the plans of one program share.
type run struct {
	ctx   *pulumi.Context
	stack spec.Stack
	state step.State
	site  pve.Site
	// early says that this previews a component whose prerequisites may have yet to build its templates.
	early bool
	// problems are the user's to mend, and failure is anything else that kept a plan from being made.
	problems spec.Problems
	failure  error
}

func newRun(ctx *pulumi.Context, stack spec.Stack) (r *run, err error) {
	r = &run{ctx: ctx, stack: stack.WithDefaults()}
	if err := r.stack.Problems().Err(); err != nil {
		return nil, err
	}
	if r.state, err = step.ReadState(ctx); err != nil || len(r.stack.Templates) == 0 {
		return r, err
	}
	r.site.Client = pve.NewClient(r.login())
	r.site.Inventory, err = r.site.Client.Inventory(ctx.Context())
	return r, err
}

func (r *run) login() spec.Proxmox { return r.stack.Proxmox.WithEnvironment(r.getenv) }

// pin names the plugin that fits this code.
func (r *run) pin() pulumi.ResourceOption { return plugin.Pin(r.ctx.Context(), Version, DownloadURL) }

// note keeps an error for the end of planning, and says whether there was none.
func (r *run) note(err error) bool {
	if problems, ok := errors.AsType[spec.Problems](err); ok {
		r.problems = append(r.problems, problems...)
	} else {
		r.failure = errors.Join(r.failure, err)
	}
	return err == nil
}

func (r *run) err() error { return errors.Join(r.problems.Err(), r.failure) }
