package k3s

import (
	"cmp"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/config"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

// Credentials are the tokens and the SSH key that a cluster's nodes are set up with.
type Credentials struct {
	ServerToken spec.Secret `json:"serverToken"`
	AgentToken  spec.Secret `json:"agentToken"`
	PrivateKey  spec.Secret `json:"privateKey"`
}

// DeclaredCredentials returns the credentials that the user declared for a cluster. Those that are empty have to be
// generated.
func DeclaredCredentials(cluster *spec.Cluster) Credentials {
	given := Credentials{
		ServerToken: cluster.ServerToken, AgentToken: cluster.AgentToken, PrivateKey: cluster.SSH.PrivateKey,
	}
	if cluster.Join != nil {
		// Agents use the server token, unless the cluster has a separate agent token.
		_, given.ServerToken = config.JoinParts(*cluster.Join)
		given.AgentToken = cmp.Or(given.AgentToken, given.ServerToken)
	}
	return given
}
