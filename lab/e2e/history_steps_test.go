//go:build soak

package e2e

import (
	"encoding/json"
	"path/filepath"
	"regexp"
	"slices"
	"time"

	"github.com/stretchr/testify/require"
)

// historySteps are what a seed picks from. None but a targeted destroy asks for a disk to be erased.
var historySteps = []func(*history){
	func(h *history) { h.limitedUp("--target", "--target-dependents") },
	func(h *history) { h.limitedUp("--exclude", "--exclude-dependents") },
	func(h *history) { h.limitedUp("--replace", "--refresh") },
	(*history).continuedUp,
	(*history).killedUp,
	(*history).killedUp,
	(*history).refresh,
	func(h *history) { h.blindly(h.refresh) },
	(*history).failedDestroy,
	(*history).targetedDestroy,
	(*history).importOlderState,
}

// export saves the state, and returns its path.
func (h *history) export() string {
	file := filepath.Join(h.Dir, "state-"+time.Now().Format("150405.000")+".json")
	h.pulumi("stack", "export", "--file", file)
	return file
}

func (h *history) importOlderState() {
	age := h.random.IntN(min(4, len(h.states)))
	h.Logf("the state from %d steps ago", age+1)
	_, err := h.try("stack", "import", "--file", h.states[max(0, len(h.states)-2-age)])
	require.NoError(h, err)
}

// ofNodes matches the resources of the cluster and of the machine, without their providers.
var ofNodes = regexp.MustCompile(`:(K3sCluster|Machine)\$(proxk3s|proxmoxve|command|random):`)

// resources lists them in an order that the seed decides.
func (h *history) resources() (urns []string) {
	text, err := h.Output(h.Context(), "pulumi", "stack", "export", "--stack", h.name)
	require.NoError(h, err)
	var state struct {
		Deployment struct{ Resources []struct{ URN string } }
	}
	require.NoError(h, json.Unmarshal([]byte(text), &state))
	for _, resource := range state.Deployment.Resources {
		if ofNodes.MatchString(resource.URN) {
			urns = append(urns, resource.URN)
		}
	}
	require.NotEmpty(h, urns)
	slices.Sort(urns)
	h.random.Shuffle(len(urns), func(i, j int) { urns[i], urns[j] = urns[j], urns[i] })
	return urns
}

// limitedUp gives a flag some resource, and adds another flag half of the time.
func (h *history) limitedUp(flag, other string) {
	flags := []string{flag, h.resources()[0], other}
	_, _ = h.try(slices.Concat(up, flags[:2+h.random.IntN(2)])...) // It may refuse.
}

// continuedUp goes on past a node that does not come back. Its cause is then fixed.
func (h *history) continuedUp() {
	h.counter++
	pool, id := "cluster.pools.worker", diskAgent
	if h.random.IntN(2) == 0 {
		pool, id = "cluster.pools.server", 152
	}
	h.set(edits{keyOf(id) + ".restart": h.counter})
	defer h.set(edits{pool + ".waitFor": "false", pool + ".readyTimeout": "30s"})()
	_, err := h.try(append(slices.Clone(up), "--continue-on-error")...)
	require.Error(h, err)
}

// killedUp has a roll to do, and does not live to finish it.
func (h *history) killedUp() {
	h.counter++
	h.set(edits{keyOf(151+h.random.IntN(3)) + ".restart": h.counter})
	lines := 1 + h.random.IntN(14)
	h.Log("$ pulumi up")
	run := h.cutShort(cut{
		at:    func(string) bool { lines--; return lines == 0 },
		delay: time.Duration(h.random.IntN(1500)) * time.Millisecond,
		last:  nth(1, `:Kubeconfig (\S+)`),
		way:   ways[h.random.IntN(len(ways))],
	}, up...)
	require.Error(h, run.err, run.output)
	if !run.reached {
		h.Logf("it failed before it was stopped:\n%s", run.output)
	}
}

// It may refuse.
func (h *history) refresh() { _, _ = h.try("refresh", "--yes", "--skip-preview", "--suppress-outputs") }

// blindly runs do while the token may see no VM.
func (h *history) blindly(do func()) {
	grant := func(verb string) {
		h.Log("$ pveum acl", verb, "/vms")
		_, err := h.PVE.Pveum("acl", verb, "/vms", "--users", "proxk3s@pve", "--roles", "Proxk3sVMs")
		require.NoError(h, err)
	}
	grant("delete")
	defer grant("modify")
	do()
}

// failedDestroy can delete no VM, but drops whatever records it gets to.
func (h *history) failedDestroy() {
	flags := [][]string{nil, {"--continue-on-error"}}[h.random.IntN(2)]
	h.blindly(func() {
		_, err := h.try(slices.Concat(destroy, flags)...)
		require.Error(h, err)
	})
}

var deletedClaim = regexp.MustCompile(`:(?:Template|Proxmox)Claim (\S+) delete`)

// targetedDestroy takes a resource and its dependents. Among them may be the VM of one server, while the others are up.
func (h *history) targetedDestroy() {
	servers := map[string]int{"cluster-lab-server-1": 151, "cluster-lab-server-2": 152, "cluster-lab-server-3": 153}
	candidates := h.resources()
	// One of a server's claims comes first half of the time, as few resources are such.
	claim := slices.IndexFunc(candidates, regexp.MustCompile(`:ProxmoxClaim::cluster-lab-server`).MatchString)
	if h.random.IntN(2) == 0 && claim >= 0 {
		candidates[0], candidates[claim] = candidates[claim], candidates[0]
	}
	for _, urn := range candidates {
		flags := []string{"--target", urn, "--target-dependents"}
		preview, err := h.tryPulumi(slices.Concat([]string{"destroy", "--preview-only"}, flags)...)
		claims := map[string]bool{}
		for _, match := range deletedClaim.FindAllStringSubmatch(preview, -1) {
			claims[match[1]] = true
		}
		server := 0
		for name := range claims {
			server = servers[name]
		}
		if err != nil || len(claims) > 1 || len(claims) == 1 && (server == 0 || !h.untouched) {
			continue
		}
		h.dispensable[server] = true
		_, _ = h.try(slices.Concat(destroy, flags)...) // It may refuse.
		return
	}
	h.Log("each resource has a VM among its dependents")
}
