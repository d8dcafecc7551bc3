package proxmox

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"path"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/guest"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/platform/proxmox/pve"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/state"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

// oneVM is a Proxmox that has only VM 101, which runs. The lab has the real simulator.
type oneVM struct {
	config, pending pve.Config
	offline         bool
	// beforeWrite runs once, and may give a reason to refuse that write.
	beforeWrite func() string

	mutex   sync.Mutex
	stopped bool
	writes  []string
}

func (v *oneVM) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	v.mutex.Lock()
	defer v.mutex.Unlock()
	reply, refusal := v.answer(r)
	if refusal == "" {
		_ = json.NewEncoder(w).Encode(object{"data": reply})
	} else if connection, _, err := http.NewResponseController(w).Hijack(); err == nil {
		defer connection.Close()
		fmt.Fprintf(connection, "HTTP/1.1 500 %s\r\nConnection: close\r\nContent-Length: 0\r\n\r\n", refusal)
	}
}

func (v *oneVM) answer(r *http.Request) (reply any, refusal string) {
	request := r.Method + " " + path.Base(r.URL.Path)
	switch request {
	case "GET version":
		return object{"release": "9.1"}, ""
	case "GET resources":
		status := map[bool]string{false: "online", true: "offline"}[v.offline]
		return []object{
			{"type": "node", "node": "pve1", "status": status}, {"type": "qemu", "node": "pve1", "vmid": 101},
		}, ""
	case "GET current":
		return object{"status": map[bool]string{false: "running", true: "stopped"}[v.stopped]}, ""
	case "GET config":
		config := maps.Clone(v.config)
		config["digest"] = state.Digest(v.config)
		if !r.URL.Query().Has("current") {
			maps.Copy(config, v.pending)
		}
		return config, ""
	case "POST config":
		return nil, v.configure(r)
	case "POST migrate":
		return nil, "no such cluster node"
	}
	if r.Method != http.MethodGet {
		v.writes, v.stopped = append(v.writes, request), request != "POST start"
	}
	return nil, ""
}

func (v *oneVM) configure(r *http.Request) (refusal string) {
	if before := v.beforeWrite; before != nil {
		v.beforeWrite = nil
		refusal = before()
	}
	var changes pve.Config
	_ = json.NewDecoder(r.Body).Decode(&changes)
	if digest := changes["digest"]; digest != "" && digest != state.Digest(v.config) {
		refusal = "checksum mismatch (file change by other user?)"
	}
	if refusal == "" {
		delete(changes, "digest")
		maps.Copy(v.config, changes)
		v.writes = append(v.writes, "POST config")
	}
	return refusal
}

func (v *oneVM) serve(t *testing.T) *pve.Client {
	server := httptest.NewTLSServer(v)
	t.Cleanup(server.Close)
	return pve.NewClient(spec.Proxmox{Endpoints: []string{server.URL}, APIToken: "a@pve!b=c", Insecure: true})
}

// markedVM returns a VM that has the mark, and the record unless that is nil.
func markedVM(record *state.MachineRecord) *oneVM {
	notes := refTo(101).Notes()
	if record != nil {
		notes = firstNotes(refTo(101), *record, Source{Disk: "scsi0"})
	}
	return &oneVM{config: pve.Config{"description": notes, "scsi0": "lvm:vm-101-disk-0,size=20G"}}
}

func claimOf(record state.MachineRecord) claimSpec {
	return claimSpec{
		Owner: "abc", Placement: state.Placement{VMID: 101, DiskGeneration: record.DiskGeneration}, Record: record,
	}
}

func TestAClaimWritesTheRecordOfARunningVM(t *testing.T) {
	t.Parallel()
	want := claimOf(state.MachineRecord{Node: "db", DiskGeneration: 3, Rebuild: state.Rebuild{Node: 2}})
	last := &claimRecord{
		Spec: claimSpec{Owner: "abc", Placement: want.Placement}, Status: Source{VMID: 9000, Disk: "scsi0"},
	}
	run := func(t *testing.T, vm *oneVM) {
		source, err := claim.Run(pve.WithClient(t.Context(), vm.serve(t)), last, want, claimParams{HostKey: "key"})
		require.NoError(t, err)
		assert.Equal(t, last.Status, source)
	}

	t.Run("while somebody edits its notes and boot order", func(t *testing.T) {
		t.Parallel()
		vm := markedVM(nil)
		vm.config["scsi1"], vm.config["boot"] = "lvm:vm-101-disk-1,size=1G", "order=scsi1;scsi0"
		vm.beforeWrite = func() string { vm.config["description"] += "\nMine."; return "" }
		run(t, vm)
		run(t, vm)
		assert.Equal(t, []string{"POST config"}, vm.writes)
		assert.Contains(t, vm.config["description"], "\nMine.\n")
		assert.Equal(t, &note{
			MachineRecord: want.Record.MarkedInUse("key"), Boot: "scsi0",
		}, readNote(refTo(101), vm.config))
	})
	t.Run("but not on an offline host", func(t *testing.T) {
		t.Parallel()
		vm := markedVM(nil)
		vm.offline = true
		run(t, vm)
		assert.Empty(t, vm.writes)
	})
	noQuorum := func() string {
		return "unable to open file '/etc/pve/nodes/pve1/qemu-server/101.conf.tmp.1' - Permission denied"
	}
	t.Run("nor without quorum", func(t *testing.T) {
		t.Parallel()
		vm := markedVM(nil)
		vm.beforeWrite = noQuorum
		run(t, vm)
		assert.Empty(t, vm.writes)
	})
	t.Run("which stops a change of address", func(t *testing.T) {
		t.Parallel()
		vm := markedVM(&state.MachineRecord{Node: "db", DiskGeneration: 3, Used: 3, Address: "192.0.2.1"})
		vm.beforeWrite = noQuorum
		_, err := claim.Run(pve.WithClient(t.Context(), vm.serve(t)), last, want, claimParams{})
		assert.True(t, pve.ReadOnly(err), err)
	})
}

func TestAClaimErasesNothingThatTheRecordDoesNotConfirm(t *testing.T) {
	t.Parallel()
	want := claimOf(state.MachineRecord{Node: "db", DiskGeneration: 2, Rebuild: state.Rebuild{Node: 1}})
	remake := claimParams{Creates: true, Erases: true, NeedsDisk: true, Erasure: state.EraseUnused}
	asked := claimParams{Erases: true, NeedsDisk: true, Erasure: state.EraseAsked}
	for name, test := range map[string]struct {
		found  *state.MachineRecord
		params claimParams
	}{
		"put to use since the plan": {&state.MachineRecord{Node: "db", DiskGeneration: 1, Used: 1}, remake},
		"only a mark":               {nil, remake},
		"made since the plan": {
			&state.MachineRecord{Node: "db", DiskGeneration: 1}, claimParams{Creates: true, NeedsDisk: true},
		},
		"rebuilt since the plan": {
			&state.MachineRecord{Node: "db", DiskGeneration: 2, Used: 2, Rebuild: state.Rebuild{Node: 1}}, asked,
		},
		"a rebuild that was applied": {
			&state.MachineRecord{Node: "db", DiskGeneration: 1, Used: 1, Rebuild: state.Rebuild{Node: 1}}, asked,
		},
		"another node": {&state.MachineRecord{Node: "web", DiskGeneration: 1, Used: 1}, asked},
		"a new disk generation, not asked": {
			&state.MachineRecord{Node: "db", DiskGeneration: 1, Used: 1}, claimParams{NeedsDisk: true},
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			vm := markedVM(test.found)
			_, err := claim.Run(pve.WithClient(t.Context(), vm.serve(t)), nil, want, test.params)
			assert.ErrorIs(t, err, state.ErrChanged)
			assert.Empty(t, vm.writes)
		})
	}
}

func TestAClaimThatMovesDeletesOnlyAVMThatWasNeverUsed(t *testing.T) {
	t.Parallel()
	last := &claimRecord{Spec: claimOf(state.MachineRecord{Node: "db", DiskGeneration: 1})}
	want := claimOf(state.MachineRecord{Node: "db", DiskGeneration: 2})
	want.Placement.VMID = 102
	for used, writes := range [][]string{{"POST stop", "DELETE 101"}, nil} {
		vm := markedVM(&state.MachineRecord{Node: "db", DiskGeneration: 1, Used: used})
		_, err := claim.Run(pve.WithClient(t.Context(), vm.serve(t)), last, want,
			claimParams{Creates: true, NeedsDisk: true})
		assert.Equal(t, writes, vm.writes)
		assert.Equal(t, used == 1, err != nil && strings.Contains(err.Error(), "give it VMID 101 again"), err)
	}
}

func TestRemoval(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		node         string
		has, pending pve.Config
		says         string
		deleted      bool
	}{
		"its own disks": {node: "db", deleted: true, has: pve.Config{
			"virtio1": "lvm:vm-101-disk-1,serial=data-a,size=1G", "scsi1": "lvm:vm-101-disk-2,serial=tpl-scsi1,size=1G",
			spareSlot: "lvm:vm-101-disk-3", "scsi2": "lvm:vm-9999-pvc-1,size=1G",
		}},
		"a claim without a record": {deleted: true},
		"another node":             {node: "web", has: pve.Config{"protection": "1"}},
		"protected":                {node: "db", has: pve.Config{"protection": "1"}, says: "is protected"},
		"a detached disk": {
			node: "db", has: pve.Config{"unused0": "lvm:vm-101-disk-1"}, says: "lvm:vm-101-disk-1 (unused0)",
		},
		"a pending disk": {
			node: "db", pending: pve.Config{"sata0": "lvm:vm-101-disk-1,size=1G"}, says: "lvm:vm-101-disk-1 (sata0)",
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			vm := markedVM(&state.MachineRecord{Node: "db", DiskGeneration: 1, Used: 1})
			vm.pending = test.pending
			maps.Copy(vm.config, test.has)
			ctx := pve.WithClient(t.Context(), vm.serve(t))
			checked := checkDelete(ctx, "abc", map[string]int{test.node: 101})
			for _, err := range []error{
				checked, claim.Delete(ctx, claimRecord{Spec: claimOf(state.MachineRecord{Node: test.node})}),
			} {
				if test.says == "" {
					assert.NoError(t, err)
				} else {
					assert.ErrorContains(t, err, test.says)
				}
			}
			assert.Equal(t, map[bool][]string{true: {"POST stop", "DELETE 101"}}[test.deleted], vm.writes)
		})
	}
}

func TestAVMWhoseBootRecordIsLostIsLeftRunning(t *testing.T) {
	t.Parallel()
	want := state.Boot{DiskGeneration: 2, Metadata: state.Metadata{Tags: []string{"b", "a"}, OnBoot: true},
		Hardware: state.Hardware{
			Cores: 2, CPUType: "host", Memory: 1024, Disk: 20, NICs: []state.NIC{
				{MAC: "02:6B:00:00:00:01", Bridge: "vmbr0", Address: "127.0.0.1/8"},
			},
		}}
	vm := markedVM(&state.MachineRecord{Node: "db", DiskGeneration: 2, Used: 2, HostKey: "key"})
	maps.Copy(vm.config, pve.Config{
		"cores": "2", "cpu": "host", "memory": "1024", "net0": "virtio=02:6B:00:00:00:01,bridge=vmbr0",
		"ipconfig0": "ip=127.0.0.1/8",
		"tags":      "a;b;mine", "onboot": "1",
	})
	ctx := pve.WithClient(t.Context(), vm.serve(t))
	older := &bootRecord{Spec: state.Boot{DiskGeneration: 1}, Status: guest.Booted{HostKey: "old key"}}
	for _, last := range []*bootRecord{nil, older} {
		booted, err := bootVM.Run(ctx, last, want, bootParams{OwnerRef: refTo(101)})
		require.NoError(t, err)
		assert.Equal(t, guest.Booted{HostKey: "key", Addresses: []string{"127.0.0.1"}}, booted)
	}
	o, err := load(ctx, refTo(101))
	require.NoError(t, err)
	require.NoError(t, applyHardware(ctx, o, state.Hardware{}, want.Hardware))

	want.DiskGeneration++
	_, err = bootVM.Run(ctx, nil, want, bootParams{OwnerRef: refTo(101), NeedsDisk: true, MayReboot: true})
	assert.ErrorIs(t, err, state.ErrChanged, "its claim was skipped")
	assert.Empty(t, vm.writes)
}

func TestAnInstallerIsInUseBeforeItStarts(t *testing.T) {
	t.Parallel()
	vm := markedVM(&state.MachineRecord{Node: "db", DiskGeneration: 1})
	maps.Copy(vm.config, pve.Config{"cores": "1", "memory": "512"})
	want := state.Boot{DiskGeneration: 1, Hardware: state.Hardware{Cores: 1, Memory: 512}}
	vm.stopped = true
	_, err := bootVM.Run(pve.WithClient(t.Context(), vm.serve(t)), nil, want, bootParams{
		OwnerRef: refTo(101), NeedsDisk: true, Installer: true,
	})
	require.NoError(t, err)
	assert.Equal(t, []string{"POST config", "POST start"}, vm.writes)
	assert.False(t, readNote(refTo(101), vm.config).DiskUnused())
}

func TestASwapThatFailedHalfwayIsReverted(t *testing.T) {
	t.Parallel()
	record := state.MachineRecord{Node: "db", DiskGeneration: 1, Used: 1}
	vm := markedVM(&record)
	vm.config[spareSlot] = "lvm:vm-101-disk-1"
	ctx := pve.WithClient(t.Context(), vm.serve(t))
	before, err := load(ctx, refTo(101))
	require.NoError(t, err)

	// Proxmox leaves this state if the VM was started just before the swap.
	swapped := markedVM(&state.MachineRecord{Node: "db", DiskGeneration: 2, Used: 1})
	vm.config["description"] = swapped.config["description"]
	vm.pending = pve.Config{"scsi0": "lvm:vm-101-disk-1,size=4G", "cores": "8"}
	require.NoError(t, revertSwap(ctx, before, spareSlot, "scsi0"))
	assert.Equal(t, "scsi0", vm.config["revert"])
	assert.Equal(t, &note{MachineRecord: record, Boot: "scsi0", OldVolumes: []string{"lvm:vm-101-disk-1"}},
		readNote(refTo(101), vm.config))
}
