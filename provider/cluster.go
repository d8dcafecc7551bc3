package provider

import (
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumix"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/k3s"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/plan"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/plugin"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/pve"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/shell"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/step"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/vm"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

const clusterToken = "proxk3s:index:K3sCluster"

// K3sCluster is a K3s cluster on VMs that are cloned from templates.
type K3sCluster struct {
	pulumi.ResourceState

	// An administrator's kubeconfig, with its context named after the cluster. Secret.
	Kubeconfig pulumi.StringOutput `pulumi:"kubeconfig"`
	// The token that servers join with, and that a restore needs. Secret.
	ServerToken pulumi.StringOutput `pulumi:"serverToken"`
	// The key that logs in to every node. Secret.
	SSHPrivateKey pulumi.StringOutput `pulumi:"sshPrivateKey"`
	// The URL of the Kubernetes API.
	APIEndpoint pulumi.StringOutput `pulumi:"apiEndpoint"`
	// Each node's address, by name.
	NodeIPs pulumi.StringMapOutput `pulumi:"nodeIps"`
	// Each node, by name.
	Nodes pulumix.Output[map[string]Node] `pulumi:"nodes"`
	// The nodes' pinned host keys, as a known_hosts file.
	KnownHosts pulumi.StringOutput `pulumi:"knownHosts"`
	// The nodes as an Ansible inventory, in YAML.
	AnsibleInventory pulumi.StringOutput `pulumi:"ansibleInventory"`
}

// K3sClusterArgs are the sections of a stack file that a cluster needs.
type K3sClusterArgs struct {
	// How to reach Proxmox VE, and where VMs go.
	Proxmox spec.Proxmox `json:"proxmox"`
	// The networks that guests join, by name.
	Networks map[string]spec.Network `json:"networks"`
	// The templates to clone, by name. The cluster builds none: give each an existingVmId, such as the vmId
	// of an UbuntuTemplate.
	Templates map[string]spec.Template `json:"templates"`
	// The cluster.
	Cluster spec.Cluster `json:"cluster"`
}

// NewK3sCluster registers a cluster. It plans from what Proxmox has, so it first waits for all that the
// cluster depends on.
func NewK3sCluster(ctx *pulumi.Context, name string, args K3sClusterArgs, opts ...pulumi.ResourceOption) (*K3sCluster, error) {
	component := &K3sCluster{}
	scope, err := step.NewScope(ctx, clusterToken, name, component, afterTemplates(opts...)...)
	if err != nil {
		return nil, err
	}
	if err := scope.AwaitPrerequisites(); err != nil {
		return nil, err
	}
	run, err := newRun(ctx, spec.Stack{Proxmox: args.Proxmox, Networks: args.Networks, Templates: args.Templates, Cluster: &args.Cluster})
	if err != nil {
		return nil, err
	}
	run.early = ctx.DryRun() && scope.HasPrerequisites
	planned := run.planCluster(name)
	if err := run.err(); err != nil {
		return nil, err
	}
	return component, planned.register(scope, component)
}

func (p *clusterPlan) register(scope *step.Scope, component *K3sCluster) error {
	scope.Say(p.plan.Describe())
	scope.Warn(p.plan.Warnings())

	credentials := registerCredentials(scope, p.stack.Cluster)
	machines := vm.NewFactory(scope, scope.Owner(), p.useProxmox(scope, credentials))
	if err := scope.Err(); err != nil {
		return err // Nothing may be made with a credential that failed to come about.
	}
	graph := k3s.Graph{
		Scope: scope, Cluster: p.stack.Cluster, Credentials: credentials, Plan: p.plan, Memory: p.memory, Known: p.known,
		Machine: func(n *plan.Node, host shell.Host, after pulumi.Resource) pulumix.Output[shell.Host] {
			return machines.Machine(n, vm.OrderFor(n, p.stack.Templates[n.Pool.Template]), host, after)
		},
	}
	component.fill(graph.Register(), p.stack.Cluster, p.plan.Nodes, credentials)
	scope.Check(p.ctx.RegisterResourceOutputs(component, component.outputs()))
	return scope.Err()
}

// useProxmox configures our own plugin, and returns the login for the ProxmoxVE provider.
func (p *clusterPlan) useProxmox(scope *step.Scope, credentials k3s.Credentials) spec.Proxmox {
	declared := p.stack.Proxmox
	if declared.CACert != "" {
		relay := pve.NewRelay(string(credentials.PrivateKey), p.login())
		scope.UsePlugin(plugin.Settings{Proxmox: declared, Relay: &relay}, p.pin())
		return relay.Login()
	}
	scope.UsePlugin(plugin.Settings{Proxmox: declared}, p.pin())
	endpoint, err := p.site.Client.Endpoint(p.ctx.Context())
	scope.Check(err)
	declared.Endpoints, declared.Insecure = []string{endpoint}, p.login().Insecure
	return declared
}
