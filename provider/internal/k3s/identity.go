package k3s

import (
	"context"
	"errors"
	"fmt"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/poll"
)

// These checks look again, at the moment of acting, so that a cluster is never split in two.

// requireNoEtcd comes before a cluster is bootstrapped beside these servers.
func (s Servers) requireNoEtcd(ctx context.Context) error {
	for _, server := range s {
		switch state, answered := probe(ctx, server); {
		case !answered:
			return fmt.Errorf("%s does not answer and may hold a cluster, so none is bootstrapped; start it", server.Name)
		case state.hasEtcd:
			return poll.Final(fmt.Errorf("%s holds a cluster by now, so no other is bootstrapped; run `pulumi up` again",
				server.Name))
		}
	}
	return nil
}

// requireSameCluster comes after a server has joined. It has nothing to compare with if no other server works.
func (j *joiner) requireSameCluster(ctx context.Context) error {
	peer, unavailable := j.peers.server(ctx)
	if unavailable != nil {
		return ctx.Err()
	}
	return poll.Until(ctx, j.Timeout, func(ctx context.Context) error {
		own, ownErr := j.self.Try(ctx, requestScript+"cluster_id", nil)
		other, otherErr := peer.Try(ctx, requestScript+"cluster_id", nil)
		if err := errors.Join(ownErr, otherErr); err != nil || own == other {
			return err
		}
		return poll.Final(
			fmt.Errorf("it is in another cluster than %s, so the run stops here; run `pulumi preview` for what to do",
				peer.Name))
	})
}
