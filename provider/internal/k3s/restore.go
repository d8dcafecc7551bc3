package k3s

import (
	"cmp"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/config"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/guest"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/kube"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/plan"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/poll"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/resource"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/ssh"
)

var (
	//go:embed scripts/intent.sh
	intentScript ssh.Script
	//go:embed scripts/intend.sh
	intendScript ssh.Script
	//go:embed scripts/present.sh
	presentScript ssh.Script
	//go:embed scripts/resume.sh
	resumeScript ssh.Script
)

const (
	restoreFolder = "/var/lib/proxk3s/restore/"
	resetTimeout  = time.Hour

	// makeRoomScript deletes the snapshots of earlier tries that were cut off before they became the intent.
	makeRoomScript ssh.Script = `(umask 077 && mkdir -p "$restore")
		find "$restore" -mindepth 1 -maxdepth 1 -type d ! -name "$intent" -exec rm -rf {} +`
	awaitScript  ssh.Script = `echo "${in[epoch]} ${in[seed]}" | put "$restore/awaits" 600`
	forgetScript ssh.Script = `[[ $intent != "${in[epoch]}" ]] || { rm "$restore/intent"; rm -rf "$restore"; }`
)

// Reset is the first half of a restore. It leaves one server, the seed, with the snapshot's cluster, and K3s stopped on
// the other nodes. The rest of a `pulumi up` has them join it.
//
// Begin puts all that this takes on the seed. After that, Finish can be cut off anywhere and run again, by anyone.
type Reset struct {
	// Cluster is its name.
	Cluster string `json:"cluster"`
	// Server has no name while no server is left. The one that bootstraps the cluster again is then the seed.
	Server Host `json:"seed,omitzero"`
	// Others are the nodes that answer, and Names those of all that the stack has.
	Others []Host   `json:"others,omitempty"`
	Names  []string `json:"names,omitempty"`

	// Snapshot is needed only to begin.
	Snapshot guest.Upload `json:"snapshot,omitzero"`
	// Folder keeps the restore on this machine, if it began without a server. It is deleted with the seed's intent.
	Folder string `json:"folder,omitempty"`
	// Credentials hold the snapshot's tokens.
	Credentials       Credentials `json:"credentials"`
	RestoreGeneration int         `json:"epoch"`
}

// Progress reports progress.
type Progress func(format string, args ...any)

// ShowProgress shows progress as the status of the resource that is running.
func ShowProgress(ctx context.Context) Progress {
	return func(format string, args ...any) { resource.Progress(ctx, format, args...) }
}

// run runs a script that builds on the restore's own, on one node.
func (r Reset) run(ctx context.Context, node Host, script ssh.Script, values ssh.Values) (string, error) {
	all := ssh.Values{
		"epoch": strconv.Itoa(r.RestoreGeneration), "seed": r.Server.Name, "name": node.Name, "unit": node.unit(),
	}
	maps.Copy(all, values)
	session := node.open()
	defer session.Close()
	output, err := session.Run(ctx, resetTimeout, snapshotsScript+asideScript+intentScript+script, all)
	if err != nil {
		err = fmt.Errorf("%s: %w", node.Name, err)
	}
	return output, err
}

// Begin stops nothing.
func (r Reset) Begin(ctx context.Context, say Progress) error {
	seed := r.Server.open()
	defer seed.Close()
	say("sending the snapshot to %s", seed.Name)
	_, err := r.run(ctx, r.Server, makeRoomScript, nil)
	if err == nil {
		err = r.Snapshot.Send(ctx, seed.Session, restoreFolder+strconv.Itoa(r.RestoreGeneration)+"/snapshot")
	}
	err = cmp.Or(err, ctx.Err())
	if err != nil {
		return fmt.Errorf("sending the snapshot to %s, so nothing was stopped: %w", seed.Name, err)
	}
	tokens := string(r.Credentials.ServerToken + "\n" + r.Credentials.AgentToken)
	if _, err := r.run(context.WithoutCancel(ctx), r.Server, intendScript, ssh.Values{"tokens": tokens}); err != nil {
		return fmt.Errorf("recording the restore, so nothing was stopped: %w; fix that, and run the restore again",
			err)
	}
	return nil
}

// Finish returns once the seed is Ready. If K3s refuses the snapshot, it starts all nodes again as they were.
func (r Reset) Finish(ctx context.Context, say Progress) error {
	started, err := r.reset(ctx, say)
	if err != nil {
		return err
	}
	seed := r.Server.open()
	defer seed.Close()
	join := Join{Host: r.Server, Timeout: time.Duration(config.DefaultTimeout)}
	waiting := joiner{Join: join, self: seed, api: Servers{r.Server}.api()}
	defer waiting.api.close()
	err = waiting.awaitReady(ctx, started)
	if err != nil {
		err = fmt.Errorf("%s has the snapshot, but is not Ready: %w; fix that, and run `pulumi up`", seed.Name, err)
		err = seed.Explain(ctx, err, seed.unit)
	}
	// Its API works, so what may still ail it is for an ordinary run to fix.
	return errors.Join(err, r.forget(ctx))
}

// bootstrap makes a new server the seed.
func (r Reset) bootstrap(ctx context.Context, server Host) error {
	r.Server, r.Others = server, nil
	if r.Snapshot.Source != "" {
		if err := r.Begin(ctx, ShowProgress(ctx)); err != nil {
			return err
		}
	}
	if _, err := r.reset(ctx, ShowProgress(ctx)); err != nil {
		return err
	}
	return r.forget(ctx)
}

const unfinished = "%w\nthe restore is not finished; " +
	"fix that, and run `pulumi up`, or `proxk3s restore` with another source"

// reset returns once the seed serves the snapshot's data, and says when it was reset, by its own clock.
func (r Reset) reset(interruptible context.Context, say Progress) (started time.Time, err error) {
	// Once nodes are stopped, an interruption would do more harm than going on.
	ctx := context.WithoutCancel(interruptible)
	former, err := r.run(ctx, r.Server, `number_in "$epoch"`, nil)
	if err != nil {
		return started, fmt.Errorf(unfinished, err)
	}
	if former != strconv.Itoa(r.RestoreGeneration) {
		if err := r.stop(ctx, say); err != nil {
			return started, r.cancel(ctx, former, err)
		}
		say("resetting %s", r.Server.Name)
	}
	output, err := r.run(ctx, r.Server, resetScript, ssh.Values{"join": toYAML(map[string]string{
		"token": string(r.Credentials.ServerToken), "agent-token": string(r.Credentials.AgentToken),
		"node-label": config.ClusterLabel + "=" + r.Cluster,
	})})
	if ssh.Failed(err) {
		return started, r.cancel(ctx, former, err)
	}
	if err == nil {
		say("waiting for %s", r.Server.Name)
		err = r.tidy(interruptible)
	}
	if err != nil {
		return started, fmt.Errorf(unfinished, err)
	}
	return parseTime(output)
}

// stop stops K3s everywhere, and keeps the present data as a snapshot. Failing to must not stand in the way of a
// restore: it may be that data or its disk that is broken, and each server sets its own aside anyway.
func (r Reset) stop(ctx context.Context, say Progress) error {
	nodes := append([]Host{r.Server}, r.Others...)
	servers := slices.DeleteFunc(slices.Clone(nodes), func(h Host) bool { return !h.Server })
	save := func(server Host, live bool) error {
		_, err := r.run(ctx, server, presentScript, ssh.Values{"live": flag(live)})
		return err
	}
	say("saving the present data")
	unsaved := Servers(servers).onOne(ctx, 0, func(working *session) error {
		return save(Host{Host: working.Host, Server: true}, true)
	})

	say("stopping K3s on all nodes")
	err := each(nodes, func(node Host) error {
		if node.Server && node.Name != r.Server.Name {
			_, _ = r.run(ctx, node, awaitScript, nil) // Only a clearer refusal hangs on it, and the disk may be full.
		}
		session := node.open()
		defer session.Close()
		if err := session.disable(ctx, true); err != nil {
			return fmt.Errorf("%s: %w", node.Name, err)
		}
		return nil
	})
	if err != nil || unsaved == nil {
		return err
	}
	// Without a quorum, no one member is known to have the latest.
	if err := each(servers, func(server Host) error { return save(server, false) }); err != nil {
		say("the present data is set aside, but not kept as a snapshot: %v", err)
	}
	return nil
}

// cancel drops the intent last, so that no node stays stopped without one.
func (r Reset) cancel(ctx context.Context, former string, cause error) error {
	resume := func(node Host) error {
		_, err := r.run(ctx, node, resumeScript, ssh.Values{"former": former})
		return err
	}
	if err := resume(r.Server); err != nil {
		return fmt.Errorf(unfinished, errors.Join(cause, err))
	}
	stopped := each(r.Others, resume)
	if err := r.forget(ctx); err != nil {
		return fmt.Errorf(unfinished, errors.Join(cause, err))
	}
	if stopped != nil {
		stopped = fmt.Errorf("but not on %w; once that answers, raise its restart", stopped)
	}
	return errors.Join(fmt.Errorf("%w\nthe restore is called off, and K3s is started again with the data that it had",
		cause), stopped)
}

func (r Reset) forget(ctx context.Context) error {
	if err := errors.Join(ctx.Err(), os.RemoveAll(r.Folder)); err != nil {
		return err
	}
	_, err := r.run(ctx, r.Server, forgetScript, nil)
	return err
}

func each(nodes []Host, do func(Host) error) error {
	var group errgroup.Group
	group.SetLimit(32)
	failures := make([]error, len(nodes))
	for i, node := range nodes {
		group.Go(func() error { failures[i] = do(node); return nil })
	}
	_ = group.Wait() // Failures are kept by node.
	return errors.Join(failures...)
}

// tidy deletes the Nodes that the stack had at the time of the snapshot, and has no more.
func (r Reset) tidy(ctx context.Context) error {
	api, seed := Servers{r.Server}.api(), r.Server.open()
	defer api.close()
	defer seed.Close()
	err := poll.Until(ctx, time.Duration(config.DefaultTimeout), func(ctx context.Context) error {
		nodes, err := kube.List[*kube.Node](ctx, api, kube.NodesPath)
		if err != nil {
			return err
		}
		var doomed []string
		for _, node := range nodes {
			if !isForeign(node) && !slices.Contains(r.Names, node.Metadata.Name) {
				doomed = append(doomed, "node/"+node.Metadata.Name)
			}
		}
		if len(doomed) > 0 {
			_, err = api.kubectl(ctx, append([]string{"delete", "--ignore-not-found", "--wait=false"}, doomed...)...)
		}
		return err
	})
	return seed.Explain(ctx, err, seed.unit)
}

// ClusterHealth is how the cluster will be once the reset is finished, which is what the rest of the run starts from.
func (r Reset) ClusterHealth() plan.ClusterHealth {
	return plan.ClusterHealth{Quorum: true, Ready: map[string]bool{r.Server.Name: true}}
}

// Describe says in plain words what finishing the reset does. A nil Reset does nothing.
func (r *Reset) Describe() []string {
	if r == nil {
		return nil
	}
	lines := []string{fmt.Sprintf("cluster %s: finish the restore begun %s; every Kubernetes object overwritten",
		r.Cluster, time.Unix(int64(r.RestoreGeneration), 0).Format(time.DateTime))}
	return append(lines, r.Changes()...)
}

// Changes say what the reset does to the nodes.
func (r Reset) Changes() []string {
	if r.Server.Name == "" {
		return []string{"no server is left: the first new one starts from the snapshot"}
	}
	return []string{
		"etcd: present data saved first",
		"all nodes: K3s stopped, while pods keep running and volumes stay as they are",
		r.Server.Name + ": reset to the snapshot",
	}
}
