package plugins_test

import (
	"net"
	"net/netip"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/proxk3s/pulumi-proxk3s/lab/pve"
)

const (
	localTemplate  = 9000
	sharedTemplate = 9001
	publicKey      = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA"
)

// proxmox is a simulator with the hosts pve1 and pve2, and two templates on pve1.
type proxmox struct {
	*pve.Simulator
	t        *testing.T
	provider *declaration // logs in as root
	seen     int
}

func newProxmox(t *testing.T) *proxmox {
	sim, err := pve.New(pve.Config{RootPassword: "root-password", Hosts: []pve.Host{
		{Name: "pve1", Address: netip.MustParseAddr("127.0.0.1")},
		{Name: "pve2", Address: netip.MustParseAddr("127.0.0.2")},
	}})
	require.NoError(t, err)
	t.Cleanup(func() { sim.Close() })
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	require.NoError(t, sim.ServeHost("pve1", listener))

	p := &proxmox{Simulator: sim, t: t, provider: &declaration{
		Type: "pulumi:providers:proxmoxve", Name: "proxmox", Properties: object{
			"endpoint": "https://" + listener.Addr().String(), "insecure": true,
			"username": "root@pam", "password": secret("root-password"),
		},
	}}
	for id, storage := range map[string]string{"9000": "local-lvm", "9001": "nfs"} {
		p.byHand("POST", "", pve.Params{"vmid": id, "scsi0": storage + ":3", "ide2": storage + ":cloudinit"})
		p.byHand("POST", "/"+id+"/template", nil)
	}
	return p
}

// byHand makes a request under /nodes/pve1/qemu.
func (p *proxmox) byHand(method, path string, params pve.Params) {
	p.t.Helper()
	_, err := p.Do(method, "/nodes/pve1/qemu"+path, params)
	require.NoError(p.t, err)
}

// requests returns the requests since the last call, in short form. It skips logins and the polling of tasks.
func (p *proxmox) requests() (lines []string) {
	all := p.Requests()
	for _, r := range all[p.seen:] {
		if !strings.Contains(r.Path, "/tasks/") && r.Path != "/access/ticket" {
			lines = append(lines, r.Method+" "+strings.NewReplacer("/nodes/", "", "/qemu/", "/").Replace(r.Path))
		}
	}
	p.seen = len(all)
	return lines
}

// vm returns the VM that virtualMachine declares.
func (p *proxmox) vm() pve.VM {
	p.t.Helper()
	vm, ok := p.VM(151)
	require.True(p.t, ok, "the VM is missing")
	return vm
}

// virtualMachine declares VM 151 on pve1.
func virtualMachine() *declaration {
	return &declaration{Type: "proxmoxve:VM/virtualMachine:VirtualMachine", Name: "vm", Properties: object{
		"name": "node", "nodeName": "pve1", "vmId": 151, "description": "ours\n", "tags": []any{"b", "a"},
		"stopOnDestroy":  true,
		"clone":          object{"vmId": localTemplate, "nodeName": "pve1"},
		"cpu":            object{"cores": 2, "type": "host"},
		"memory":         object{"dedicated": 2048},
		"agent":          object{"timeout": "0s"},
		"cdrom":          object{"enabled": true, "fileId": "none"},
		"disks":          []any{object{"interface": "scsi0", "size": 10}},
		"networkDevices": []any{object{"vlanId": 5}},
		"initialization": object{
			"type":        "nocloud",
			"dns":         object{"servers": []any{"10.0.0.1"}},
			"ipConfigs":   []any{object{"ipv4": object{"address": "10.0.0.5/24", "gateway": "10.0.0.1"}}},
			"userAccount": object{"username": "ubuntu", "keys": []any{publicKey}},
		},
	}}
}
