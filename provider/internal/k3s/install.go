package k3s

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/pulumi/pulumi-command/sdk/go/command/remote"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumix"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/guest"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/plan"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/resolve"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/shell"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/step"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

// install registers the Command that prepares a guest. It has no delete and no triggers: any change
// runs it again in place, and it restarts nothing.
func (g *Graph) install(n *plan.Node, host Host, machine pulumix.Output[Host], opts ...pulumi.ResourceOption) pulumi.Resource {
	logins := guest.OwnLogins
	if n.Existing != nil {
		logins = guest.AddLogins
	}
	source, values := stagedScript, g.installValues(n, host)
	if !resolve.LocalMirror(g.Cluster) {
		source, values["url"], values["images"] = Download, resolve.ReleaseURL(n.Version, g.Cluster.Mirror), flag(g.Cluster.Images)
	}
	last := lastInstall(g.Memory.past, n.Name).Stdin
	was := valuesOf(last)
	if was["roll"] == values["roll"] {
		values["service"] = was["service"]
	}
	line, input := host.Launch(source+logins+installScript, values)
	if sameInstall(last, input) {
		input = last
	}
	command, err := remote.NewCommand(g.Scope.Ctx, g.Scope.Name(n.Name), &remote.CommandArgs{
		Connection:             connection(host.Host, machine),
		Create:                 pulumi.String(line),
		Stdin:                  pulumi.ToSecret(pulumi.String(input)).(pulumi.StringOutput),
		Logging:                remote.LoggingStderr,
		AddPreviousOutputInEnv: pulumi.Bool(false),
	}, g.Scope.Options(append(opts, pulumi.AdditionalSecretOutputs([]string{"stdin"}))...)...)
	g.Scope.Check(err)
	return command
}

func (g *Graph) installValues(n *plan.Node, host Host) shell.Values {
	config := maps.Clone(n.Config)
	config["token"] = string(g.Credentials.AgentToken)
	if n.IsServer() {
		config["token"], config["agent-token"] = string(g.Credentials.ServerToken), config["token"]
	}
	ssh := g.Cluster.SSH
	values := shell.Values{
		"version": string(n.Version),
		"config":  toYAML(config),
		"unit":    host.unit(),
		"service": strings.ReplaceAll(serviceFile, "ROLE", string(n.Pool.Role)),
		"user":    host.User,
		"keys":    strings.Join(append([]string{shell.PublicKey(g.Credentials.PrivateKey)}, ssh.AuthorizedKeys...), "\n"),
		// Each roll writes the files again, to undo what was edited by hand.
		"roll": strconv.Itoa(n.Turn.Roll),
		"had":  string(n.Was.Has()),
	}
	if n.Existing == nil {
		values["password"] = string(ssh.ConsolePassword)
	}
	for name, content := range n.ConfigFiles {
		values[resolve.ConfigFolder+name] = content
	}
	maps.Copy(values, resolve.NodeEnvironment(g.Cluster))
	return values
}

func connection(host shell.Host, machine pulumix.Output[Host]) *remote.ConnectionArgs {
	learnt := func(get func(Host) string) pulumi.StringOutput {
		return pulumix.Cast[pulumi.StringOutput](pulumix.Apply(machine, get))
	}
	connection := &remote.ConnectionArgs{
		Host: learnt(func(h Host) string { return h.Address }), HostKey: learnt(func(h Host) string { return h.HostKey }),
		Port: pulumi.Float64(cmp.Or(host.Port, 22)), User: pulumi.String(host.User), PrivateKey: unlessEmpty(host.PrivateKey), Password: unlessEmpty(host.Password),
	}
	if b := host.Bastion; b != nil {
		connection.Proxy = &remote.ProxyConnectionArgs{
			Host: pulumi.String(b.Address), Port: pulumi.Float64(b.Port), User: pulumi.String(b.User), HostKey: pulumi.String(b.HostKey),
			PrivateKey: unlessEmpty(b.PrivateKey), Password: unlessEmpty(b.Password),
		}
	}
	return connection // The SDK makes all of it a secret.
}

func unlessEmpty(secret spec.Secret) pulumi.StringPtrInput {
	if secret == "" {
		return nil
	}
	return pulumi.String(secret)
}

// installRecord is what state keeps of a node's Command.
type installRecord struct {
	// Stdin is its script and values.
	Stdin string
	// Stdout is the version that it installed.
	Stdout spec.Version
}

func lastInstall(past *step.Past, name string) installRecord {
	return *cmp.Or(step.Outputs[installRecord](past, "command:remote:Command", name), &installRecord{})
}

// LastRoll is the one that a node's Command last ran for, or 0.
func LastRoll(past *step.Past, name string) int {
	roll, _ := strconv.Atoi(valuesOf(lastInstall(past, name).Stdin)["roll"]) // What is none counts as 0.
	return roll
}

// sameInstall compares two inputs by what the user declared, so that a release can change the script and its other
// values without touching a node. Whatever else the user can change takes a roll.
func sameInstall(a, b string) bool {
	before, after := valuesOf(a), valuesOf(b)
	differs := func(name string) bool { return before[name] != after[name] }
	return !slices.ContainsFunc([]string{"sudo", "roll", "config", "user", "keys", "password"}, differs)
}

// valuesOf undoes shell.Host.Launch. It gives the password for sudo as one more value.
func valuesOf(input string) shell.Values {
	fields, values := strings.Split(strings.TrimSuffix(input, "\x00\x00"), "\x00"), shell.Values{}
	if len(fields)%2 == 0 {
		values["sudo"], fields = fields[0], fields[1:]
	}
	for pair := range slices.Chunk(fields[1:], 2) {
		values[pair[0]] = pair[1]
	}
	return values
}
