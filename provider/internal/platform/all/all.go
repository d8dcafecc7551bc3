// Package all registers every platform. A package that reads a stack imports it for that effect.
package all

import (
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/platform"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/platform/existing"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/platform/libvirt"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/platform/proxmox"
)

func init() {
	platform.Register(proxmox.Platform{})
	platform.Register(libvirt.Platform{})
	platform.Register(existing.Platform{})
}
