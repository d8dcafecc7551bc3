package pve

import (
	"cmp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/plan"
)

func TestDeleteTouchesOnlyWhatHasTheMark(t *testing.T) {
	t.Parallel()
	const stop, destroy = "POST /nodes/pve1/qemu/101/status/stop", "DELETE /nodes/pve1/qemu/101"
	ref := OwnerRef{Owner: "abc", VMID: 101}
	ours := object{"description": "A note of the user's.\n" + ref.Notes()}
	taken := refusal{400, "Parameter verification failed.", `{"errors": {"vmid": "VM 101 already exists"}}`}
	for name, test := range map[string]struct {
		// kind is how the inventory lists the VMID, if it does.
		kind             string
		offline, purge   bool
		configs, deletes []any
		nextID           any
		left             plan.Presence
		changes          []string
		says             string
	}{
		"ours": {
			kind: "qemu", configs: []any{ours}, purge: true, changes: []string{stop, destroy + " purge=1"},
		},
		"ours, without purge": {kind: "qemu", configs: []any{ours}, changes: []string{stop, destroy + " purge=0"}},
		"ours, under HA": {
			kind: "qemu", configs: []any{ours},
			deletes: []any{
				refusal{
					status: 500, reason: "unable to remove VM 101 - used in HA resources and purge parameter not set.",
				}, nil,
			},
			changes: []string{stop, destroy + " purge=0", destroy + " purge=1"},
		},
		"ours once its clone has ended": {
			kind: "qemu", configs: []any{object{"lock": "clone"}, ours}, changes: []string{stop, destroy + " purge=0"},
		},
		"our template": {
			kind: "qemu", configs: []any{object{"description": ref.Notes(), "template": 1}},
			changes: []string{destroy + " purge=0"},
		},

		"gone":     {nextID: "101"},
		"unmarked": {kind: "qemu", configs: []any{object{}}, left: plan.Foreign},
		"a stranger's clone": {
			kind: "qemu", configs: []any{object{"lock": "clone"}, object{}}, left: plan.Foreign,
		},
		"another stack's": {
			kind: "qemu", left: plan.Foreign,
			configs: []any{object{"description": OwnerRef{Owner: "abd", VMID: 101}.Notes()}},
		},
		"cloned from one of ours": {
			kind: "qemu", left: plan.Foreign,
			configs: []any{object{"description": OwnerRef{Owner: "abc", VMID: 1010}.Notes()}},
		},
		"a container":            {kind: "lxc", left: plan.Foreign},
		"hidden from this login": {nextID: taken, left: plan.Hidden, says: "grant it VM.Audit on /vms/101"},
		"hidden since it was listed": {
			kind: "qemu", configs: []any{refusal{status: 403, reason: "No"}}, left: plan.Hidden, says: "VM.Audit",
		},
		"protected": {
			kind: "qemu", configs: []any{object{"description": ref.Notes(), "protection": 1}},
			left: plan.Owned, says: "is protected",
		},
		"on an offline host": {kind: "qemu", offline: true, left: plan.HostOffline},
		"on a host just lost": {
			kind: "qemu", configs: []any{refusal{status: 595, reason: "No route to host"}}, left: plan.HostOffline,
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			host := object{"type": "node", "node": "pve1", "status": "online"}
			if test.offline {
				host["status"] = "offline"
			}
			f := newFake(t, map[string][]any{
				"GET /cluster/resources":          {[]object{host, {"type": test.kind, "node": "pve1", "vmid": 101}}},
				"GET /cluster/nextid":             {test.nextID},
				"GET /nodes/pve1/qemu/101/config": test.configs,
				// As under HA, the VM keeps running for a moment after its stop.
				"GET /nodes/pve1/qemu/101/status/current": {
					object{"status": "running"}, object{"status": "running"}, object{"status": "stopped"},
				},
				stop:    {nil},
				destroy: append(test.deletes, nil),
			})
			left, err := NewClient(f.login()).Delete(t.Context(), ref, test.purge)
			if test.says == "" {
				require.NoError(t, err)
			} else {
				require.ErrorContains(t, err, test.says)
			}
			assert.Equal(t, cmp.Or(test.left, plan.Absent), left.Presence)
			assert.Equal(t, test.changes, f.changed())
		})
	}
}
