package pve

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

var isQ35 = matches(`q35|pc-q35-.+`)

func parsePCI(text string) Params { return parseProperties(text, "host") }

// pciKeys are a VM's hostpci options, by index.
func pciKeys(config Params) (keys []string) {
	for i := range deviceLimits["hostpci"] {
		if key := fmt.Sprint("hostpci", i); config.has(key) {
			keys = append(keys, key)
		}
	}
	return keys
}

// choosePCI returns the addresses of the host's devices that a starting VM takes.
func (s *Simulator) choosePCI(v *vm) (taken []string, err error) {
	for _, key := range pciKeys(v.config) {
		alternatives, err := s.pciAlternatives(v, parsePCI(v.config[key]))
		if err != nil {
			return nil, err
		}
		free := slices.IndexFunc(alternatives, func(device []string) bool {
			return s.checkPCIFree(v, device, taken) == nil
		})
		if free < 0 && len(alternatives) == 1 {
			return nil, s.checkPCIFree(v, alternatives[0], taken)
		} else if free < 0 {
			return nil, fail("could not find a free device for '%s'", key)
		}
		taken = append(taken, alternatives[free]...)
	}
	return taken, nil
}

func (s *Simulator) pciAlternatives(v *vm, pci Params) ([][]string, error) {
	if pci.has("mdev") || pci.flag("legacy-igd") {
		return nil, notSimulated("a mediated or legacy IGD device")
	}
	alternatives := s.mappings[pci["mapping"]].devicesOn(v.host)
	if pci.has("host") {
		alternatives = [][]string{splitList(pci["host"])}
	}
	return alternatives, cmp.Or(
		failIf(pci.has("host") && pci.has("mapping"), "Cannot set both 'host' and 'mapping'."),
		failIf(!pci.has("host") && !pci.has("mapping"), "Either 'host' or 'mapping' must be set."),
		failIf(len(alternatives) == 0, "PCI device mapping not found for '%s'", pci["mapping"]),
		failIf(pci.flag("pcie") && !isQ35(parseProperties(v.config["machine"], "type")["type"]),
			"q35 machine model is not enabled"),
	)
}

func (s *Simulator) checkPCIFree(v *vm, device, taken []string) error {
	for _, address := range device {
		// An address without a function stands for all of them.
		overlaps := func(other string) bool {
			return strings.HasPrefix(other, address) || strings.HasPrefix(address, other)
		}
		name := address
		if !strings.Contains(name, ".") {
			name += ".0"
		}
		if slices.ContainsFunc(taken, overlaps) {
			return fail("device '%s' assigned more than once", name)
		}
		for _, other := range s.sortedVMs() {
			// A VM that holds devices but has no start time is starting right now.
			if other.host == v.host && slices.ContainsFunc(other.pci, overlaps) &&
				(other.started.IsZero() || s.running(other)) {
				return fail("PCI device '%s' already in use by VMID '%d'", name, other.id)
			}
		}
	}
	return nil
}

// needPCI checks the privilege to pass a device through, or to clone a VM that does.
func (c *call) needPCI(key, value string) error {
	pci := parsePCI(value)
	if c.user == root {
		return nil
	}
	return cmp.Or(
		failIf(pci.has("host"), "only root can set '%s' config for non-mapped devices", key),
		failIf(!pci.has("mapping"), "either 'host' or 'mapping' must be set."),
		c.need(mappingsPath+"/"+pci["mapping"], "Mapping.Use"))
}

func (c *call) checkPCIMigratable(v *vm, target *host) error {
	var local, missing, mapped []string
	for _, key := range pciKeys(v.config) {
		name, ok := parsePCI(v.config[key])["mapping"]
		switch m := c.mappings[name]; {
		case !ok:
			local = append(local, key)
		case len(m.devicesOn(target)) == 0:
			missing = append(missing, key)
		case c.running(v) && m.options.flag("live-migration-capable"):
			return notSimulated("migrating a running VM's PCI device")
		default:
			mapped = append(mapped, key+":"+name)
		}
	}
	return cmp.Or(
		failIf(local != nil && (c.running(v) || !c.params.flag("force")),
			"can't migrate VM which uses local devices: %s", strings.Join(local, ", ")),
		failIf(missing != nil, "can't migrate to '%s': missing mapped devices %s", target.Name,
			strings.Join(missing, ", ")),
		failIf(mapped != nil && c.running(v), "can't live migrate running VM which uses following mapped devices: %s",
			strings.Join(mapped, ", ")))
}
