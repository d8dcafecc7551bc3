package k3s

import (
	"cmp"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/config"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

// Credentials are what a cluster's nodes are made with.
type Credentials struct {
	ServerToken spec.Secret `json:"serverToken"`
	AgentToken  spec.Secret `json:"agentToken"`
	PrivateKey  spec.Secret `json:"privateKey"`
}

// Declared are the credentials that a cluster gives itself. The others are generated.
func Declared(cluster *spec.Cluster) Credentials {
	given := Credentials{
		ServerToken: cluster.ServerToken, AgentToken: cluster.AgentToken, PrivateKey: cluster.SSH.PrivateKey,
	}
	if cluster.Join != nil {
		// Unless a cluster was given a token for its agents, they have the servers'.
		_, given.ServerToken = config.JoinParts(*cluster.Join)
		given.AgentToken = cmp.Or(given.AgentToken, given.ServerToken)
	}
	return given
}
