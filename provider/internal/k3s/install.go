package k3s

import (
	"cmp"
	"maps"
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
	line, input := host.Launch(source+logins+installScript, values)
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
		// Unread, but each roll must write the files again, to undo what was edited by hand.
		"roll": strconv.Itoa(n.Turn.Roll),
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

func installed(past *step.Past, name string) spec.Version {
	if last := step.Outputs[struct{ Stdout spec.Version }](past, "command:remote:Command", name); last != nil {
		return last.Stdout
	}
	return ""
}
