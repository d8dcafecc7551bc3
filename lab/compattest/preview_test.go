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

// firstUp has the steps that the first `up` on a release's state may take, by type. None of them touches K3s or a disk.
var firstUp = map[string]map[string][]string{
	"0.1.0": {
		// The claims write each machine's record, and the charter pins the add-ons' versions.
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

// disruption matches the words in which a plan says that a node goes down.
var disruption = regexp.MustCompile(`drain|reboot|restart|erase|create|install|change K3s|bootstrap|join|remove`)

// harms lists what the preview would do to a release's state beyond firstUp.
func (p preview) harms(release string) (harms []string) {
	for _, step := range p.Steps {
		if !step.harmless(release) {
			harms = append(harms, fmt.Sprint(step.Op, " ", step.URN, " ", step.DetailedDiff))
		}
	}
	for _, said := range p.Diagnostics {
		// The warnings are of nodes that do not answer, and may advise a restart.
		if said.Severity != "warning" && disruption.MatchString(strings.ReplaceAll(said.Message, "no restart", "")) {
			harms = append(harms, strings.TrimSpace(said.Message))
		}
	}
	return harms
}

func (s previewStep) harmless(release string) bool {
	types := strings.Split(s.URN, "::")[2]
	own := types[strings.LastIndex(types, "$")+1:]
	switch {
	case s.Op == "same":
		return true
	case s.Op == "update" && strings.HasPrefix(own, "pulumi:providers:"):
		return true // It takes the token and CA of this lab, and a newer version, in place.
	case s.Op == "create" && !s.NewState.Custom:
		return firstUp[release] != nil // A marker that is a component runs nothing.
	}
	return slices.Contains(firstUp[release][s.Op], strings.TrimPrefix(own, "proxk3s:index:"))
}

func TestOnlyTheFirstUpsOwnStepsAreHarmless(t *testing.T) {
	step := func(op, kind string) preview {
		urn := "urn:pulumi:lab::k3s::proxk3s:index:K3sCluster$" + kind + "::cluster-lab-server-1"
		return preview{Steps: []previewStep{{Op: op, URN: urn, NewState: struct{ Custom bool }{true}}}}
	}
	require.Empty(t, step("update", "proxk3s:index:ProxmoxClaim").harms("0.1.0"))
	require.NotEmpty(t, step("update", "proxk3s:index:ProxmoxClaim").harms("9.9.9"))
	for _, op := range []string{"create", "replace", "delete"} {
		require.NotEmpty(t, step(op, "proxk3s:index:ProxmoxClaim").harms("0.1.0"), op)
	}
	for _, kind := range []string{
		"NodeDrain", "MachineState", "ProxmoxBoot", "LibvirtDomain", "NodeSetup", "NodeReady", "TemplateClaim",
	} {
		require.NotEmpty(t, step("update", "proxk3s:index:"+kind).harms("0.1.0"), kind)
	}
	for _, kind := range []string{"command:remote:Command", "proxmoxve:VM/virtualMachine:VirtualMachine"} {
		require.NotEmpty(t, step("update", kind).harms("0.1.0"), kind)
	}
	said := func(message string) preview { return preview{Diagnostics: []diagnostic{{"info", message}}} }
	require.Empty(t, said("lab-server-1: update its record, no restart").harms("0.1.0"))
	require.NotEmpty(t, said("lab-server-1: restart K3s").harms("0.1.0"))
}
