package plugins_test

import (
	"maps"
	"testing"

	"github.com/stretchr/testify/assert"
)

func remoteCommand(name string, d *sshd, properties object) *declaration {
	properties["connection"] = maps.Clone(d.connection)
	// The SDK adds this option to every Command.
	return &declaration{
		Type: "command:remote:Command", Name: name, Properties: properties, ReplaceOnChanges: []string{"triggers[*]"},
	}
}

func TestCommandLifecycle(t *testing.T) {
	t.Parallel()
	d := newSSHD(t)
	first := remoteCommand("first", d, object{
		"create": "cat", "delete": ": old", "stdin": secret("hush\n"), "triggers": []any{1}, "logging": "none",
	})
	second := remoteCommand("second", d, object{"triggers": []any{output("first.stdout")}})
	s := newStack(t, first, second)

	assert.NotContains(t, s.run("up"), "hush")
	assert.Equal(t, []string{"cat"}, d.ran())
	assert.EqualValues(t, 1, d.dials.Load(), "neither a preview nor a Command without a script dials")
	state := s.state()["first"]
	assert.Equal(t, "hush", state.Outputs["stdout"], "a secret input leaves the output plain")
	assert.Equal(t, "hush\n", reveal(t, state.Outputs["stdin"]))
	assert.Contains(t, reveal(t, state.Inputs["connection"]), "privateKey")
	assert.Contains(t, reveal(t, state.Outputs["connection"]), "privateKey")

	s.refresh()
	assert.Empty(t, s.plan())

	first.Properties["connection"].(object)["perDialTimeout"] = 5
	assert.Equal(t, []string{"update first", "create-replacement second", "delete-replaced second"}, s.plan())
	assert.Contains(t, s.up(), "Unable to set 'PULUMI_COMMAND_STDOUT'")
	assert.Equal(t, []string{"cat"}, d.ran(), "an update falls back on create")

	maps.Copy(first.Properties, object{"update": "echo $((6*7))", "logging": "stdout", "addPreviousOutputInEnv": false})
	out := s.up()
	assert.Contains(t, out, " 42")
	assert.NotContains(t, out, "Unable to set")
	assert.Equal(t, []string{"echo $((6*7))"}, d.ran())

	maps.Copy(first.Properties, object{"triggers": []any{2}, "delete": ": new"})
	s.up()
	s.destroy()
	assert.Equal(t, []string{"cat", ": old", ": new"}, d.ran(), "the old delete follows the new create")
}

func TestCommandFailures(t *testing.T) {
	t.Parallel()
	script, stranger, booting, bastion, behind := newSSHD(t), newSSHD(t), newSSHD(t), newSSHD(t), newSSHD(t)
	stranger.connection["hostKey"] = script.connection["hostKey"]
	booting.hangUps.Store(2)
	behind.connection["proxy"] = bastion.connection
	s := newStack(t,
		remoteCommand("script", script, object{"create": "cat; exit 7", "stdin": "shown", "logging": "none"}),
		remoteCommand("variable", script, object{"create": "true", "environment": object{"A": "b"}}),
		remoteCommand("stranger", stranger, object{"create": "true"}),
		remoteCommand("booting", booting, object{"create": "true"}),
		remoteCommand("behind", behind, object{"create": "true"}),
	)
	out := s.fail("up", "--skip-preview", "--continue-on-error")

	assert.Regexp(t, `Process exited with status 7: running "cat; exit 7":\s+shown`, out)
	assert.Contains(t, out, `could not set environment variable "A"`)
	assert.Contains(t, out, "after 2 failed attempts: ssh: handshake failed: ssh: host key mismatch")
	assert.EqualValues(t, 3, stranger.dials.Load())
	assert.Equal(t, []string{"true"}, booting.ran())
	assert.Equal(t, []string{"true"}, behind.ran())
	assert.EqualValues(t, 1, bastion.dials.Load())
	assert.NotContains(t, s.state(), "script")

	behind.hangUps.Store(1)
	s.resources = []*declaration{remoteCommand("booting-behind", behind, object{"create": "true"})}
	assert.Contains(t, s.failedUp(), "proxy: after 2 failed attempts",
		"behind a bastion, one dropped handshake is final")

	s.env = []string{"SSH_AUTH_SOCK=" + s.dir + "/gone"}
	assert.Contains(t, s.failedUp(), "/gone: connect: no such file or directory")
}
