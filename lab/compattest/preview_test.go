package compattest

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// firstUp lists what the first `up` on a release's state may do: the resource types, by release and operation. None of
// these operations touches K3s or a disk.
var firstUp = map[string]map[string][]string{
	"0.1.0": {
		// The claims write each machine's record, and ClusterState pins the versions of the add-ons.
		"update": {"ProxmoxClaim", "LibvirtClaim", "HostClaim", "ClusterState"},
		"create": {"Format", "ProxmoxDestroyCheck"},
	},
}

// preview is what `pulumi preview --json` prints.
type preview struct {
	Steps       []previewStep
	Diagnostics []diagnostic
}

type previewStep struct {
	Op, URN      string
	NewState     struct{ Custom bool }
	DetailedDiff map[string]any
}

type diagnostic struct{ Severity, Message string }

func (s *stack) preview() (p preview) {
	require.NoError(s, json.Unmarshal(s.pulumi(nil, "preview", "--json", "--show-sames"), &p))
	require.True(s, slices.ContainsFunc(p.Steps, func(step previewStep) bool {
		return step.NewState.Custom
	}), "no resource in %v", p)
	return p
}

// disruption matches the words that a plan uses when a node goes down.
var disruption = regexp.MustCompile(`drain|reboot|restart|erase|create|install|change K3s|bootstrap|join|remove`)

// violations lists what the preview would do to a release's state that firstUp does not allow.
func (p preview) violations(release string) (violations []string) {
	for _, step := range p.Steps {
		if !step.allowed(release) {
			violations = append(violations, fmt.Sprint(step.Op, " ", step.URN, " ", step.DetailedDiff))
		}
	}
	for _, entry := range p.Diagnostics {
		// Warnings are skipped. They are about nodes that do not answer, and may advise a restart.
		if entry.Severity != "warning" && disruption.MatchString(strings.ReplaceAll(entry.Message, "no restart", "")) {
			violations = append(violations, strings.TrimSpace(entry.Message))
		}
	}
	return violations
}

func (s previewStep) allowed(release string) bool {
	types := strings.Split(s.URN, "::")[2]
	own := types[strings.LastIndex(types, "$")+1:]
	switch {
	case s.Op == "same":
		return true
	case s.Op == "update" && strings.HasPrefix(own, "pulumi:providers:"):
		return true // A provider is updated in place, with this lab's token and CA and a newer version.
	case s.Op == "create" && !s.NewState.Custom:
		return firstUp[release] != nil // A new component is only a marker, and runs nothing.
	}
	return slices.Contains(firstUp[release][s.Op], strings.TrimPrefix(own, "proxk3s:index:"))
}

func TestFirstUpAllowsOnlyItsListedOperations(t *testing.T) {
	step := func(op, kind string) preview {
		urn := "urn:pulumi:lab::k3s::proxk3s:index:K3sCluster$" + kind + "::cluster-lab-server-1"
		return preview{Steps: []previewStep{{Op: op, URN: urn, NewState: struct{ Custom bool }{true}}}}
	}
	require.Empty(t, step("update", "proxk3s:index:ProxmoxClaim").violations("0.1.0"))
	require.NotEmpty(t, step("update", "proxk3s:index:ProxmoxClaim").violations("9.9.9"))
	for _, op := range []string{"create", "replace", "delete"} {
		require.NotEmpty(t, step(op, "proxk3s:index:ProxmoxClaim").violations("0.1.0"), op)
	}
	for _, kind := range []string{
		"NodeDrain", "MachineState", "ProxmoxBoot", "LibvirtDomain", "NodeSetup", "NodeReady", "TemplateClaim",
	} {
		require.NotEmpty(t, step("update", "proxk3s:index:"+kind).violations("0.1.0"), kind)
	}
	for _, kind := range []string{"command:remote:Command", "proxmoxve:VM/virtualMachine:VirtualMachine"} {
		require.NotEmpty(t, step("update", kind).violations("0.1.0"), kind)
	}
	withMessage := func(message string) preview { return preview{Diagnostics: []diagnostic{{"info", message}}} }
	require.Empty(t, withMessage("lab-server-1: update its record, no restart").violations("0.1.0"))
	require.NotEmpty(t, withMessage("lab-server-1: restart K3s").violations("0.1.0"))
}
