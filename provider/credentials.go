package provider

import (
	"cmp"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/k3s"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/ssh"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/state"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

// credentials returns the credentials that the stack declares, and calls generate for the missing ones.
func (p *clusterPlan) credentials(generate func(name string) func() spec.Secret) k3s.Credentials {
	declared := k3s.DeclaredCredentials(p.stack.Cluster)
	ask := func(given spec.Secret, name string) func() spec.Secret {
		if given != "" {
			return func() spec.Secret { return given }
		}
		return generate(name)
	}
	// Request all three before waiting for any, so that they are generated in parallel.
	server := ask(declared.ServerToken, "server-token")
	agent := ask(declared.AgentToken, "agent-token")
	seed := ask(declared.PrivateKey, state.KeySeed)
	all := k3s.Credentials{ServerToken: server(), AgentToken: agent(), PrivateKey: seed()}
	if declared.PrivateKey == "" || all.PrivateKey == spec.Unknown {
		all.PrivateKey = ssh.DeriveKey(string(all.PrivateKey))
	}
	// Prefer the credentials in use to generated ones. After a restore or a lost record, the two may differ.
	if inUse := p.observed.Record.Credentials; p.observed.InUse() || p.plan.Cluster.RestoreGeneration > 0 {
		all.ServerToken = cmp.Or(declared.ServerToken, inUse.ServerToken, all.ServerToken)
		all.AgentToken = cmp.Or(declared.AgentToken, inUse.AgentToken, all.AgentToken)
		all.PrivateKey = cmp.Or(declared.PrivateKey, inUse.PrivateKey, all.PrivateKey)
	}
	return all
}

// refuseNewCredentials refuses credentials that differ from those that the nodes were created with.
func (p *clusterPlan) refuseNewCredentials() {
	declared, inUse := k3s.DeclaredCredentials(p.stack.Cluster), p.observed.Record.Credentials
	// The tokens for joining an existing cluster may be wrong. The user can fix them until a server has joined.
	tokensFixed := p.stack.Cluster.Join == nil || p.observed.Bootstrapped()
	changes := func(declared, inUse spec.Secret) bool {
		return declared != "" && declared != spec.Unknown && inUse != "" && declared != inUse
	}
	const remedy = "cannot change on a running cluster, %s; put back what it was, or remove it"
	if tokensFixed && changes(declared.ServerToken, inUse.ServerToken) {
		p.problems.Add("cluster.serverToken", remedy, "whose data it encrypts")
	}
	if tokensFixed && changes(declared.AgentToken, inUse.AgentToken) {
		p.problems.Add("cluster.agentToken", remedy, "whose agents it would lock out")
	}
	if changes(declared.PrivateKey, inUse.PrivateKey) &&
		ssh.PublicKey(declared.PrivateKey) != ssh.PublicKey(inUse.PrivateKey) {
		p.problems.Add("cluster.ssh.privateKey", remedy,
			"whose nodes accept only that key (add other keys to authorizedKeys)")
	}
}
