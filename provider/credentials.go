package provider

import (
	"cmp"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/k3s"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/shell"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/step"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

// credentials takes what the cluster gives, and asks generate for the rest.
func credentials(cluster *spec.Cluster, generate func(name string) func() spec.Secret) k3s.Credentials {
	ask := func(given spec.Secret, name string) func() spec.Secret {
		if given != "" {
			return func() spec.Secret { return given }
		}
		return generate(name)
	}
	// All three are asked for before any is waited for.
	server, agent, seed := ask(cluster.ServerToken, "server-token"), ask(cluster.AgentToken, "agent-token"), ask(cluster.SSH.PrivateKey, "ssh-seed")
	all := k3s.Credentials{ServerToken: server(), AgentToken: agent(), PrivateKey: seed()}
	if cluster.SSH.PrivateKey == "" || all.PrivateKey == spec.Unknown {
		all.PrivateKey = shell.DeriveKey(string(all.PrivateKey))
	}
	return all
}

func registerCredentials(scope *step.Scope, cluster *spec.Cluster) k3s.Credentials {
	return credentials(cluster, scope.Password)
}

// refuseNewCredentials keeps the cluster to those that its nodes were made with.
func refuseNewCredentials(problems *spec.Problems, past *step.Past, cluster *spec.Cluster, inUse k3s.Credentials) {
	now := credentials(cluster, func(name string) func() spec.Secret {
		return func() spec.Secret { return cmp.Or(step.LastPassword(past, name), "one yet to be generated") }
	})
	const remedy = "cannot change on a running cluster, %s; put back what it was, or remove it if it was generated"
	if now.ServerToken != inUse.ServerToken && cluster.ServerToken != spec.Unknown {
		problems.Add("cluster.serverToken", remedy, "whose data it encrypts")
	}
	if now.AgentToken != inUse.AgentToken && cluster.AgentToken != spec.Unknown {
		problems.Add("cluster.agentToken", remedy, "whose agents it would lock out")
	}
	if shell.PublicKey(now.PrivateKey) != shell.PublicKey(inUse.PrivateKey) && cluster.SSH.PrivateKey != spec.Unknown {
		problems.Add("cluster.ssh.privateKey", remedy, "whose nodes let only that key in (add other keys to authorizedKeys)")
	}
}
