// A machine, and a playbook that runs once it is ready, and again whenever either changes. Set the token first:
//
//	pulumi config set --secret apiToken
package main

import (
	"crypto/sha256"
	"fmt"
	"os"

	"github.com/pulumi/pulumi-command/sdk/go/command/local"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi/config"

	"github.com/proxk3s/pulumi-proxk3s/provider"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

// play writes the inventory, its key and its known hosts to a temporary folder, and runs the playbook.
const play = `set -e
folder=$(mktemp -d)
trap 'rm -r "$folder"' EXIT
(umask 077 && cat >"$folder/ssh_key")
printf %s "$KNOWN_HOSTS" >"$folder/known_hosts"
printf %s "$INVENTORY" >"$folder/hosts.yaml"
ansible-playbook --inventory "$folder/hosts.yaml" playbook.yml`

func main() {
	pulumi.Run(func(ctx *pulumi.Context) error {
		web, err := provider.NewMachine(ctx, "web", provider.MachineArgs{
			Proxmox: spec.Proxmox{
				Endpoints: []string{"https://192.168.1.11:8006"},
				APIToken:  spec.Secret(config.Require(ctx, "apiToken")),
				Hosts:     []string{"pve1"},
				Datastore: "local-lvm",
			},
			Networks: map[string]spec.Network{"lan": {CIDR: "192.168.1.0/24", Gateway: "192.168.1.1"}},
			Templates: map[string]spec.Template{
				"ubuntu": {Release: "24.04", Mirror: "https://cloud-images.ubuntu.com"},
			},
			Machine: spec.Machine{
				VMID: 171, Address: "192.168.1.71", Tags: []string{"front-end"}, Rebuild: config.GetInt(ctx, "rebuild"),
			},
		})
		if err != nil {
			return err
		}
		ctx.Export("address", web.Address)

		playbook, err := os.ReadFile("playbook.yml")
		if err != nil {
			return err
		}
		// A K3sCluster has the same three outputs. A rebuild shows in them as a new host key.
		_, err = local.NewCommand(ctx, "playbook", &local.CommandArgs{
			Create:                 pulumi.String(play),
			Stdin:                  web.SSHPrivateKey,
			Environment:            pulumi.StringMap{"INVENTORY": web.AnsibleInventory, "KNOWN_HOSTS": web.KnownHosts},
			Triggers:               pulumi.Array{pulumi.String(fmt.Sprintf("%x", sha256.Sum256(playbook)))},
			AddPreviousOutputInEnv: pulumi.Bool(false),
		}, pulumi.AdditionalSecretOutputs([]string{"stdin"}))
		return err
	})
}
