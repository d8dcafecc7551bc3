package k3s

import (
	"context"
	"errors"
	"fmt"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/poll"
)

// These checks repeat those of the plan at the moment of acting, so that a cluster is never split in two.

// requireNoEtcd fails unless all these servers answer and have no etcd data. It runs before a cluster is bootstrapped.
func (s Servers) requireNoEtcd(ctx context.Context) error {
	for _, server := range s {
		state, answered := probe(ctx, server)
		switch {
		case !answered:
			return fmt.Errorf("%s does not answer and may hold a cluster, so none is bootstrapped; start it",
				server.Name)
		case state.hasEtcd:
			return poll.Final(fmt.Errorf(
				"%s holds a cluster by now, so no other is bootstrapped; run `pulumi up` again", server.Name))
		}
	}
	return nil
}

// requireSameCluster checks that a server which has just joined is in the same cluster as another server. It passes if
// no other server works, because there is then nothing to compare with.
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
		return poll.Final(fmt.Errorf(
			"it is in another cluster than %s, so the run stops here; run `pulumi preview` for what to do", peer.Name))
	})
}
