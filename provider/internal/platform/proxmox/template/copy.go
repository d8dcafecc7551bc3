package template

import (
	"context"
	"errors"
	"fmt"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/platform/proxmox/pve"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/resource"
)

type copyParams struct {
	Name     string       `json:"name"`
	Original pve.OwnerRef `json:"original"`
}

// copyVM is the TemplateCopy resource, which copies the template to another host.
var copyVM = resource.Type[templateVM, copyParams, resource.None]{
	Name: "TemplateCopy",
	Run: func(
		ctx context.Context, _ *resource.Record[templateVM, resource.None], want templateVM, params copyParams,
	) (resource.None, error) {
		client := pve.From(ctx)
		found, err := client.WaitUnlocked(ctx, want.OwnerRef)
		if err != nil || want.matches(found) {
			return resource.None{}, err
		}
		original, err := client.RequireOwned(ctx, params.Original)
		if err == nil && !want.hasRecipeOf(original) {
			err = errors.New(
				"the original has not been built from this recipe; run `pulumi up` without --target or --exclude")
		}
		if err == nil {
			err = client.FreeVMID(ctx, want.OwnerRef)
		}
		var clone pve.VM
		if err == nil {
			resource.Progress(ctx, "copying to %s", want.Host)
			clone, err = original.VM.CopyTo(ctx, want.Host, want.OwnerRef.VMID, params.Name, want.notes())
		}
		if err == nil {
			err = clone.Convert(ctx)
		}
		if err != nil {
			err = fmt.Errorf("copying template %d to %s: %w", params.Original.VMID, want.Host, err)
		}
		return resource.None{}, err
	},
}
