package k3s

import (
	"context"
	_ "embed"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/resource"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/ssh"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

var (
	//go:embed scripts/add_key.sh
	addKeyScript ssh.Script
	//go:embed scripts/tokens.sh
	tokensScript ssh.Script
	//go:embed scripts/swap_tokens.sh
	swapTokensScript ssh.Script
)

// formerTokensFile has Credentials.FormerTokens on each server, for when state is lost.
const formerTokensFile = "/var/lib/proxk3s/former-tokens"

// AddKey lets a new key log in to the nodes, and checks that it can. Each node's install then removes the old one.
func AddKey(ctx context.Context, nodes []Host, key spec.Secret) error {
	return onEach(nodes, func(node Host) error {
		err := node.run(ctx, addKeyScript, ssh.Values{"user": node.User, "key": ssh.PublicKey(key)})
		if err == nil {
			node.PrivateKey = key
			err = node.run(ctx, "true", nil)
		}
		if err != nil {
			return fmt.Errorf("%s: adding the new SSH key, so the old one stays in use: %w", node.Name, err)
		}
		return nil
	})
}

// RotateTokens makes K3s encrypt its data with the new server token, and writes both tokens to every server's config.
// It restarts nothing, and can be repeated from any point. Without a quorum, K3s must have done its part already.
func (s Servers) RotateTokens(ctx context.Context, to Credentials, quorum bool) error {
	resource.Progress(ctx, "replacing the tokens")
	// The token in use is most likely the last of the former ones.
	known := strings.Fields(string(to.ServerToken + "\n" + to.FormerTokens))
	slices.Reverse(known)
	body, _ := json.Marshal(map[string]string{"newToken": string(to.ServerToken)}) // It has only strings.
	values := ssh.Values{
		"server": string(to.ServerToken), "agent": string(to.AgentToken), "known": strings.Join(known, "\n"),
		"config": toYAML(map[string]string{"token": string(to.ServerToken), "agent-token": string(to.AgentToken)}),
		"body":   string(body),
	}
	// From the swap on, a server cannot start until it has the new token.
	ctx = context.WithoutCancel(ctx)
	if quorum {
		api := s.api()
		defer api.close()
		err := api.storeFormerTokens(ctx, to)
		if err == nil {
			_, err = api.try(ctx, tokensScript+swapTokensScript, values)
		}
		if err != nil {
			return fmt.Errorf("replacing the tokens: %w; fix that, and run `pulumi up` again", err)
		}
	}
	return onEach(s, func(server Host) error {
		if err := server.run(ctx, tokensScript+"write_tokens", values); err != nil {
			return fmt.Errorf("%s cannot start until it has the new tokens; run `pulumi up` again: %w", server.Name, err)
		}
		return nil
	})
}
