// Command sdk gives the generated Go SDK secrets, unknown values and outputs, deep in its arguments.
package main

import (
	"os"

	"github.com/pulumi/pulumi-random/sdk/v4/go/random"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi/config"

	"github.com/proxk3s/pulumi-proxk3s/sdk/go/proxk3s"
)

func main() { pulumi.Run(program) }

func program(ctx *pulumi.Context) error {
	ca, err := os.ReadFile(os.Getenv("LAB_CA_CERT"))
	if err != nil {
		return err
	}
	proxmox := proxk3s.ProxmoxArgs{
		Endpoints: pulumi.ToStringArray([]string{"192.168.1.11"}), Hosts: pulumi.ToStringArray([]string{"pve1"}),
		ApiToken: config.RequireSecret(ctx, "apiToken"), CaCert: pulumi.String(ca),
		Datastore: pulumi.String("local-lvm"),
	}
	networks := proxk3s.NetworkMap{
		"lan": proxk3s.NetworkArgs{Cidr: pulumi.String("192.168.1.0/24"), Gateway: pulumi.String("192.168.1.1")},
	}
	template, err := proxk3s.NewUbuntuTemplate(ctx, "ubuntu", &proxk3s.UbuntuTemplateArgs{
		Proxmox: proxmox, Networks: networks,
		Template: proxk3s.TemplateArgs{
			VmId: pulumi.Int(9000), BuildAddress: pulumi.String("192.168.1.49"),
			Mirror: pulumi.String("https://cloud-images.ubuntu.com"),
		},
	})
	if err != nil {
		return err
	}
	token, err := random.NewRandomPassword(ctx, "token", &random.RandomPasswordArgs{
		Length: pulumi.Int(32), Special: pulumi.Bool(false), Upper: pulumi.Bool(false),
	})
	if err != nil {
		return err
	}
	pool, err := servers(ctx)
	if err != nil {
		return err
	}
	cluster, err := proxk3s.NewK3sCluster(ctx, "home", &proxk3s.K3sClusterArgs{
		Proxmox: proxmox, Networks: networks,
		Templates: proxk3s.TemplateMap{"ubuntu": proxk3s.TemplateArgs{ExistingVmId: template.VmId}},
		Cluster: proxk3s.ClusterArgs{
			Name: pulumi.String("home"), Version: pulumi.String("v1.36.4+k3s1"),
			Mirror:      pulumi.String("https://github.com/k3s-io/k3s/releases/download"),
			ServerToken: token.Result,
			Ssh:         proxk3s.SSHArgs{ConsolePassword: pulumi.String("console-value")},
			Registries: proxk3s.RegistryMap{"images.lab.test": proxk3s.RegistryArgs{
				Username: pulumi.ToSecret("registry-user").(pulumi.StringOutput),
				Password: pulumi.String("registry-password"),
			}},
			Pools: proxk3s.PoolMap{"server": pool},
		},
	})
	if err != nil {
		return err
	}
	ctx.Export("kubeconfig", cluster.Kubeconfig)
	ctx.Export("nodes", cluster.Nodes)
	ctx.Export("given", token.Result)
	ctx.Export("used", cluster.ServerToken)
	return nil
}

func servers(ctx *pulumi.Context) (proxk3s.PoolArgs, error) {
	pool := proxk3s.PoolArgs{
		Role: proxk3s.RoleServer, Count: pulumi.Int(1), Memory: pulumi.String("4 GiB"),
		FirstAddress: pulumi.String("192.168.1.51"), FirstVmId: pulumi.Int(151),
	}
	if os.Getenv("CASE") == "" {
		return pool, nil
	}
	late, err := random.NewRandomId(ctx, "late", &random.RandomIdArgs{ByteLength: pulumi.Int(4)})
	if err != nil {
		return pool, err
	}
	switch os.Getenv("CASE") {
	case "unknown-count":
		pool.Count = late.Hex.ApplyT(func(string) int { return 1 }).(pulumi.IntOutput)
	case "unknown-label":
		pool.Labels = pulumi.StringMap{"zone": late.Hex}
	case "secret-label":
		pool.Labels = pulumi.StringMap{"zone": pulumi.ToSecret("hidden value").(pulumi.StringOutput)}
	}
	return pool, nil
}
