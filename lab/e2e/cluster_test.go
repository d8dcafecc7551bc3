package e2e

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/stretchr/testify/require"

	"github.com/proxk3s/pulumi-proxk3s/lab/pve"
)

// In these tests, the node with VMID 151 has the address 10.99.0.51, and servers are 151 to 159.
const firstNode, lastServer, lastNode = 151, 159, 189

func addressOf(vmID int) string { return fmt.Sprintf("10.99.0.%d", vmID-100) }

// effect is the most disruptive thing that a run did to a node.
type effect string

const (
	added     effect = "added"
	removed   effect = "removed"
	rebuilt   effect = "rebuilt"
	rebooted  effect = "rebooted"
	restarted effect = "restarted"
)

// effects are by VMID. A node that is not among them was not touched.
type effects map[int]effect

// fingerprint identifies a node's disk, its boot and its K3s process.
type fingerprint struct{ disk, boot, process string }

func (s stack) fingerprints() map[int]fingerprint {
	fingerprints := map[int]fingerprint{}
	for id := firstNode; id <= lastNode; id++ {
		vm, exists := s.PVE.VM(id)
		if !exists {
			continue
		}
		each := fingerprint{disk: vm.BootDisk}
		if s.Guests.Running(id) {
			ids := s.shell(id,
				`cat /proc/sys/kernel/random/boot_id; systemctl show --value --property=InvocationID k3s k3s-agent`)
			each.boot, each.process, _ = strings.Cut(ids, "\n")
		}
		fingerprints[id] = each
	}
	return fingerprints
}

func effectsBetween(before, after map[int]fingerprint) effects {
	found := effects{}
	for id, was := range before {
		switch now, exists := after[id]; {
		case !exists:
			found[id] = removed
		case now.disk != was.disk:
			found[id] = rebuilt
		case now.boot != was.boot:
			found[id] = rebooted
		case now.process != was.process:
			found[id] = restarted
		}
	}
	for id := range after {
		if _, existed := before[id]; !existed {
			found[id] = added
		}
	}
	return found
}

// changeUnwatched applies an edit, and requires that it has exactly these effects. Unlike change, it does not watch
// availability, so it suits clusters that are too small to stay available.
func (s stack) changeUnwatched(changes edits, want effects) (output string) {
	s.Helper()
	before := s.fingerprints()
	s.edit(changes)
	output = s.up()
	require.Equal(s, want, effectsBetween(before, s.fingerprints()))
	s.requireNoChanges()
	return output
}

// requireHealthy requires that the cluster has exactly the stack's nodes, all Ready and schedulable, and that etcd has
// exactly its servers. It uses the kubeconfig as the stack exports it.
func (s stack) requireHealthy() outputs {
	s.Helper()
	all := s.exportKubeconfig()
	var want, servers []string
	server := 0
	for _, name := range slices.Sorted(maps.Keys(all.Nodes)) {
		want = append(want, name+" True")
		if node := all.Nodes[name]; node.Role == "server" {
			servers, server = append(servers, name), node.VMID
		}
	}
	nodes := s.kubectl("get", "nodes", `--output=jsonpath={range .items[*]}{.metadata.name} `+
		`{.status.conditions[?(@.type=="Ready")].status}{.spec.unschedulable}{"\n"}{end}`)
	require.Equal(s, want, strings.Split(nodes, "\n"))
	members := s.shell(server, `etcdctl member list | cut -d, -f3 | sed -E 's/-[0-9a-f]{8}$//' | sort`)
	require.Equal(s, servers, strings.Fields(members))
	return all
}

// byHand makes a request about a VM as its administrator would.
func (s stack) byHand(method string, vmID int, path string, params pve.Params) {
	s.Helper()
	vm, _ := s.PVE.VM(vmID)
	_, err := s.PVE.Do(method, fmt.Sprintf("/nodes/%s/qemu/%d%s", vm.Host, vmID, path), params)
	require.NoError(s, err)
}

func (s stack) powerOff(vmID int) { s.byHand("POST", vmID, "/status/stop", nil) }

// await waits until a script succeeds in a guest. The guest may not have started yet.
func (s stack) await(vmID int, script string) {
	s.Helper()
	s.eventually(script, func() bool {
		_, err := s.Guests.Shell(s.Context(), vmID, script)
		return err == nil
	})
}

func (s stack) deleteVM(vmID int) {
	s.powerOff(vmID)
	s.byHand("DELETE", vmID, "", nil)
}

// addForeignVM creates a VM that does not belong to the stack.
func (s stack) addForeignVM(vmID int) {
	_, err := s.PVE.Do("POST", "/nodes/pve2/qemu", pve.Params{
		"vmid": strconv.Itoa(vmID), "name": "stranger", "scsi0": "local-lvm:1",
	})
	require.NoError(s, err)
}

func (s stack) vm(vmID int) pve.VM {
	s.Helper()
	vm, exists := s.PVE.VM(vmID)
	require.True(s, exists, "VM %d", vmID)
	return vm
}

// writesSince lists the requests after the first n that change something.
func (s stack) writesSince(n int) (writes []string) {
	for _, request := range s.PVE.Requests()[n:] {
		if request.Method != "GET" && request.Path != "/access/ticket" {
			writes = append(writes, request.Method+" "+request.Path)
		}
	}
	return writes
}
