package proxmoxve

import (
	"context"
	"net"
	"strings"
	"time"

	"github.com/proxk3s/pulumi-proxk3s/lab/plugins/bridge"
)

type guestInterface struct {
	Name      string
	MAC       string `json:"hardware-address"`
	Addresses []struct {
		IP     string `json:"ip-address"`
		Family string `json:"ip-address-type"`
	} `json:"ip-addresses"`
}

// readAgent records the guest's interfaces. If the VM's config enables the agent, that takes up to agent.timeout,
// and replaces macAddresses with what the agent said, if anything.
func (v *vm) readAgent(ctx context.Context) {
	names, macs, addresses := []any{}, []any{}, map[string][]any{}
	if agent := bridge.Child(v.state, "agent"); agent["enabled"] == true && v.state["started"] == true {
		timeout, _ := time.ParseDuration(bridge.Text(agent, "timeout"))
		for _, nic := range v.awaitInterfaces(ctx, timeout.Truncate(time.Second)) {
			names, macs = append(names, nic.Name), append(macs, strings.ToUpper(nic.MAC))
			own := map[string][]any{}
			for _, a := range nic.Addresses {
				own[a.Family] = append(own[a.Family], a.IP)
			}
			for _, family := range []string{"ipv4", "ipv6"} {
				addresses[family] = append(addresses[family], own[family])
			}
		}
		v.state["macAddresses"] = macs
	}
	v.state["networkInterfaceNames"] = names
	v.state["ipv4Addresses"], v.state["ipv6Addresses"] = addresses["ipv4"], addresses["ipv6"]
}

// awaitInterfaces waits for a global address. No error is reported, not even a missing privilege or the timeout.
func (v *vm) awaitInterfaces(ctx context.Context, timeout time.Duration) []guestInterface {
	for end := time.Now().Add(timeout); time.Now().Before(end) && ctx.Err() == nil; {
		var reply struct{ Result []guestInterface }
		_ = v.do(ctx, "GET", v.path("agent/network-get-interfaces"), nil, &reply)
		for _, nic := range reply.Result {
			for _, a := range nic.Addresses {
				if nic.Name != "lo" && net.ParseIP(a.IP).IsGlobalUnicast() {
					return reply.Result
				}
			}
		}
		_ = sleep(ctx, min(5*time.Second, time.Until(end)))
	}
	return nil
}
