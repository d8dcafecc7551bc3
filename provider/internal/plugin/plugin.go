// Package plugin is the Pulumi provider that runs the components' resources.
package plugin

import (
	"context"
	"encoding/json"
	"os"
	"slices"

	p "github.com/pulumi/pulumi-go-provider"
	"github.com/pulumi/pulumi-go-provider/middleware/cancel"
	wrap "github.com/pulumi/pulumi-go-provider/middleware/context"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/cluster"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/guest"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/platform"
	_ "github.com/proxk3s/pulumi-proxk3s/provider/internal/platform/all" // Registers the platforms.
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/platform/proxmox"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/platform/proxmox/pve"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/platform/proxmox/template"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/resource"
)

// resourceTypes lists every type that the plugin serves.
func resourceTypes() []resource.AnyType {
	all := slices.Concat(cluster.Resources, guest.Resources, template.Resources)
	for _, each := range platform.All() {
		all = append(all, each.Resources()...)
	}
	return all
}

// Provider serves every resource type.
func Provider() p.Provider {
	var client *pve.Client
	provider := resource.Provider(resourceTypes(), func(ctx context.Context, text []byte) error {
		var settings proxmox.PluginSettings
		if err := json.Unmarshal(text, &settings); err != nil {
			return err
		}
		client = pve.NewClient(proxmox.WithEnvironment(settings.Proxmox, os.Getenv))
		if settings.Relay == nil {
			return nil
		}
		return settings.Relay.Serve(context.WithoutCancel(ctx), client)
	})
	return cancel.Wrap(wrap.Wrap(provider, func(ctx context.Context) context.Context {
		return pve.WithClient(ctx, client)
	}))
}
