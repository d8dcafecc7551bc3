package e2e

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/proxk3s/pulumi-proxk3s/lab"
)

// urns lists the URNs in the stack's state. It skips the engine's built-in provider, which holds nothing.
func (s stack) urns() (urns []string) {
	text, err := s.Output(s.Context(), "pulumi", "stack", "export", "--stack", s.name)
	require.NoError(s, err)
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
	text, err := s.Output(s.Context(), "pulumi", "stack", "export", "--stack", s.name)
	require.NoError(s, err)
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

// TestLimitedRuns checks that an agent waits for its server during a roll, and in no other run.
func TestLimitedRuns(t *testing.T) {
	const agent = 161
	s := newStack(t, edits{"cluster.pools.worker.count": 1, "cluster.protect": true})
	s.up()
	started := func(s stack) string { return s.shell(agent, "systemctl show --property=InvocationID 'k3s*.service'") }

	s.then("--target and --exclude work after a roll", func(s stack) {
		s.edit(edits{"cluster.pools.worker.restart": 1})
		s.up()
		s.up("--target", s.urnEnding("::cluster-state"))
		s.up("--exclude", s.urnEnding(":NodeDrain::cluster-lab-worker-1"))
	})

	s.then("the server's token is not replaced", func(s stack) {
		before := s.outputs().ServerToken
		s.fails(append(slices.Clip(up), "--replace", s.urnEnding("::cluster-server-token")), "cannot be replaced")
		s.requireNoChanges()
		require.Equal(s, before, s.outputs().ServerToken)
	})

	s.then("no node leaves for a template whose build is excluded", func(s stack) {
		before := started(s)
		revert := s.edit(edits{
			"templates.second": object{
				"vmId": 9100, "buildAddress": "10.99.0.48", "mirror": lab.MirrorURL + "/ubuntu",
			},
			"cluster.pools.server.template": "ubuntu", "cluster.pools.worker.template": "ubuntu",
		})
		s.up()
		_, err := s.PVE.Do("DELETE", "/nodes/pve1/qemu/9100", nil)
		require.NoError(s, err)
		revertRebuild := s.edit(edits{"cluster.pools.worker.template": "second", "cluster.pools.worker.rebuild": 1})
		exclude := slices.Clip(up)
		for _, urn := range s.urns() {
			if strings.HasSuffix(urn, "-9100") {
				exclude = append(exclude, "--exclude", urn)
			}
		}
		s.fails(exclude, "lab-worker-1 was not touched: there is no template 9100")
		require.Equal(s, before, started(s))
		revertRebuild()
		revert()
	})

	s.then("--continue-on-error stops a roll at the node that fails", func(s stack) {
		before := started(s)
		require.Regexp(s, `InvocationID=\w+`, before)
		s.edit(edits{"cluster.pools.server.restart": 1, "cluster.pools.worker.restart": 2})
		revert := s.edit(edits{"cluster.pools.server.waitFor": "false", "cluster.pools.server.readyTimeout": "20s"})
		s.fails(append(slices.Clip(up), "--continue-on-error"), "lab-server-1")
		require.Equal(s, before, started(s))

		// Nor is a node deleted that has not left the cluster.
		keep := s.edit(edits{"cluster.pools.worker": nil})
		s.fails(append(slices.Clip(up), "--continue-on-error"), "no machine is deleted")
		require.Equal(s, before, started(s))
		keep()

		revert()
		s.up()
		require.NotEqual(s, before, started(s))
	})

	s.then("the cluster's protect holds for its template", func(s stack) {
		before := s.urns()
		s.fails(append(slices.Clip(destroy), "--continue-on-error"), "protect")
		require.Equal(s, before, s.urns())
	})
}
