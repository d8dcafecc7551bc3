package provider

import (
	"cmp"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/facts"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/k3s"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/shell"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/step"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

// credentials takes what the cluster gives, and asks generate for the rest.
func (p *clusterPlan) credentials(generate func(name string) func() spec.Secret) k3s.Credentials {
	declared := k3s.Declared(p.stack.Cluster)
	ask := func(given spec.Secret, name string) func() spec.Secret {
		if given != "" {
			return func() spec.Secret { return given }
		}
		return generate(name)
	}
	// All three are asked for before any is waited for.
	server, agent, seed := ask(declared.ServerToken, "server-token"), ask(declared.AgentToken, "agent-token"), ask(declared.PrivateKey, facts.KeySeed)
	all := k3s.Credentials{ServerToken: server(), AgentToken: agent(), PrivateKey: seed()}
	if declared.PrivateKey == "" || all.PrivateKey == spec.Unknown {
		all.PrivateKey = shell.DeriveKey(string(all.PrivateKey))
	}
	// A restore brings its own tokens, which take the place of those that were generated.
	if inUse := p.found.Memory.Credentials; p.found.Restored != "" || p.found.Charter != nil && p.found.Charter.Epoch > 0 {
		all.ServerToken, all.AgentToken = cmp.Or(declared.ServerToken, inUse.ServerToken), cmp.Or(declared.AgentToken, inUse.AgentToken)
	}
	return all
}

// refuseNewCredentials keeps the cluster to those that its nodes were made with.
func (p *clusterPlan) refuseNewCredentials(past *step.Past) {
	cluster, inUse, problems := p.stack.Cluster, p.found.Memory.Credentials, &p.problems
	// Until a cluster has let a server in, its tokens may be wrong, and must be free to be mended.
	settled := cluster.Join == nil || p.found.Founded()
	now := p.credentials(func(name string) func() spec.Secret {
		return func() spec.Secret { return cmp.Or(step.LastPassword(past, name), "one yet to be generated") }
	})
	const remedy = "cannot change on a running cluster, %s; put back what it was, or remove it if it was generated"
	if settled && now.ServerToken != inUse.ServerToken && now.ServerToken != spec.Unknown {
		problems.Add("cluster.serverToken", remedy, "whose data it encrypts")
	}
	if settled && now.AgentToken != inUse.AgentToken && now.AgentToken != spec.Unknown {
		problems.Add("cluster.agentToken", remedy, "whose agents it would lock out")
	}
	if shell.PublicKey(now.PrivateKey) != shell.PublicKey(inUse.PrivateKey) && cluster.SSH.PrivateKey != spec.Unknown {
		problems.Add("cluster.ssh.privateKey", remedy, "whose nodes let only that key in (add other keys to authorizedKeys)")
	}
}
