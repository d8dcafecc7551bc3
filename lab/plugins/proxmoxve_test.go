package plugins_test

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/proxk3s/pulumi-proxk3s/lab/pve"
)

var readRequests = []string{
	"GET /cluster/resources", "GET pve1/151/config", "GET pve1/151/status/current",
	"GET pve1/storage/local-lvm/content/local-lvm:vm-151-disk-0",
}

func TestVMLifecycle(t *testing.T) {
	t.Parallel()
	p, vm := newProxmox(t), virtualMachine()
	before := p.Snapshot()
	s := newStack(t, p.provider, vm)

	s.run("up")
	assert.Equal(t, slices.Concat([]string{
		"POST pve1/9000/clone", "GET pve1/151/status/current", "GET pve1/151/config",
		"PUT pve1/151/config", "PUT pve1/151/config", "GET pve1/151/config", "PUT pve1/151/resize",
		"POST pve1/151/status/start", "GET pve1/151/status/current",
	}, readRequests), p.requests())
	config := p.vm().Config
	assert.Subset(t, config, map[string]string{
		"cores": "2", "memory": "2048", "cpuunits": "1024", "ostype": "other", "serial0": "socket", "tags": "a;b",
		"ciuser": "ubuntu", "nameserver": "10.0.0.1",
	})
	assert.Contains(t, config["scsi0"], "size=10G")
	nic := s.state()["vm"].Outputs["networkDevices"].([]any)[0].(object)
	assert.Contains(t, config["net0"], "virtio="+nic["macAddress"].(string))

	assert.Equal(t, []string{"update vm"}, s.plan(), "the disk's speed always differs")
	vm.IgnoreChanges = []string{"disks[*].speed"}
	assert.Equal(t, []string{"update vm"}, s.plan(), "wildcards do not reach the provider's diff")
	vm.IgnoreChanges = []string{"disks[0].speed"}
	assert.Empty(t, s.plan())

	p.byHand("PUT", "/151/config", pve.Params{"memory": "4096"})
	s.run("up", "--refresh", "--skip-preview")
	assert.Equal(t, slices.Concat(readRequests, []string{
		"GET pve1/151/config", "PUT pve1/151/config", "GET pve1/151/status/current", "POST pve1/151/status/reboot",
	}, readRequests), p.requests())
	assert.Equal(t, "2048", p.vm().Config["memory"])

	vm.Properties["clone"].(object)["retries"] = 2
	assert.Equal(t, []string{"delete-replaced vm", "create-replacement vm"}, s.plan())

	s.destroy()
	assert.Equal(t, []string{
		"GET pve1/151/status/current", "POST pve1/151/status/stop", "GET pve1/151/status/current",
		"DELETE pve1/151", "GET pve1/151/status/current",
	}, p.requests())
	assert.Equal(t, before, p.Snapshot())
}

func TestVMOnAnotherHost(t *testing.T) {
	t.Parallel()
	p, vm := newProxmox(t), virtualMachine()
	maps.Copy(vm.Properties, object{"nodeName": "pve2", "started": false, "cdrom": nil})
	s := newStack(t, p.provider, vm)

	s.up()
	assert.Equal(t, []string{
		"GET pve1/9000/config", "GET pve1/storage/local-lvm/status", "POST pve1/9000/clone",
		"GET pve1/151/status/current", "POST pve1/151/migrate", "GET pve2/151/status/current",
	}, p.requests()[:6])
	assert.Equal(t, "cdrom,media=cdrom", p.vm().Config["ide3"], "an omitted CD-ROM is the host's drive")

	vm.Properties["clone"].(object)["vmId"] = sharedTemplate
	s.up()
	requests := p.requests()
	assert.Subset(t, requests, []string{"DELETE pve2/151", "POST pve1/9001/clone", "POST pve2/151/move_disk"})
	assert.NotContains(t, requests, "POST pve1/151/migrate")
}

func TestVMThatOnlyATriggerTouches(t *testing.T) {
	t.Parallel()
	p, vm := newProxmox(t), virtualMachine()
	vm.Trigger, vm.DeleteFirst = "1", true
	s := newStack(t, p.provider, vm)
	s.up()

	vm.IgnoreChanges = []string{"*"}
	out := s.fail("preview")
	assert.Contains(t, out, "cpu.affinity")
	assert.Contains(t, out, "memory.hugepages")

	vm.IgnoreChanges = strings.Fields(`agent clone description disks initialization name networkDevices nodeName started
		tags vga cpu.cores memory.dedicated`)
	p.byHand("PUT", "/151/config", pve.Params{
		"cores": "4", "scsi1": "local-lvm:1", "net1": "virtio,bridge=vmbr1", "name": "other",
		"ciuser": "other", "vga": "qxl",
	})
	p.byHand("POST", "/151/status/stop", nil)
	p.byHand("POST", "/151/migrate", pve.Params{"target": "pve2"})
	s.refresh()
	vm.Properties["memory"] = object{"dedicated": 8192}
	assert.Equal(t, []string{"update vm"}, s.plan(), "a new NIC changes what the agent is expected to report")
	vm.IgnoreChanges = append(vm.IgnoreChanges, "ipv4Addresses", "ipv6Addresses", "networkInterfaceNames")
	assert.Empty(t, s.plan())

	vm.Trigger = "2"
	s.up()
	assert.Equal(t, "pve1", p.vm().Host)
	assert.Subset(t, p.vm().Config, map[string]string{"name": "node", "cores": "2", "memory": "8192"})

	p.byHand("PUT", "/151/config", pve.Params{"agent": "0"})
	assert.Contains(t, s.fail("up", "--refresh", "--skip-preview"), "agent.type", "what is ignored is still validated")
}

func TestVMFailures(t *testing.T) {
	t.Parallel()
	p, vm := newProxmox(t), virtualMachine()
	vm.IgnoreChanges = []string{"disks[0].speed"}
	s := newStack(t, p.provider, vm)

	p.Inject(pve.Fault{Method: "POST", Path: "/nodes/*/qemu/*/clone", Count: 2, InTask: true, Error: pve.LockTimeout})
	assert.Contains(t, s.failedUp(), "got timeout")
	assert.NotContains(t, s.state(), "vm")

	vm.Properties["clone"].(object)["retries"] = 2
	p.Inject(pve.Fault{Method: "PUT", Path: "/nodes/*/qemu/*/config", Count: 1, Error: "out of luck"})
	assert.Contains(t, s.failedUp(), "received an HTTP 500 response - Reason: out of luck")
	require.Contains(t, s.state(), "vm", "the second clone worked")

	s.up()
	assert.NotContains(t, p.vm().Config, "ciuser", "the next up succeeds without finishing the job")

	p.byHand("DELETE", "/151", nil)
	assert.Contains(t, s.fail("destroy", "--skip-preview"), "the requested resource does not exist")
	s.refresh()
	assert.NotContains(t, s.state(), "vm")
}

func TestProxmoxLoginAndUnknowns(t *testing.T) {
	t.Parallel()
	p, vm := newProxmox(t), virtualMachine()
	token, err := p.PveumScript("pveum user token add root@pam test --privsep 0 --output-format json")
	require.NoError(t, err)
	unknown := output("id.hex")
	maps.Copy(vm.Properties, object{
		"clone": object{"vmId": unknown, "nodeName": unknown}, "agent": object{"enabled": unknown},
		"cdrom": object{"interface": unknown}, "disks": []any{object{"interface": unknown}},
	})
	p.provider.Properties = object{"endpoint": p.provider.Properties["endpoint"]}
	s := newStack(t, p.provider, &declaration{Type: randomID, Name: "id", Properties: object{"byteLength": 1}}, vm)
	assert.Contains(t, s.fail("preview"), "must provide either user credentials, an API token, or a ticket")

	s.env = []string{"PROXMOX_VE_API_TOKEN=" + token}
	assert.Equal(t, []string{"create id", "create vm"}, s.plan())
	assert.Empty(t, p.Requests())

	s.resources = []*declaration{p.provider, virtualMachine()}
	assert.Contains(t, s.failedUp(), "certificate signed by unknown authority")
	s.write("ca.pem", string(p.CACert()))
	s.env = append(s.env, "SSL_CERT_FILE="+s.dir+"/ca.pem")
	s.up()
	assert.NotContains(t, s.state()["proxmox"].Inputs, "apiToken")
}
