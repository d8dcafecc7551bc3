// Package provider holds the Pulumi components of proxk3s.
//
// Each goes the same way: its arguments get their defaults and are checked, a plan compares them with
// the stack's state and with the real machines, and only a plan without problems registers resources.
package provider

import (
	"maps"
	"slices"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/facts"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/step"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

// Version is the release of proxk3s. The SDKs, and programs that import this package, ask for the plugin
// of exactly this version, so it is raised before a release is tagged.
const Version = "0.1.0"

// Deploy registers all that a stack describes, and exports its outputs. It registers nothing unless
// all of it is free of problems.
func Deploy(ctx *pulumi.Context, stack spec.Stack) error {
	run, err := newRun(ctx, stack)
	if err != nil {
		return err
	}
	var templates []*templatePlan
	for _, name := range slices.Sorted(maps.Keys(run.stack.Templates)) {
		if !run.stack.Templates[name].OnlyImage() {
			templates = append(templates, run.planTemplate(name))
		}
	}
	var cluster *clusterPlan
	if run.stack.Cluster != nil {
		cluster = run.planCluster(run.state.Of(facts.ClusterToken, facts.ClusterName))
	} else {
		facts.RefuseWithoutCluster(run.state, &run.problems)
	}
	machines := run.planMachines(facts.RecallGroup(run.state, run.stack))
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
	outputs, after := pulumi.Map{"templateVmIds": ids}, afterTemplates(pulumi.DependsOn(built))
	var all roster
	if cluster != nil {
		component := &K3sCluster{}
		scope, err := step.NewScope(ctx, facts.ClusterToken, facts.ClusterName, component, after...)
		if err == nil {
			all, err = cluster.register(scope, component)
		}
		if err != nil {
			return err
		}
		maps.Copy(outputs, component.outputs())
	}
	if err := machines.sayRemovals(); err != nil {
		return err
	}
	if len(machines.nodes) > 0 {
		plain, err := machines.registerGroup(all.key, after)
		if err != nil {
			return err
		}
		all = all.with(plain)
		maps.Copy(outputs, pulumi.Map{"machines": plain.describe(), "sshPrivateKey": all.privateKey(), "knownHosts": all.knownHosts(), "ansibleInventory": all.ansibleInventory()})
	}
	for name, output := range outputs {
		ctx.Export(name, output)
	}
	return nil
}
