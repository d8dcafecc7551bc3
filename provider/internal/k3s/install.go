package k3s

import (
	"maps"
	"strconv"
	"strings"

	"github.com/pulumi/pulumi-command/sdk/go/command/remote"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumix"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/plan"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/shell"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/step"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

// install registers the Command that prepares a guest. It has no delete and no triggers: any change
// runs it again in place, and it restarts nothing.
func (g *Graph) install(n *plan.Node, host Host, machine pulumix.Output[shell.Host]) pulumi.Resource {
	hostKey := pulumix.Cast[pulumi.StringOutput](pulumix.Apply(machine, func(h shell.Host) string { return h.HostKey }))
	command, err := remote.NewCommand(g.Scope.Ctx, g.Scope.Name(n.Name), &remote.CommandArgs{
		Connection:             connection(host.Host, hostKey),
		Create:                 pulumi.String(shell.Launcher),
		Stdin:                  pulumi.ToSecret(pulumi.String((Download + installScript).Input(g.installValues(n, host)))).(pulumi.StringOutput),
		Logging:                remote.LoggingStderr,
		AddPreviousOutputInEnv: pulumi.Bool(false),
	}, g.Scope.Options(pulumi.AdditionalSecretOutputs([]string{"stdin"}))...)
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
	return shell.Values{
		"version":  string(n.Version),
		"url":      n.Version.URL(g.Cluster.Mirror),
		"config":   toYAML(config),
		"unit":     host.unit(),
		"service":  strings.ReplaceAll(serviceFile, "ROLE", string(n.Pool.Role)),
		"user":     ssh.User,
		"keys":     strings.Join(append([]string{shell.PublicKey(host.PrivateKey)}, ssh.AuthorizedKeys...), "\n"),
		"password": string(ssh.ConsolePassword),
		// Unread, but each roll must write the files again, to undo what was edited by hand.
		"roll": strconv.Itoa(n.Turn.Roll),
	}
}

func connection(host shell.Host, hostKey pulumi.StringOutput) *remote.ConnectionArgs {
	connection := &remote.ConnectionArgs{
		Host: pulumi.String(host.Address), User: pulumi.String(host.User), PrivateKey: pulumi.String(host.PrivateKey), HostKey: hostKey,
	}
	if b := host.Bastion; b != nil {
		proxy := &remote.ProxyConnectionArgs{
			Host: pulumi.String(b.Address), Port: pulumi.Float64(b.Port), User: pulumi.String(b.User), HostKey: pulumi.String(b.HostKey),
		}
		if b.PrivateKey != "" {
			proxy.PrivateKey = pulumi.String(b.PrivateKey)
		}
		if b.Password != "" {
			proxy.Password = pulumi.String(b.Password)
		}
		connection.Proxy = proxy
	}
	return connection // The SDK makes all of it a secret.
}

func installed(past *step.Past, name string) spec.Version {
	if last := step.Outputs[struct{ Stdout spec.Version }](past, "command:remote:Command", name); last != nil {
		return last.Stdout
	}
	return ""
}
