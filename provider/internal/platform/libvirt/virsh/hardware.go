package virsh

import (
	"encoding/xml"
	"fmt"
	"slices"
	"strings"

	"libvirt.org/go/libvirtxml"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/state"
)

// emulation is what a host can run.
type emulation struct{ arch, engine string }

const (
	amd64 = "x86_64"
	arm64 = "aarch64"
)

func emulationOf(host libvirtxml.Caps) (emulation, error) {
	var p emulation
	if host.Host.CPU != nil {
		p.arch = host.Host.CPU.Arch
	}
	for _, guest := range host.Guests {
		for _, domain := range guest.Arch.Domains {
			if guest.OSType == "hvm" && guest.Arch.Name == p.arch &&
				(domain.Type == "kvm" || domain.Type == "qemu" && p.engine == "") {
				p.engine = domain.Type
			}
		}
	}
	if p.engine == "" {
		return p, fmt.Errorf("libvirt cannot run %s guests; install QEMU on its host, and use a qemu:// URI", p.arch)
	}
	return p, nil
}

// define describes the domain that a spec asks for.
func define(spec Spec, p emulation, l layout, seedDigest string) (*libvirtxml.Domain, error) {
	marked, err := xml.Marshal(mark{
		Owner: spec.OwnerRef.Owner, Name: spec.OwnerRef.Name, Seed: seedDigest, Replaced: l.replaced,
	})
	if err != nil {
		return nil, err
	}
	domain := &libvirtxml.Domain{
		Type:        p.engine,
		Name:        spec.OwnerRef.Name,
		UUID:        spec.OwnerRef.uuid(),
		Description: "Managed by Pulumi.",
		Metadata: &libvirtxml.DomainMetadata{
			XML: string(marked) + recordElement(` xmlns="`+recordSpace+`"`, spec.Record),
		},
		// libvirt reports memory in KiB, whatever it was given.
		Memory:   &libvirtxml.DomainMemory{Unit: "KiB", Value: uint(spec.Memory) * 1024},
		VCPU:     &libvirtxml.DomainVCPU{Value: uint(spec.Cores)},
		OS:       &libvirtxml.DomainOS{Type: &libvirtxml.DomainOSType{Type: "hvm", Arch: p.arch}},
		Features: &libvirtxml.DomainFeatureList{ACPI: &libvirtxml.DomainFeature{}},
		Devices: &libvirtxml.DomainDeviceList{
			Controllers: []libvirtxml.DomainController{{Type: "usb", Model: "none"}},
			Serials: []libvirtxml.DomainSerial{
				{Source: &libvirtxml.DomainChardevSource{Pty: &libvirtxml.DomainChardevSourcePty{}}},
			},
			Channels: []libvirtxml.DomainChannel{{
				Source: &libvirtxml.DomainChardevSource{UNIX: &libvirtxml.DomainChardevSourceUNIX{}},
				Target: &libvirtxml.DomainChannelTarget{
					VirtIO: &libvirtxml.DomainChannelTargetVirtIO{Name: "org.qemu.guest_agent.0"},
				},
			}},
			RNGs: []libvirtxml.DomainRNG{{
				Model: "virtio",
				Backend: &libvirtxml.DomainRNGBackend{
					Random: &libvirtxml.DomainRNGBackendRandom{Device: "/dev/urandom"},
				},
			}},
		},
	}
	switch p.arch {
	case amd64:
		domain.OS.Type.Machine, domain.Features.APIC = "q35", &libvirtxml.DomainFeatureAPIC{}
		// The boot loaders of some cloud images need a display.
		domain.Devices.Videos = []libvirtxml.DomainVideo{{Model: libvirtxml.DomainVideoModel{Type: "vga"}}}
	case arm64:
		// This machine has no BIOS, and a 32-bit processor unless it is told otherwise.
		domain.OS.Type.Machine, domain.OS.Firmware, domain.CPU = "virt", "efi", &libvirtxml.DomainCPU{Mode: "maximum"}
	}
	if p.engine == "kvm" {
		domain.CPU = &libvirtxml.DomainCPU{Mode: "host-passthrough"}
	}
	if spec.UEFI {
		domain.OS.Firmware = "efi"
	}

	for i, v := range l.disks {
		disk := virtioDisk(i, v, "qcow2")
		disk.Driver.Discard = "unmap"
		domain.Devices.Disks = append(domain.Devices.Disks, disk)
	}
	domain.Devices.Disks[0].Boot = &libvirtxml.DomainDeviceBoot{Order: 1}
	// The seed is a disk and not a CD-ROM, since cloud kernels lack the driver for this machine type's CD-ROM.
	seed := virtioDisk(len(l.disks), l.seed, "raw")
	seed.ReadOnly = &libvirtxml.DomainDiskReadOnly{}
	domain.Devices.Disks = append(domain.Devices.Disks, seed)

	for _, nic := range spec.NICs {
		domain.Devices.Interfaces = append(domain.Devices.Interfaces, virtioNIC(nic))
	}
	return domain, nil
}

// virtioDisk refers to a file and not to a pool's volume, since AppArmor would keep QEMU from opening a volume.
func virtioDisk(index int, v volume, format string) libvirtxml.DomainDisk {
	return libvirtxml.DomainDisk{
		Device: "disk",
		Driver: &libvirtxml.DomainDiskDriver{Name: "qemu", Type: format},
		Source: &libvirtxml.DomainDiskSource{File: &libvirtxml.DomainDiskSourceFile{File: v.path}},
		Target: &libvirtxml.DomainDiskTarget{Dev: diskTarget(index), Bus: "virtio"},
		Serial: v.serial,
	}
}

func diskTarget(index int) string {
	letters := ""
	for n := index; n >= 0; n = n/26 - 1 {
		letters = string(rune('a'+n%26)) + letters
	}
	return "vd" + letters
}

func virtioNIC(nic state.NIC) libvirtxml.DomainInterface {
	device := libvirtxml.DomainInterface{
		MAC:    &libvirtxml.DomainInterfaceMAC{Address: strings.ToLower(nic.MAC)},
		Model:  &libvirtxml.DomainInterfaceModel{Type: "virtio"},
		Source: &libvirtxml.DomainInterfaceSource{},
	}
	if nic.Bridge != "" {
		device.Source.Bridge = &libvirtxml.DomainInterfaceSourceBridge{Bridge: nic.Bridge}
	} else {
		device.Source.Network = &libvirtxml.DomainInterfaceSourceNetwork{Network: nic.Network}
	}
	if nic.VLAN != 0 {
		device.VLan = &libvirtxml.DomainInterfaceVLan{Tags: []libvirtxml.DomainInterfaceVLanTag{{ID: uint(nic.VLAN)}}}
	}
	if nic.MTU != 0 {
		device.MTU = &libvirtxml.DomainInterfaceMTU{Size: uint(nic.MTU)}
	}
	return device
}

// fingerprint sums up the parts of a definition that a spec decides, without what libvirt fills in. A domain is
// restarted when its fingerprint changes.
func fingerprint(domain *libvirtxml.Domain) string {
	uefi := domain.OS.Firmware == "efi" || domain.OS.Loader != nil && domain.OS.Loader.Type == "pflash"
	parts := []any{markOf(domain).Seed, domain.VCPU.Value, domain.Memory.Value, uefi}
	var disks []string
	for _, disk := range domain.Devices.Disks {
		disks = append(disks, sourceOf(disk)+" "+disk.Serial)
	}
	slices.Sort(disks) // libvirt has an order of its own.
	parts = append(parts, disks)
	for _, nic := range domain.Devices.Interfaces {
		parts = append(parts, nic.MAC.Address)
		if nic.Source != nil && nic.Source.Bridge != nil {
			parts = append(parts, "bridge", nic.Source.Bridge.Bridge)
		}
		if nic.Source != nil && nic.Source.Network != nil {
			parts = append(parts, "network", nic.Source.Network.Network)
		}
		if nic.VLan != nil {
			parts = append(parts, "vlan", nic.VLan.Tags)
		}
		if nic.MTU != nil {
			parts = append(parts, "mtu", nic.MTU.Size)
		}
	}
	return fmt.Sprintln(parts...)
}
