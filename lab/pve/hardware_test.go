package pve

import (
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

const (
	mappings  = "/cluster/mapping/pci"
	firstGPU  = "node=pve1,path=0000:01:00,id=10de:2204"
	secondGPU = "node=pve1,path=0000:02:00.0,id=10de:2204"
)

func TestMappings(t *testing.T) {
	c := newTestCluster(t, Config{})
	c.refused("(/mapping/pci, Mapping.Modify)", "POST "+mappings, "id=gpu", "map="+firstGPU)
	c.pveum("pveum acl modify /mapping/pci --users proxk3s@pve --roles PVEMappingAdmin")
	form := url.Values{"id": {"gpu"}, "map": {firstGPU, secondGPU}, "description": {"two"}}
	_, err := c.sendRaw("POST", mappings, "application/x-www-form-urlencoded", strings.NewReader(form.Encode()))
	require.NoError(t, err)
	c.refused("pci ID 'gpu' already defined", "POST "+mappings, "id=gpu", "map="+firstGPU)
	c.refused("map[0]: invalid format", "POST "+mappings, "id=bad", "map=node=pve1,path=1")
	c.refused("500 mapping 'bad' not found", "GET "+mappings+"/bad")

	require.Subset(t, c.get(mappings+"/gpu"), object{
		"map": []any{firstGPU, secondGPU}, "description": "two", "type": "pci",
	})
	require.Equal(t, []any{"gpu"}, c.column("id", mappings))
	require.Equal(t, []any{[]any{}}, c.column("checks", mappings, "check-node=pve1"))
	require.Equal(t, []any{[]any{object{"severity": "warning", "message": "No mapping for node pve2."}}},
		c.column("checks", mappings, "check-node=pve2"))

	c.must("POST /nodes/pve1/qemu", "vmid=200", "hostpci0=mapping=gpu")
	c.refused("only root can set 'hostpci1' config for non-mapped devices", "PUT "+otherVM+"/config",
		"hostpci1=0000:01:00")
	c.pveum("pveum acl modify /mapping/pci/gpu --users proxk3s@pve --roles NoAccess")
	require.Empty(t, c.column("id", mappings))
	c.refused("403", "GET "+mappings+"/gpu")
	c.refused("(/mapping/pci/gpu, Mapping.Use)", "PUT "+otherVM+"/config", "hostpci1=mapping=gpu")
	c.refused("(/mapping/pci/gpu, Mapping.Use)", "POST "+otherVM+"/clone", "newid=201")
	require.Empty(t, c.Violations())
}

func TestPassthroughIsCheckedAtStart(t *testing.T) {
	c := newTestCluster(t, Config{})
	c.pveum("pveum acl modify /mapping --users proxk3s@pve --roles PVEMappingUser")
	const third = "/nodes/pve1/qemu/202"
	for _, vmid := range []string{"101", "200", "202"} {
		c.must("POST /nodes/pve1/qemu", "vmid="+vmid, "machine=q35", "hostpci0=mapping=gpu,pcie=1")
	}
	c.must("POST /nodes/pve2/qemu", "vmid=203", "hostpci0=mapping=gpu")
	c.refused("task: PCI device mapping not found for 'gpu'", "POST "+clone+"/status/start")
	for id, entries := range map[string]string{
		"gpu": firstGPU + "\n" + secondGPU, "audio": "node=pve1,path=0000:01:00.1,id=10de:1aef",
	} {
		_, err := c.Do("POST", mappings, Params{"id": id, "map": entries})
		require.NoError(t, err)
	}
	c.refused("task: PCI device mapping not found for 'gpu'", "POST /nodes/pve2/qemu/203/status/start")
	c.refused("task: migration aborted", "POST "+clone+"/migrate", "target=pve2")
	c.must("POST /nodes/pve2/qemu/203/migrate", "target=pve1")

	c.must("POST " + clone + "/status/start")
	c.must("POST " + otherVM + "/status/start")
	c.refused("task: could not find a free device for 'hostpci0'", "POST "+third+"/status/start")
	c.must("PUT "+third+"/config", "hostpci0=mapping=audio,pcie=1")
	c.refused("task: PCI device '0000:01:00.1' already in use by VMID '101'", "POST "+third+"/status/start")
	c.must("POST " + clone + "/status/stop")
	c.must("PUT "+third+"/config", "delete=machine")
	c.refused("task: q35 machine model is not enabled", "POST "+third+"/status/start")
	c.must("PUT "+third+"/config", "machine=type=pc-q35-9.2")
	c.must("POST " + third + "/status/start")
}

func TestUEFIOnQ35(t *testing.T) {
	c := withClone(t, Config{})
	c.must("POST " + clone + "/status/stop")
	c.must("PUT "+clone+"/config", "bios=ovmf", "machine=q35", "ide1=none,media=cdrom",
		"ide3=none,media=cdrom", "delete=boot")
	c.refused("task: WARNINGS: 1", "POST "+clone+"/status/start")
	require.Equal(t, "running", c.vm(101).Status)
	c.must("POST " + clone + "/status/stop")

	for asked, want := range map[string]string{
		"nfs:1":                  "nfs:101/vm-101-disk-0.raw,size=128K",
		"nfs:0,efitype=4m":       "nfs:101/vm-101-disk-0.raw,efitype=4m,size=528K",
		"local-zfs:1,efitype=4m": "local-zfs:vm-101-disk-0,efitype=4m,size=1M",

		"local-lvm:1,efitype=4m,pre-enrolled-keys=1": "local-lvm:vm-101-disk-1," +
			"efitype=4m,ms-cert=2023k,pre-enrolled-keys=1,size=4M",
	} {
		c.must("PUT "+clone+"/config", "efidisk0="+asked)
		require.Equal(t, want, c.vm(101).Config["efidisk0"])
		c.must("POST " + clone + "/status/start")
		require.Empty(t, c.dataDisks())
		c.must("POST " + clone + "/status/stop")
		c.must("PUT "+clone+"/config", "delete=efidisk0", "force=1")
	}
}
