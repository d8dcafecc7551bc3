package status

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/k3s"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/plan"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/state"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

var today = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

func healthyServer(t *testing.T) *observation {
	o := &observation{
		record: plan.NodeRecord{
			Drain:     &state.NodeDrain{Role: spec.RoleServer, Platform: spec.PlatformProxmox},
			Placement: &state.Placement{VMID: 101}, Installed: "v1.36.4+k3s1",
			Boot:  &state.Boot{Hardware: state.Hardware{Cores: 2, CPUType: "host", Memory: 4096}},
			Ready: &state.NodeReady{Labels: map[string]string{"a": "b"}, Taints: []string{"c=d:NoSchedule"}},
		},
		vm: &plan.Machine{Presence: plan.Owned},

		inspection:  &k3s.Inspection{Version: "v1.36.4+k3s1", Expiry: today.AddDate(0, 0, 31), Working: true},
		apiAnswered: true,
	}
	require.NoError(t, json.Unmarshal([]byte(`{"metadata": {"labels": {"a": "b"}},
		"spec": {"taints": [{"key": "c", "value": "d", "effect": "NoSchedule"}]},
		"status": {"conditions": [{"type": "Ready", "status": "True"},
			{"type": "EtcdIsVoter", "status": "True", "reason": "MemberNotLearner"}]}}`), &o.kubeNode))
	return o
}

func TestEachFaultIsOneNote(t *testing.T) {
	healthy := healthyServer(t).evaluate(Node{}, today)
	require.Equal(t, []string{"running", "Ready", "voter"},
		slices.Concat([]string{healthy.VM, healthy.Ready, healthy.Etcd}, healthy.Problems, healthy.Drift))

	for note, fault := range map[string]func(*observation){
		"its VM is stopped; run `qm start 101`": func(o *observation) { o.vm.Stopped = true },
		"its VM is gone":                        func(o *observation) { o.vm.Presence = plan.Absent },
		"its host pve1 is offline":              func(o *observation) { o.vm.Presence = plan.HostOffline },
		"VM 101 lacks this stack's mark": func(o *observation) {
			o.vm.Presence, o.vm.Description = plan.Foreign, "VM 101"
		},
		"cores changed in Proxmox; declare":   func(o *observation) { o.drift = "cores changed in Proxmox" },
		"K3s is not up":                       func(o *observation) { o.inspection.Working = false },
		"a certificate expires on 2030-01-30": func(o *observation) { o.inspection.Expiry = today.AddDate(0, 0, 29) },
		"a certificate expired on 2029-12-31": func(o *observation) { o.inspection.Expiry = today.AddDate(0, 0, -1) },
		"it has K3s v1.37.0+k3s1":             func(o *observation) { o.inspection.Version = "v1.37.0+k3s1" },
		"Kubernetes has no such Node":         func(o *observation) { o.kubeNode = nil },
		"it is not Ready": func(o *observation) {
			o.kubeNode.Status.Conditions[0].Status = "Unknown"
		},
		"it has no vote in etcd": func(o *observation) {
			o.kubeNode.Status.Conditions[1].Status = "False"
		},
		"its label a was changed":              func(o *observation) { o.kubeNode.Metadata.Labels["a"] = "z" },
		"its taint c=d:NoSchedule was changed": func(o *observation) { o.kubeNode.Spec.Taints = nil },
		"`pulumi up` has work to do: reboot":   func(o *observation) { o.pending = "reboot" },
	} {
		o := healthyServer(t)
		fault(o)
		node := o.evaluate(Node{Host: "pve1"}, today)
		notes := slices.Concat(node.Problems, node.Drift)
		require.Len(t, notes, 1, note)
		require.True(t, strings.HasPrefix(notes[0], note), notes[0])
	}
}

func TestAVMHalfwayThroughARebuildIsNotAbsent(t *testing.T) {
	o := healthyServer(t)
	o.record.Boot, o.record.Ready, o.record.Installed = nil, nil, ""
	require.False(t, o.record.Booted())
	require.Equal(t, "running", o.evaluate(Node{}, today).VM)
	o.vm.Presence = plan.Absent
	require.Equal(t, absent, o.evaluate(Node{}, today).VM)
}

func TestWhatCouldNotBeAskedIsUnknown(t *testing.T) {
	node := (&observation{record: healthyServer(t).record}).evaluate(Node{}, today)
	require.Equal(t, []string{unknown, unknown, unknown}, []string{node.VM, node.Ready, node.Etcd})
}
