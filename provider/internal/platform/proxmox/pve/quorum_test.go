package pve

import (
	"errors"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// halfOfTwo is one of two hosts, which cannot reach the other. Its login has only the pool of VM 101.
func halfOfTwo(t *testing.T, own, other, migration string) *fake {
	forbidden := []any{refusal{status: http.StatusForbidden, reason: "Permission check failed"}}
	return newFake(t, map[string][]any{
		"GET /cluster/resources": {[]object{
			{"type": "node", "node": own, "status": "online"}, {"type": "node", "node": other, "status": "offline"},
			{"type": "qemu", "node": "pve1", "vmid": 101, "pool": OwnPool},
		}},
		// The status may be out of date.
		"GET /cluster/status":                     {[]object{{"type": "cluster", "quorate": Bit(migration == noQuorum)}}},
		"GET /nodes/localhost/qemu/100/migrate":   forbidden,
		"GET /nodes/localhost/qemu/101/migrate":   {refusal{status: http.StatusInternalServerError, reason: migration}},
		"GET /nodes/pve1/qemu/101/config":         {object{"description": OwnerRef{"me", 101}.Notes()}},
		"GET /nodes/pve1/qemu/101/status/current": {object{"status": "running"}},
	})
}

const noQuorum = "cluster not ready - no quorum?"

func TestNothingIsStoppedOrGivenUpWithoutQuorum(t *testing.T) {
	t.Parallel()
	for own, other := range map[string]string{"pve1": "pve2", "pve2": "pve1"} {
		host := halfOfTwo(t, own, other, noQuorum)
		client := NewClient(host.login())
		_, err := client.Delete(t.Context(), OwnerRef{"me", 101}, true)
		require.ErrorIs(t, err, ErrNoQuorum)
		require.ErrorIs(t, VM{client: client, ID: 101, Host: "pve1"}.Shutdown(t.Context(), true), ErrNoQuorum)
		assert.Empty(t, host.changed())
	}
}

func TestTheEndpointWithQuorumIsBelieved(t *testing.T) {
	t.Parallel()
	cutOff, withQDevice := halfOfTwo(t, "pve2", "pve1", noQuorum), halfOfTwo(t, "pve1", "pve2", "VM is locked (backup)")
	login := cutOff.login()
	login.Endpoints = append(login.Endpoints, withQDevice.URL)
	client := NewClient(login)
	inventory, err := client.Inventory(t.Context())
	require.NoError(t, err)
	assert.Equal(t, map[string]bool{"pve1": true, "pve2": false}, inventory.Online)
	assert.False(t, inventory.ReadOnly)
	endpoint, err := client.Endpoint(t.Context())
	require.NoError(t, err)
	assert.Equal(t, withQDevice.URL, endpoint)
}

func TestAReplyThatCannotBeDecodedIsNotAskedForAgain(t *testing.T) {
	t.Parallel()
	host := newFake(t, map[string][]any{"GET /cluster/resources": {"nonsense", []object{}}})
	_, err := NewClient(host.login()).Inventory(t.Context())
	require.ErrorContains(t, err, "cannot unmarshal")
}

func TestTagPolicy(t *testing.T) {
	t.Parallel()
	assert.True(t, TagPolicy{}.Allows("k3s"))
	assert.False(t, TagPolicy{Registered: []string{"k3s"}}.Allows("k3s"))
	existing := TagPolicy{Allowed: []string{"web"}, Access: Config{"user-allow": "existing"}}
	assert.Equal(t, []bool{true, false}, []bool{existing.Allows("web"), existing.Allows("k3s")})
}

func TestATemplateIsLeftToLinkedClonesOnlyIfThoseAreOffline(t *testing.T) {
	t.Parallel()
	for cloneHost, offline := range map[string]bool{"pve2": false, "pve3": true} {
		host := newFake(t, map[string][]any{
			"GET /cluster/resources": {[]object{
				{"type": "node", "node": "pve1", "status": "online"}, {"type": "node", "node": "pve2", "status": "online"},
				{"type": "node", "node": "pve3", "status": "offline"},
				{"type": "qemu", "node": "pve1", "vmid": 100}, {"type": "qemu", "node": cloneHost, "vmid": 101},
			}},
			"GET /nodes/localhost/qemu/100/migrate": {object{}},
			"GET /nodes/pve1/qemu/100/config": {object{
				"description": OwnerRef{"me", 100}.Notes(), "template": 1,
				"boot": "order=scsi0", "scsi0": "ceph:base-100-disk-0,size=8G",
			}},
			"GET /nodes/pve1/storage/ceph/content": {[]object{{"volid": "ceph:base-100-disk-0/vm-101-disk-0", "vmid": 101}}},
			"DELETE /nodes/pve1/qemu/100": {refusal{
				status: http.StatusInternalServerError, reason: "base volume is still in use by linked cloned",
			}},
		})
		_, err := NewClient(host.login()).Delete(t.Context(), OwnerRef{"me", 100}, true)
		require.ErrorContains(t, err, "linked clones")
		assert.Equal(t, offline, errors.Is(err, ErrClonesOffline), cloneHost)
	}
}
