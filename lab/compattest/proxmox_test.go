package compattest

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"regexp"
	"strconv"

	"github.com/stretchr/testify/require"

	"github.com/proxk3s/pulumi-proxk3s/lab/pve"
)

// vmsFile holds the whole config of each VM, because a later release may read more of it.
const vmsFile = "proxmox.json"

// upOnProxmox brings the stack up, and saves its VMs.
func (s *stack) upOnProxmox(dir string) {
	s.up()
	var vms []pve.VM
	for id := range 10000 {
		if vm, exists := s.PVE.VM(id); exists {
			vms = append(vms, vm)
		}
	}
	text, err := json.MarshalIndent(vms, "", " ")
	require.NoError(s, err)
	write(s.T, filepath.Join(dir, vmsFile), append(text, '\n'))
}

// restoreVMs creates the saved VMs with blank disks, so they run without a guest.
func (s *stack) restoreVMs(dir string) {
	var vms []pve.VM
	require.NoError(s, json.Unmarshal(read(s.T, filepath.Join(dir, vmsFile)), &vms))
	for _, vm := range vms {
		post := func(path string, params pve.Params) {
			_, err := s.PVE.Do("POST", "/nodes/"+vm.Host+"/qemu"+path, params)
			require.NoError(s, err)
		}
		params := pve.Params{"vmid": strconv.Itoa(vm.ID)}
		for key, value := range vm.Config {
			if key != "meta" && key != "template" {
				params[key] = allocation(value)
			}
		}
		post("", params)
		if vm.Config["template"] == "1" {
			post(fmt.Sprintf("/%d/template", vm.ID), nil)
		} else {
			post(fmt.Sprintf("/%d/status/start", vm.ID), nil)
		}
	}
}

var (
	savedDisk  = regexp.MustCompile(`^([\w-]+):(?:vm|base)-\d+-disk-\d+(.*),size=(\d+)[GM](.*)$`)
	savedDrive = regexp.MustCompile(`^([\w-]+):vm-\d+-cloudinit.*$`)
)

// allocation turns a setting that names an existing volume into one that creates the volume.
func allocation(value string) string {
	return savedDrive.ReplaceAllString(savedDisk.ReplaceAllString(value, "$1:$3$2$4"), "$1:cloudinit")
}
