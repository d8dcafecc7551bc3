//go:build soak

package e2e

import (
	"encoding/json"
	"path/filepath"
	"regexp"
	"slices"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/proxk3s/pulumi-proxk3s/lab/pve"
)

// historySteps are the steps that a seed picks from. Only the targeted destroy asks for a disk to be erased.
var historySteps = []func(*history){
	func(h *history) { h.limitedUp("--target", "--target-dependents") },
	func(h *history) { h.limitedUp("--exclude", "--exclude-dependents") },
	func(h *history) { h.limitedUp("--replace", "--refresh") },
	(*history).continuedUp,
	(*history).killedUp,
	(*history).killedUp,
	(*history).refresh,
	func(h *history) { h.withoutVMAccess(h.refresh) },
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

// resources returns the URNs that ofNodes matches, in an order that the seed decides.
func (h *history) resources() (urns []string) {
	text := h.exportedState()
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

// limitedUp runs up with flag set to a random resource. Half of the time, it adds the other flag.
func (h *history) limitedUp(flag, other string) {
	flags := []string{flag, h.resources()[0], other}
	_, _ = h.try(slices.Concat(up, flags[:2+h.random.IntN(2)])...) // It is allowed to fail.
}

// continuedUp runs up with --continue-on-error while a node does not become ready. It then removes the cause.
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

// killedUp starts a roll, and stops Pulumi before the roll is finished.
func (h *history) killedUp() {
	h.counter++
	h.set(edits{keyOf(151+h.random.IntN(3)) + ".restart": h.counter})
	lines := 1 + h.random.IntN(14)
	h.Log("$ pulumi up")
	run := h.runInterrupted(interruption{
		at:     func(string) bool { lines--; return lines == 0 },
		delay:  time.Duration(h.random.IntN(1500)) * time.Millisecond,
		last:   nth(1, `:Kubeconfig (\S+)`),
		method: stopMethods[h.random.IntN(len(stopMethods))],
	}, up...)
	require.Error(h, run.err, run.output)
	if !run.reached {
		h.Logf("it failed before it was stopped:\n%s", run.output)
	}
}

// refresh runs `pulumi refresh`, which may fail.
func (h *history) refresh() { _, _ = h.try("refresh", "--yes", "--skip-preview", "--suppress-outputs") }

// withoutVMAccess runs do while the token has no privileges on any VM.
func (h *history) withoutVMAccess(do func()) {
	grant := func(verb string) {
		h.Log("$ pveum acl", verb, "/vms")
		_, err := h.PVE.Pveum("acl", verb, "/vms", "--users", "proxk3s@pve", "--roles", "Proxk3sVMs")
		require.NoError(h, err)
	}
	grant("delete")
	defer grant("modify")
	do()
}

// failedDestroy runs a destroy that cannot delete any VM. It still drops other resources from state.
func (h *history) failedDestroy() {
	flags := [][]string{nil, {"--continue-on-error"}}[h.random.IntN(2)]
	h.withoutVMAccess(func() {
		_, err := h.try(slices.Concat(destroy, flags)...)
		require.Error(h, err)
	})
}

var deletedClaim = regexp.MustCompile(`:(?:Template|Proxmox)Claim (\S+) delete`)

// targetedDestroy destroys one resource and its dependents. They may include the VM of one server, but only while the
// other servers are up.
func (h *history) targetedDestroy() {
	servers := map[string]int{"cluster-lab-server-1": 151, "cluster-lab-server-2": 152, "cluster-lab-server-3": 153}
	candidates := h.resources()
	// Few resources are claims of servers, so move one to the front half of the time.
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
		h.mayLoseDisk[server] = true
		_, _ = h.try(slices.Concat(destroy, flags)...) // It is allowed to fail.
		return
	}
	h.Log("each resource has a VM among its dependents")
}

// wholeClusterEdits are refused while other work is unfinished, so one of them ends each history. Its first run is
// killed.
var wholeClusterEdits = []func(*history){
	func(h *history) { h.rotate("sshKey") },
	func(h *history) { h.rotate("tokens") },
	func(h *history) {
		start := h.set(edits{"cluster.stopped": true})
		h.killAt(pve.Fault{Method: "POST", Path: "/nodes/*/qemu/*/status/shutdown", Count: 1 + h.random.IntN(4)})
		start()
		h.converge()
	},
}

func (h *history) rotate(what string) {
	h.counter++
	h.set(edits{"cluster.rotate." + what: h.counter})
	run := h.runInterrupted(interruption{
		at:     nth(1, `:ClusterState (\S+) updating`),
		delay:  time.Duration(h.random.IntN(3000)) * time.Millisecond,
		last:   nth(1, `:(?:Kubeconfig|Command) (\S+) updated`),
		method: stopMethods[h.random.IntN(len(stopMethods))],
	}, up...)
	h.Log(run.err)
	h.converge()
	h.states = nil // No node lets in a state from before a new key.
}
