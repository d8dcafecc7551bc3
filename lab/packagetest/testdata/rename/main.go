// Command rename has a template, a cluster and a machine. Environment variables set their names, parents and aliases.
//
//	NAME     is the prefix of each component's name, and the name of their parent
//	PARENT   is their parent's type, if they have one
//	ALIAS    is "name OLD", "root", "parent TYPE OLD", or "urn" and a URN for each component
//	SDK      makes the plugin construct them, as it does for every other language
//	VERSION  is the cluster's K3s version
package main

import (
	"cmp"
	"encoding/json"
	"os"
	"strings"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi/config"

	"github.com/proxk3s/pulumi-proxk3s/provider"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

var (
	name  = os.Getenv("NAME")
	alias = append(strings.Fields(os.Getenv("ALIAS")), "")
)

func main() { pulumi.Run(program) }

func program(ctx *pulumi.Context) error {
	var opts []pulumi.ResourceOption
	if token := os.Getenv("PARENT"); token != "" {
		parent, former := &pulumi.ResourceState{}, []pulumi.Alias{}
		if alias[0] == "parent" {
			former = append(former, pulumi.Alias{Type: pulumi.String(alias[1]), Name: pulumi.String(alias[2])})
		}
		if err := ctx.RegisterComponentResource(token, name, parent, pulumi.Aliases(former)); err != nil {
			return err
		}
		opts = append(opts, pulumi.Parent(parent))
	}

	proxmox := spec.Proxmox{
		Endpoints: []string{"192.168.1.11"}, Hosts: []string{"pve1"}, Datastore: "local-lvm",
		APIToken: spec.Secret(config.Require(ctx, "apiToken")),
	}
	networks := map[string]spec.Network{"lan": {CIDR: "192.168.1.0/24", Gateway: "192.168.1.1"}}
	templates := map[string]spec.Template{"ubuntu": {ExistingVMID: 9000}}
	template, err := add(ctx, "UbuntuTemplate", "-ubuntu", provider.NewUbuntuTemplate, provider.UbuntuTemplateArgs{
		Proxmox: proxmox, Networks: networks,
		Template: spec.Template{VMID: 9000, BuildAddress: "192.168.1.49", Mirror: "https://cloud-images.ubuntu.com"},
	}, opts)
	if err != nil {
		return err
	}
	opts = append(opts, pulumi.DependsOn([]pulumi.Resource{template}))
	_, err = add(ctx, "K3sCluster", "-k3s", provider.NewK3sCluster, provider.K3sClusterArgs{
		Proxmox: proxmox, Networks: networks, Templates: templates,
		Cluster: spec.Cluster{
			Name: "home", Version: spec.Version(cmp.Or(os.Getenv("VERSION"), "v1.36.4+k3s1")), Protect: true,
			Mirror: "https://github.com/k3s-io/k3s/releases/download",
			Pools: map[string]spec.Pool{
				"server": {Role: spec.RoleServer, Count: 1, FirstAddress: "192.168.1.51", FirstVMID: 151},
			},
		},
	}, opts)
	if err != nil {
		return err
	}
	_, err = add(ctx, "Machine", "-db", provider.NewMachine, provider.MachineArgs{
		Proxmox: proxmox, Networks: networks, Templates: templates, Machine: spec.Machine{
			VMID: 171, Address: "192.168.1.71", Protect: true,
		},
	}, opts)
	return err
}

func add[Args any, Component pulumi.Resource](
	ctx *pulumi.Context,
	kind, suffix string,
	constructor func(*pulumi.Context, string, Args, ...pulumi.ResourceOption) (Component, error),
	args Args, opts []pulumi.ResourceOption,
) (pulumi.Resource, error) {
	var former []pulumi.Alias
	switch alias[0] {
	case "name":
		former = append(former, pulumi.Alias{Name: pulumi.String(alias[1] + suffix)})
	case "root":
		former = append(former, pulumi.Alias{NoParent: pulumi.Bool(true)})
	case "urn":
		for _, urn := range alias[1:] {
			if strings.HasSuffix(urn, suffix) {
				former = append(former, pulumi.Alias{URN: pulumi.URN(urn)})
			}
		}
	}
	opts = append([]pulumi.ResourceOption{pulumi.Aliases(former)}, opts...)
	if os.Getenv("SDK") == "" {
		return constructor(ctx, name+suffix, args, opts...)
	}

	var inputs map[string]any
	text, err := json.Marshal(args)
	if err == nil {
		err = json.Unmarshal(text, &inputs)
	}
	if err != nil {
		return nil, err
	}
	component := &pulumi.ResourceState{}
	opts = append(opts, pulumi.Version(provider.Version))
	return component, ctx.RegisterRemoteComponentResource("proxk3s:index:"+kind, name+suffix,
		pulumi.ToMap(inputs), component, opts...)
}
