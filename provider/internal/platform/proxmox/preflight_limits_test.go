package proxmox

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/platform/proxmox/pve"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

func TestLimitsOfAnOldHostWithSDN(t *testing.T) {
	t.Parallel()
	host := &hostLimits{
		host: "pve1", status: pve.HostStatus{CPUFlags: []string{"sse4_2", "aes"}},
		bridges: []pve.Bridge{{Name: "plain", VNet: true, RefusesVLANs: true}, {Name: "aware", VNet: true}},
	}
	assert.NoError(t, host.checkCPUType(t.Context(), "x86-64-v2-AES"))
	assert.ErrorContains(t, host.checkCPUType(t.Context(), "x86-64-v3"), "lacks avx2")

	var problems spec.Problems
	for _, bridge := range []string{"plain", "aware"} {
		host.checkNetwork(t.Context(), bridge, spec.Network{Bridge: bridge, VLAN: 7}, &problems)
	}
	assert.Equal(t, spec.Problems{
		{Path: "plain.vlan", Message: "the SDN network plain is not VLAN-aware; make it so, or remove vlan"},
	}, problems)
}
