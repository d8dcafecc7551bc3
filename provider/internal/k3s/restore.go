package k3s

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/guest"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/poll"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/resolve"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/shell"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

// The environment variables by which `proxk3s restore` speaks to the program.
const (
	// RestoredVariable names the server that it has reset.
	RestoredVariable = "PROXK3S_RESTORED"
	// RefoundVariable asks for an empty cluster to restore onto, if every server is gone.
	RefoundVariable = "PROXK3S_REFOUND"
)

const restorePath = "/var/lib/proxk3s/restore/snapshot"

// Reset is the first half of a restore. It leaves one server with the snapshot's cluster, and K3s stopped
// on the other nodes. The `pulumi up` that follows has them join it.
type Reset struct {
	// Cluster is its name.
	Cluster string
	Seed    Host
	// Others are the nodes that answer, and Names those of all that the stack has.
	Others []Host
	Names  []string

	Snapshot guest.Upload
	// Credentials hold the snapshot's tokens.
	Credentials Credentials
	Epoch       int
	Say         func(format string, args ...any)
}

// Run starts the nodes again as they were, if K3s refuses the snapshot.
func (r Reset) Run(ctx context.Context) error {
	seed := r.Seed.open()
	defer seed.Close()
	r.Say("sending the snapshot to %s", seed.Name)
	if err := r.Snapshot.Send(ctx, seed.Session, restorePath); err != nil {
		return fmt.Errorf("sending the snapshot to %s, so nothing was stopped: %w", seed.Name, err)
	}

	// Once nodes are stopped, an interruption would do more harm than going on.
	ctx = context.WithoutCancel(ctx)
	r.Say("stopping K3s on all nodes")
	var started time.Time
	err := r.each(func(s session) error { return s.hold(ctx, true) })
	if err == nil {
		r.Say("resetting %s", seed.Name)
		started, err = r.reset(ctx, seed)
		if err != nil && !errors.Is(err, errRefused) {
			return fmt.Errorf("%w\nit is not known how far that got, so K3s stays stopped on all nodes; run the restore again", err)
		}
	}
	if err != nil {
		const resume = `rm -f "/run/systemd/system/${in[unit]}.service.d/leaving.conf"; systemctl enable --quiet "${in[unit]}"; systemctl start --no-block "${in[unit]}"`
		return errors.Join(fmt.Errorf("%w\nK3s is started again with the data that it had", err), r.each(func(s session) error {
			_, err := s.Run(ctx, commandTimeout, resume, shell.Values{"unit": s.unit})
			return err
		}))
	}
	r.Say("waiting for %s", seed.Name)
	waiting := joiner{arrival: arrival{Host: r.Seed, Timeout: time.Duration(resolve.DefaultTimeout)}, self: seed, api: Servers{r.Seed}.api()}
	defer waiting.api.close()
	if err = r.tidy(ctx, waiting.api); err == nil {
		err = waiting.awaitReady(ctx, started)
	}
	if err != nil {
		err = fmt.Errorf("%s has the snapshot, but is not Ready: %w; mend that, and run the restore again", seed.Name, err)
	}
	return seed.Explain(ctx, err, seed.unit)
}

func (r Reset) each(do func(session) error) error {
	var group errgroup.Group
	group.SetLimit(32)
	for _, host := range append([]Host{r.Seed}, r.Others...) {
		group.Go(func() error {
			session := host.open()
			defer session.Close()
			if err := do(session); err != nil {
				return fmt.Errorf("%s: %w", host.Name, err)
			}
			return nil
		})
	}
	return group.Wait()
}

var errRefused = errors.New("the reset failed")

func (r Reset) reset(ctx context.Context, seed session) (started time.Time, err error) {
	ctx, cancel := context.WithTimeout(ctx, time.Hour)
	defer cancel()
	// Not Run: a second try would set the restored data aside in place of the old.
	output, err := seed.Try(ctx, asideScript+resetScript, shell.Values{
		"path": restorePath, "epoch": strconv.Itoa(r.Epoch),
		"join": toYAML(map[string]string{
			"token": string(r.Credentials.ServerToken), "agent-token": string(r.Credentials.AgentToken), "node-label": resolve.ClusterLabel + "=" + r.Cluster,
		}),
	})
	if output == "undone" {
		return started, fmt.Errorf("%s: %w: %w", seed.Name, errRefused, err)
	}
	if err != nil {
		return started, fmt.Errorf("%s: restoring: %w", seed.Name, err)
	}
	return parseTime(output)
}

// tidy deletes the Nodes that the stack had at the time of the snapshot, and has no more.
func (r Reset) tidy(ctx context.Context, api *api) error {
	return poll.Until(ctx, time.Duration(resolve.DefaultTimeout), func(ctx context.Context) error {
		nodes, err := list[kubeNode](ctx, api, nodesPath)
		if err != nil {
			return err
		}
		var doomed []string
		for _, node := range nodes {
			if !node.foreign() && !slices.Contains(r.Names, node.Metadata.Name) {
				doomed = append(doomed, "node/"+node.Metadata.Name)
			}
		}
		if len(doomed) > 0 {
			_, err = api.kubectl(ctx, append([]string{"delete", "--ignore-not-found", "--wait=false"}, doomed...)...)
		}
		return err
	})
}

// Restored gives a server's epoch, and its tokens in place of those given.
func (h Host) Restored(ctx context.Context, credentials Credentials) (epoch int, _ Credentials, err error) {
	self := h.open()
	defer self.Close()
	state, err := self.state(ctx)
	for file, token := range map[string]*spec.Secret{"token": &credentials.ServerToken, "agent-token": &credentials.AgentToken} {
		if err == nil {
			var password string
			password, err = self.Run(ctx, commandTimeout, `cut -d: -f4- "/var/lib/rancher/k3s/server/${in[file]}"`, shell.Values{"file": file})
			*token = spec.Secret(password)
		}
	}
	return state.epoch, credentials, err
}

// Answers says whether a host can be logged in to.
func (h Host) Answers(ctx context.Context) bool {
	_, answers := probe(ctx, h)
	return answers
}
