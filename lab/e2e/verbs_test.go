package e2e

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/proxk3s/pulumi-proxk3s/lab"
)

func (s stack) exportedState() string {
	state, err := s.Output(s.Context(), "pulumi", "stack", "export", "--stack", s.name)
	require.NoError(s, err)
	return state
}

// urns lists the URNs in the stack's state. It skips the engine's built-in provider, which holds nothing.
func (s stack) urns() (urns []string) {
	text := s.exportedState()
	var state struct {
		Deployment struct{ Resources []struct{ URN string } }
	}
	require.NoError(s, json.Unmarshal([]byte(text), &state))
	for _, each := range state.Deployment.Resources {
		if !strings.Contains(each.URN, "pulumi:providers:pulumi::") {
			urns = append(urns, each.URN)
		}
	}
	slices.Sort(urns)
	return urns
}

func (s stack) urnEnding(suffix string) string {
	urns := s.urns()
	i := slices.IndexFunc(urns, func(urn string) bool { return strings.HasSuffix(urn, suffix) })
	require.NotEqual(s, -1, i, "state has no %s", suffix)
	return urns[i]
}

// dropFromState removes one resource from state, and keeps those that depend on it.
func (s stack) dropFromState(urn string) {
	text := s.exportedState()
	var state object
	require.NoError(s, json.Unmarshal([]byte(text), &state))
	deployment := state["deployment"].(object)
	deployment["resources"] = slices.DeleteFunc(deployment["resources"].(list), func(each any) bool {
		if dependencies, some := each.(object)["dependencies"].(list); some {
			each.(object)["dependencies"] = slices.DeleteFunc(dependencies,
				func(other any) bool { return other == urn })
		}
		return each.(object)["urn"] == urn
	})
	edited, err := json.Marshal(state)
	require.NoError(s, err)
	s.pulumi("stack", "import", "--file", s.file("state.json", edited))
}

// TestVerbs tries Pulumi's commands and flags on a template and a machine. It needs no cluster, because Pulumi treats a
// cluster's resources in the same way.
func TestVerbs(t *testing.T) {
	const db, template = 171, 9000
	machine := object{"vmId": db, "address": addressOf(db), "clone": "linked", "readyTimeout": "3m"}
	s := newStack(t, edits{"cluster": nil, "machines.db": machine})
	s.up()
	s.shell(db, "echo kept >/data")
	intact := func(s stack) {
		s.Helper()
		require.Equal(s, "kept", s.command("ssh", "db", "cat /data"))
		require.NotEmpty(s, s.vm(template).Config)
	}

	s.then("a state with unknown values is read", func(s stack) {
		revert := s.edit(edits{"machines.db.commands": list{"false"}})
		s.fails(append(slices.Clip(up), "--continue-on-error"))
		s.says(s.pulumi("stack", "export", "--show-secrets"), "04da6b54-80e4-46f7-96ec-b56ff0331ba9")
		revert()
		s.up()
	})

	s.then("nothing that a machine depends on is replaced", func(s stack) {
		for flag, suffixes := range map[string][]string{
			"--replace":        {":ProxmoxClaim::machines-db", "::machines-ssh-seed", "providers:proxk3s::machines"},
			"--target-replace": {"::machines-owner", ":TemplateClaim::ubuntu-9000"},
		} {
			for _, suffix := range suffixes {
				s.fails(append(slices.Clip(up), flag, s.urnEnding(suffix)), "cannot be replaced")
			}
		}
		s.requireNoChanges()
		intact(s)
	})

	s.then("an unfinished template is not copied or used, and a finished one is not provisioned again", func(s stack) {
		s.fails(append(slices.Clip(up), "--replace", s.urnEnding("::ubuntu-provision-9000")),
			"the template is finished")
		revert := s.edit(edits{"machines.db.template": "ubuntu", "templates.second": object{
			"vmId": 9100, "buildAddress": "10.99.0.48", "mirror": lab.MirrorURL + "/ubuntu",
			"copies": object{"pve2": 9101},
		}})
		s.up()
		copied := s.vm(9101)
		s.edit(edits{"templates.second.scripts": list{"false"}})
		s.fails(append(slices.Clip(up), "--continue-on-error"), "scripts[0] failed", "its template is not finished")
		require.NotContains(s, s.vm(9100).Config["description"], "recipe")
		s.fails(append(slices.Clip(up), "--target", s.urnEnding(":TemplateCopy::second-9101")), "not been built")
		require.Equal(s, copied, s.vm(9101))
		revert()
		s.up()
		intact(s)
	})

	s.then("a template that is missing from state is not built again", func(s stack) {
		before := s.vm(template)
		s.dropFromState(s.urnEnding(":TemplateBuild::ubuntu-9000"))
		s.up()
		require.Equal(s, before, s.vm(template))
		intact(s)
	})

	s.then("a template's key is only a label", func(s stack) {
		recipe := object{
			"vmId": template, "release": "24.04", "buildAddress": "10.99.0.49", "mirror": lab.MirrorURL + "/ubuntu",
		}
		s.refuses(edits{"templates": object{"noble": object{"existingVmId": template}}},
			"keep its vmId and recipe, under this key or another")
		s.edit(edits{"templates": object{"noble": recipe}})
		s.up("--expect-no-changes")
		s.requireNoChanges()
		intact(s)
	})

	s.then("protect holds for all, without a preview too", func(s stack) {
		revert := s.edit(edits{"machines.db.protect": true})
		s.up()
		s.refuses(edits{"machines": nil}, "machines.db: is missing, but it is protected")
		before := s.urns()
		s.fails(destroy, "protect")
		s.fails(append(slices.Clip(destroy), "--continue-on-error"), "protect")
		require.Equal(s, before, s.urns())
		intact(s)

		revert()
		s.up()
		s.edit(edits{"machines": nil, "templates": nil})
		s.says(s.up(), "db: all its disks erased", "template noble: delete VM 9000")
		_, left := s.PVE.VM(template)
		require.False(s, left)
	})
}
