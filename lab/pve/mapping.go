package pve

import (
	"crypto/sha1"
	"fmt"
	"maps"
	"slices"
	"strings"
)

const (
	mappingsPath = "/mapping/pci"
	pciAddress   = `[a-f0-9]{4,}:[a-f0-9]{2}:[a-f0-9]{2}(\.[a-f0-9])?`
	pciID        = `[0-9A-Fa-f]{4}:[0-9A-Fa-f]{4}`
)

var mappingParams = properties{
	"id": {Format: format{name: "pve-configid"}}, "map": {},
	"description": {Optional: 1}, "mdev": boolean, "live-migration-capable": boolean,
}

var mappingEntry = properties{
	"node":         {Format: format{name: "pve-node"}},
	"path":         {Pattern: pciAddress + `(;` + pciAddress + `)*`},
	"id":           {Pattern: pciID},
	"subsystem-id": {Optional: 1, Pattern: pciID},
	"iommugroup":   {Optional: 1, Type: "integer"},
	"description":  {Optional: 1},
}

// mapping names equivalent PCI devices across the hosts. The hosts have whatever devices it lists.
type mapping struct {
	options Params
	entries []string
}

// devicesOn returns the alternatives that a host has, each a list of addresses.
func (m mapping) devicesOn(h *host) (devices [][]string) {
	for _, text := range m.entries {
		if entry := parseProperties(text, ""); entry["node"] == h.Name {
			devices = append(devices, splitList(entry["path"]))
		}
	}
	return devices
}

func mayModifyMappings(c *call) error { return c.need(mappingsPath, "Mapping.Modify") }

func (c *call) seesMapping(id string) bool {
	return c.may(mappingsPath+"/"+id, "Mapping.Use", "Mapping.Modify", "Mapping.Audit")
}

func (c *call) maySeeMapping() error {
	if !c.seesMapping(c.params["id"]) {
		return errForbidden
	}
	return nil
}

func (c *call) createMapping() (any, error) {
	id := c.params["id"]
	if err := badParams(mappingParams.problems(c.params)); err != nil {
		return nil, err
	}
	m := mapping{c.params.without("id", "map"), strings.Split(c.params["map"], listSeparator("map"))}
	for i, entry := range m.entries {
		if err := mappingEntry.checkString(entry); err != nil {
			return nil, badParam(fmt.Sprintf("map[%d]", i), "invalid format - %v", err)
		}
	}
	if _, exists := c.mappings[id]; exists {
		return nil, fail("create hardware mapping failed: pci ID '%s' already defined", id)
	}
	c.mappings[id] = m
	return nil, nil
}

func (c *call) deleteMapping() (any, error) {
	delete(c.mappings, c.params["id"])
	return nil, nil
}

func (s *Simulator) describeMapping(m mapping) object {
	o := object{"type": "pci", "map": m.entries, "digest": fmt.Sprintf("%x", sha1.Sum(fmt.Append(nil, s.mappings)))}
	for key, value := range m.options {
		o[key] = value
		if key != "description" {
			o[key] = bit(m.options.flag(key))
		}
	}
	return o
}

func (c *call) readMapping() (any, error) {
	m, ok := c.mappings[c.params["id"]]
	return c.describeMapping(m), failIf(!ok, "mapping '%s' not found", c.params["id"])
}

func (c *call) listMappings() (any, error) {
	name, checking := c.params["check-node"]
	if checking {
		if err := c.proxyTo(name); err != nil {
			return nil, err
		}
	}
	list := []object{}
	for _, id := range slices.Sorted(maps.Keys(c.mappings)) {
		if !c.seesMapping(id) {
			continue
		}
		o := c.describeMapping(c.mappings[id])
		o["id"] = id
		if checking {
			o["checks"] = []object{}
			if len(c.mappings[id].devicesOn(c.host)) == 0 {
				o["checks"] = []object{{"severity": "warning", "message": "No mapping for node " + name + "."}}
			}
		}
		list = append(list, o)
	}
	return list, nil
}
