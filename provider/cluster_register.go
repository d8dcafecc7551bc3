package provider

import (
	"slices"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/addon"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/k3s"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/step"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

func (p *clusterPlan) register(scope *step.Scope, component *K3sCluster) (roster, error) {
	scope.Say(slices.Concat(p.reset.Describe(), p.plan.Describe(), p.plan.AddonDeeds))
	scope.Warn(p.plan.Warnings())

	credentials := p.credentials(scope.Password)
	makers := p.makers(scope, p.found.Fleet, credentials.PrivateKey)
	if err := scope.Err(); err != nil {
		return roster{}, err // Nothing may be made with a credential that failed to come about.
	}
	graph := k3s.Graph{
		Scope: scope, Cluster: p.stack.Cluster, Credentials: credentials, Plan: p.plan.Plan, Memory: p.found.Memory, Known: p.found.Known(),
		Makers: makers, Uploads: p.found.Uploads, Addons: p.found.AddonSet, KubeVIP: addon.VIP(p.stack, p.found.Pins), Reset: p.reset,
		Keep: p.found.Keep,
	}
	result := graph.Register()
	all := roster{key: credentials.PrivateKey, nodes: p.plan.Nodes, booted: result.Booted}

	component.Kubeconfig, component.APIEndpoint = secret(text(result.Kubeconfig)), pulumi.String(result.Endpoint).ToStringOutput()
	component.ServerToken = secret(knownUnless(credentials.ServerToken, spec.Unknown))
	component.describeNodes(all)
	component.describeAddons(p.stack.Cluster, p.found.AddonSet)
	scope.Check(p.ctx.RegisterResourceOutputs(component, component.outputs()))
	return all, scope.Err()
}
