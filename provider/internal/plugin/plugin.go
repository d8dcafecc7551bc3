// Package plugin is the provider that runs the components' steps.
package plugin

import (
	"context"
	"encoding/json"
	"os"
	"slices"

	p "github.com/pulumi/pulumi-go-provider"
	"github.com/pulumi/pulumi-go-provider/middleware/cancel"
	wrap "github.com/pulumi/pulumi-go-provider/middleware/context"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/existing"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/guest"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/k3s"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/libvirt"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/machine"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/pve"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/resolve"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/step"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/template"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/vm"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

// Settings configure the provider. They are the only place where steps find Proxmox's credentials,
// so that changing those changes no step.
type Settings struct {
	// Proxmox is as declared. What the environment adds to it is never stored.
	Proxmox spec.Proxmox `json:"proxmox"`
	Relay   *pve.Relay   `json:"relay,omitempty"`
}

var kinds = slices.Concat(template.Steps, vm.Steps, libvirt.Steps, existing.Steps, guest.Steps, machine.Steps, k3s.Steps)

// Provider serves every kind of step.
func Provider() p.Provider {
	var client *pve.Client
	provider := step.Provider(kinds, func(ctx context.Context, text []byte) error {
		var settings Settings
		if err := json.Unmarshal(text, &settings); err != nil {
			return err
		}
		client = pve.NewClient(resolve.WithEnvironment(settings.Proxmox, os.Getenv))
		if settings.Relay == nil {
			return nil
		}
		return settings.Relay.Serve(context.WithoutCancel(ctx), client)
	})
	return cancel.Wrap(wrap.Wrap(provider, func(ctx context.Context) context.Context { return pve.WithClient(ctx, client) }))
}
