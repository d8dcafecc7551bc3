package pve

import (
	"cmp"
	"encoding/base64"
	"errors"
	"io/fs"
	"strings"
)

// askAgent sends a request to the guest agent of the call's VM.
func (c *call) askAgent(ask func(vmid int) error) error {
	v, err := c.loadChecked(func(v *vm) error {
		return cmp.Or(
			failIf(!v.config.has("agent"), "No QEMU guest agent configured"),
			failIf(!c.running(v), "VM %d is not running", v.id),
			failIf(!v.hasAgent() || !v.hasGuest(), "%v", ErrNoAgent))
	})
	if err != nil {
		return err
	}
	c.unlocked(func() { err = ask(v.id) })
	switch {
	case err == nil:
		return nil
	case errors.Is(err, ErrNoAgent):
		return ErrNoAgent
	case errors.Is(err, fs.ErrNotExist):
		return fail("Agent error: failed to open file '%s' (mode: 'r'): No such file or directory", c.params["file"])
	}
	return fail("Agent error: %v", err)
}

func (c *call) agentPing() (any, error) {
	_, err := c.agentInterfaces()
	return object{"result": object{}}, err
}

func (c *call) agentInterfaces() (any, error) {
	var interfaces []Interface
	err := c.askAgent(func(vmid int) (err error) {
		interfaces, err = c.cfg.Hypervisor.AgentInterfaces(vmid)
		return err
	})
	result := []object{}
	for _, i := range interfaces {
		var addresses []object
		for _, a := range i.Addresses {
			kind := "ipv6"
			if a.Addr().Is4() {
				kind = "ipv4"
			}
			addresses = append(addresses, object{
				"ip-address": a.Addr().String(), "ip-address-type": kind, "prefix": a.Bits(),
			})
		}
		o := object{"name": i.Name, "hardware-address": strings.ToLower(i.MAC)}
		if addresses != nil {
			o["ip-addresses"] = addresses
		}
		result = append(result, o)
	}
	return object{"result": result}, err
}

func (c *call) agentReadFile() (any, error) {
	var data []byte
	err := c.askAgent(func(vmid int) (err error) {
		data, err = c.cfg.Hypervisor.AgentReadFile(vmid, c.params["file"])
		return err
	})
	reply := object{}
	data = data[min(max(c.params.number("offset", 0), 0), len(data)):]
	if count := max(c.params.number("count", 16*mib), 0); count < len(data) {
		data, reply["truncated"] = data[:count], 1
	}
	// Proxmox's Perl code treats each byte as a character, so UTF-8 arrives garbled.
	var content strings.Builder
	for _, b := range data {
		content.WriteRune(rune(b))
	}
	reply["content"], reply["bytes-read"] = content.String(), len(data)
	if c.params["decode"] == "0" {
		reply["content"] = base64.StdEncoding.EncodeToString(data)
	}
	return reply, err
}
