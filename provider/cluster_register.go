package provider

import (
	"slices"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/addon"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/cluster"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/resource"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

func (p *clusterPlan) register(scope *resource.Scope, component *K3sCluster) (nodeSet, error) {
	scope.Info(slices.Concat(p.reset.Describe(), p.plan.Describe(), p.plan.AddonChanges))
	scope.Warn(p.plan.Warnings())

	credentials := p.credentials(scope.Password)
	registrars := p.registrars(scope, p.found.Machines, credentials.PrivateKey)
	if err := scope.Err(); err != nil {
		return nodeSet{}, err // Nothing may be made with a credential that failed to come about.
	}
	graph := cluster.Graph{
		Scope: scope, Cluster: p.stack.Cluster, Credentials: credentials, Plan: p.plan.Plan, Record: p.found.Record,
		Known:      p.found.Known(),
		Registrars: registrars, Uploads: p.found.Uploads, Addons: p.found.AddonSet,
		KubeVIP: addon.VIP(p.stack, p.found.Pins), Reset: p.reset,
		Keep: p.found.Keep,
	}
	result := graph.Register()
	all := nodeSet{key: credentials.PrivateKey, nodes: p.plan.Nodes, booted: result.Booted}

	component.Kubeconfig, component.APIEndpoint = secret(text(result.Kubeconfig)),
		pulumi.String(result.Endpoint).ToStringOutput()
	component.ServerToken = secret(knownUnless(credentials.ServerToken, spec.Unknown))
	component.describeNodes(all)
	component.describeAddons(p.stack.Cluster, p.found.AddonSet)
	scope.Check(p.ctx.RegisterResourceOutputs(component, component.outputs()))
	return all, scope.Err()
}
