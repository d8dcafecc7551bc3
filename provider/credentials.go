package provider

import (
	"cmp"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/k3s"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/ssh"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/state"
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
	server, agent, seed := ask(declared.ServerToken, "server-token"), ask(declared.AgentToken, "agent-token"),
		ask(declared.PrivateKey, state.KeySeed)
	all := k3s.Credentials{ServerToken: server(), AgentToken: agent(), PrivateKey: seed()}
	if declared.PrivateKey == "" || all.PrivateKey == spec.Unknown {
		all.PrivateKey = ssh.DeriveKey(string(all.PrivateKey))
	}
	// Those in use win over generated ones, which a restore or a lost record may have made other than the cluster's.
	if inUse := p.found.Record.Credentials; p.found.InUse() || p.plan.Cluster.RestoreGeneration > 0 {
		all.ServerToken = cmp.Or(declared.ServerToken, inUse.ServerToken, all.ServerToken)
		all.AgentToken = cmp.Or(declared.AgentToken, inUse.AgentToken, all.AgentToken)
		all.PrivateKey = cmp.Or(declared.PrivateKey, inUse.PrivateKey, all.PrivateKey)
	}
	return all
}

// refuseNewCredentials keeps the cluster to those that its nodes were made with.
func (p *clusterPlan) refuseNewCredentials() {
	declared, inUse := k3s.Declared(p.stack.Cluster), p.found.Record.Credentials
	// Until a cluster has let a server in, its tokens may be wrong, and must be free to be fixed.
	settled := p.stack.Cluster.Join == nil || p.found.Bootstrapped()
	changes := func(declared, inUse spec.Secret) bool {
		return declared != "" && declared != spec.Unknown && inUse != "" && declared != inUse
	}
	const remedy = "cannot change on a running cluster, %s; put back what it was, or remove it"
	if settled && changes(declared.ServerToken, inUse.ServerToken) {
		p.problems.Add("cluster.serverToken", remedy, "whose data it encrypts")
	}
	if settled && changes(declared.AgentToken, inUse.AgentToken) {
		p.problems.Add("cluster.agentToken", remedy, "whose agents it would lock out")
	}
	if changes(declared.PrivateKey, inUse.PrivateKey) &&
		ssh.PublicKey(declared.PrivateKey) != ssh.PublicKey(inUse.PrivateKey) {
		p.problems.Add("cluster.ssh.privateKey", remedy,
			"whose nodes let only that key in (add other keys to authorizedKeys)")
	}
}
