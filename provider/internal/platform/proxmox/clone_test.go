package proxmox

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/platform/proxmox/pve"
)

func TestARecordThatTheProviderWouldRefuseIsNotRegisteredAgain(t *testing.T) {
	t.Parallel()
	for outputs, usable := range map[string]bool{
		`null`: false,
		`{"agent": {"type": "virtio"}, "cpu": {"type": "host"}}`: true,
		`{"agent": {"type": ""}, "cpu": {"type": "host"}}`:       false,
		`{"cpu": {"type": "EPYC-Genoa"}}`:                        false,
	} {
		var record *cloneRecord
		require.NoError(t, json.Unmarshal([]byte(outputs), &record))
		assert.Equal(t, usable, record.usable(), outputs)
	}
}

func TestARebuildKeepsTheOptionsOfTheGuestAgent(t *testing.T) {
	t.Parallel()
	r := rebuild{claimParams: claimParams{Request: Request{ISO: "local:iso/a.iso"}}}
	has := pve.Config{"agent": "enabled=1,type=virtio"}
	assert.NotContains(t, r.settingChanges(has, pve.Config{"agent": "1"}), "agent")
	assert.Equal(t, "enabled=0,type=virtio", r.settingChanges(has, pve.Config{})["agent"])
}
