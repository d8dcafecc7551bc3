package template

import (
	"context"
	"crypto/rand"
	"fmt"
	"maps"
	"time"

	"github.com/pulumi/pulumi-command/sdk/go/command/remote"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumix"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/config"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/guest"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/platform/proxmox"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/platform/proxmox/pve"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/poll"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/resource"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/ssh"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/state"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

type builderSpec struct {
	OwnerRef pve.OwnerRef `json:"ownerRef"`
	// Attempt counts the builds that have begun, so that each gets a new builder.
	Attempt int `json:"attempt"`
}

type builderParams struct {
	Name       string        `json:"name"`
	Want       templateVM    `json:"want"`
	Template   spec.Template `json:"template"`
	Network    spec.Network  `json:"network"`
	ImageCache imageCache    `json:"imageCache"`
}

// builderStatus is how to log in to a builder. Sealing it deletes both keys.
type builderStatus struct {
	Attempt    int         `json:"attempt"`
	HostKey    string      `json:"hostKey"`
	PrivateKey spec.Secret `json:"privateKey"`
}

// builder starts the VM that becomes the template, from the cloud image, and waits until it has booted.
var builder = resource.Type[builderSpec, builderParams, builderStatus]{
	Name:         "TemplateBuilder",
	SecretStatus: true,
	Run: func(
		ctx context.Context, _ *resource.Record[builderSpec, builderStatus], want builderSpec, params builderParams,
	) (builderStatus, error) {
		status := builderStatus{Attempt: want.Attempt, PrivateKey: ssh.DeriveKey(rand.Text())}
		vm, err := params.start(ctx, params.login(status))
		if err == nil {
			status.HostKey, err = awaitBuilder(ctx, vm, params.login(status))
		}
		if err != nil {
			return builderStatus{}, fmt.Errorf("building template %d: %w", want.OwnerRef.VMID, err)
		}
		return status, nil
	},
}

func (p builderParams) login(status builderStatus) ssh.Host {
	return ssh.Host{
		Name: "the builder", Address: p.Template.BuildAddress, Bastion: p.Network.Bastion,
		User: builderUser, HostKey: status.HostKey, PrivateKey: status.PrivateKey,
	}
}

// connection returns the builder's login in the form that a Command takes.
func (p builderParams) connection(status pulumix.Output[builderStatus]) *remote.ConnectionArgs {
	connection := guest.Connection(p.login(builderStatus{}), pulumix.Apply(status, p.login))
	key := pulumix.Apply(status, func(s builderStatus) string { return string(s.PrivateKey) })
	connection.PrivateKey = pulumix.Cast[pulumi.StringOutput](key)
	return connection
}

func (p builderParams) start(ctx context.Context, login ssh.Host) (pve.VM, error) {
	client := pve.From(ctx)
	// The old template stays until the new image is here.
	image, err := p.ImageCache.download(ctx, client, config.SourceImage(p.Template))
	if err != nil {
		return pve.VM{}, err
	}
	if err := client.FreeVMID(ctx, p.Want.OwnerRef); err != nil {
		return pve.VM{}, err
	}
	resource.Progress(ctx, "importing the image")
	vm, err := client.Create(ctx, p.Want.Host, p.Want.OwnerRef.VMID, p.vmConfig(image, login))
	if err != nil {
		return vm, err
	}
	if err := vm.Grow(ctx, "scsi0", int(p.Template.Disk)); err != nil {
		return vm, err
	}
	return vm, vm.Start(ctx)
}

// awaitBuilder waits until cloud-init has finished, and gives the builder's host key.
func awaitBuilder(ctx context.Context, vm pve.VM, login ssh.Host) (hostKey string, err error) {
	login.HostKey, err = scanBuilder(ctx, vm, login)
	if err != nil {
		return "", err
	}
	session := login.Session()
	defer session.Close()
	return login.HostKey, guest.AwaitBoot(ctx, session, time.Duration(config.DefaultTimeout), nil)
}

func (p builderParams) vmConfig(image string, host ssh.Host) pve.Params {
	t := p.Template
	hardware := state.Hardware{Cores: 2, CPUType: "host", Memory: 2048}
	hardware.AddNICs([]config.Link{{NIC: spec.NIC{Address: t.BuildAddress}, On: p.Network}})
	hardware.SearchDomain = nil // Clones would inherit it.
	config := proxmox.Changes(pve.Config{}, state.Hardware{}, hardware)
	maps.Copy(config, proxmox.FromImage(image, t.Datastore, host))
	config["name"], config["description"] = p.Name, proxmox.BuilderNotes+"\n\n"+p.Want.OwnerRef.Notes()
	return config
}

const bootTimeout = 10 * time.Minute

// scanBuilder trusts the first host key that it sees, since the image has no guest agent yet that could report the key.
func scanBuilder(ctx context.Context, builder pve.VM, host ssh.Host) (key string, err error) {
	err = guest.RestartIfSilent(ctx, host, bootTimeout, builder.Restart)
	if err == nil {
		err = poll.Until(ctx, bootTimeout/2, func(ctx context.Context) (err error) {
			key, err = host.ScanKey(ctx)
			return err
		})
	}
	if err != nil {
		err = fmt.Errorf("waiting for the builder to boot: %w; "+
			"check its console in Proxmox, and that buildAddress is free and can be reached from here", err)
	}
	return key, err
}
