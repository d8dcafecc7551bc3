package k3s

import (
	"context"
	"fmt"
	"net"
	"strconv"
	"strings"
	"time"

	"gopkg.in/yaml.v3"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/addon"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/plan"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/poll"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/resolve"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/shell"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/step"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

// arrival says how a node is put in service.
type arrival struct {
	Host    Host    `json:"host"`
	Servers Servers `json:"servers"`
	// Was is what the plan believes of the node, which state may not know. It is nil for a new one.
	Was *plan.Member `json:"was,omitempty"`
	// Busy says that the plan has it start, join or restart.
	Busy bool `json:"busy,omitempty"`
	// Founding is set for the cluster's first server.
	Founding *founding `json:"founding,omitempty"`
	// Cluster is its name, which marks the Node as the stack's.
	Cluster string `json:"cluster"`
	// Shared is as a departure's.
	Shared  bool          `json:"shared,omitempty"`
	WaitFor string        `json:"waitFor,omitempty"`
	Timeout time.Duration `json:"timeout"`
}

type founding struct {
	// Join is set if there is a cluster already.
	Join       *spec.Join  `json:"join,omitempty"`
	AgentToken spec.Secret `json:"agentToken"`
	// Others are the other servers that may hold data.
	Others Servers `json:"others,omitempty"`
	// Addons are those without which no node becomes Ready.
	Addons addon.Set `json:"addons,omitempty"`
	// Reset is set if the cluster starts from a snapshot.
	Reset *Reset `json:"reset,omitempty"`
}

// member starts or restarts K3s, and holds the roll until the node is back.
var member = step.Kind[plan.Member, arrival, step.None]{
	Name: "Member",
	Run: func(ctx context.Context, _ *step.Record[plan.Member, step.None], want plan.Member, a arrival) (step.None, error) {
		j := joiner{arrival: a, want: want, self: a.Host.open(), peers: a.Servers.without(a.Host.Name).api(), api: a.Servers.api()}
		if a.Host.Server {
			j.api = a.Servers.with(a.Host).api()
		}
		defer j.self.Close()
		defer j.peers.close()
		defer j.api.close()
		return step.None{}, j.run(ctx)
	},
}

type joiner struct {
	arrival
	want plan.Member

	self session
	// peers leaves the node itself out, and api does not.
	peers, api *api
}

func (j *joiner) sameDisk() bool { return j.Was != nil && j.Was.Incarnation == j.want.Incarnation }

func (j *joiner) run(ctx context.Context) error {
	rolls := j.Busy
	setUp := !rolls && j.Was.Setups != j.want.Setups
	var started time.Time
	for _, stage := range []struct {
		when bool
		what string
		do   func(context.Context) error
	}{
		{j.sameDisk() && j.Was.Patches != j.want.Patches, "upgrading OS packages", j.patch},
		{j.Founding != nil && j.Founding.Reset != nil, "restoring", func(ctx context.Context) error { return j.Founding.Reset.found(ctx, j.Host) }},
		{rolls, "starting K3s", func(ctx context.Context) (err error) { started, err = j.start(ctx); return err }},
		{j.Founding != nil && len(j.Founding.Addons) > 0, "installing the first add-ons", j.bootstrap},
		{rolls, "waiting to be Ready", func(ctx context.Context) error { return j.awaitReady(ctx, started) }},
		{setUp, "waiting to be Ready after its setup", j.awaitHeartbeat},
		{rolls && j.Host.Server && j.Founding == nil, "checking its cluster", j.requireSameCluster},
		{j.Founding != nil && j.Founding.Join == nil, "giving up the founder's role", j.abdicate},
		{true, "setting labels and taints", j.mark},
		{rolls && j.Was != nil && j.WaitFor != "", "waiting for its pool's waitFor", func(ctx context.Context) error {
			return j.api.waitFor(ctx, j.WaitFor, j.Host.Name, j.Timeout)
		}},
	} {
		if !stage.when {
			continue
		}
		step.Status(ctx, "%s", stage.what)
		if err := stage.do(ctx); err != nil {
			return j.self.Explain(ctx, fmt.Errorf("%s: %s: %w", j.Host.Name, stage.what, err), j.self.unit)
		}
	}
	return nil
}

const patchTimeout = time.Hour

func (j *joiner) patch(ctx context.Context) error {
	need, err := j.self.Run(ctx, patchTimeout, shell.Apt+patchScript, nil)
	if err != nil || need != "reboot" {
		return err
	}
	step.Status(ctx, "rebooting")
	return j.self.Reboot(ctx, j.Timeout)
}

// start returns when K3s was started, by the node's clock.
func (j *joiner) start(ctx context.Context) (time.Time, error) {
	var join map[string]any
	var force bool
	err := poll.Until(ctx, j.Timeout, func(ctx context.Context) (err error) {
		join, force, err = j.entry(ctx)
		return err
	})
	if err != nil {
		return time.Time{}, err
	}
	values := shell.Values{
		"unit": j.self.unit, "roll": strconv.Itoa(j.want.Roll), "epoch": strconv.Itoa(j.want.Epoch), "force": flag(force), "join": "",
		"renew": flag(j.Host.Server && j.sameDisk() && j.Was.Restarts != j.want.Restarts),
	}
	if join != nil {
		join["node-label"] = resolve.ClusterLabel + "=" + j.Cluster
		if len(j.want.Taints) > 0 {
			join["node-taint"] = j.want.Taints // So that no pod lands before they are set.
		}
		values["join"] = toYAML(join)
	}
	output, err := j.self.Run(ctx, 3*commandTimeout, asideScript+startScript, values)
	if err != nil {
		return time.Time{}, err
	}
	return parseTime(output)
}

func parseTime(text string) (time.Time, error) {
	seconds, err := strconv.ParseFloat(text, 64)
	return time.UnixMilli(int64(seconds * 1000)), err
}

// entry gives the settings by which the node enters the cluster, or nil to keep those that it has.
// force says that it has to register again, even if it runs.
func (j *joiner) entry(ctx context.Context) (join map[string]any, force bool, err error) {
	if j.Founding != nil && j.Founding.Join != nil {
		return j.knock(ctx)
	}
	if j.Founding != nil {
		return map[string]any{"cluster-init": true}, false, j.Founding.Others.requireNoEtcd(ctx)
	}
	state, err := j.self.state(ctx)
	if err != nil {
		return nil, false, err
	}
	outdated := state.epoch != j.want.Epoch
	peer, err := j.peers.server(ctx)
	if err != nil {
		if j.Host.Server && state.hasEtcd && !outdated {
			return nil, false, nil // It is the only server, or the others wait for it to have a quorum.
		}
		return nil, false, err
	}

	if outdated {
		if err := peer.requireEpoch(ctx, j.want.Epoch); err != nil {
			j.peers.close()
			return nil, false, err
		}
	}

	name := j.Host.Name
	node, err := get[kubeNode](ctx, j.peers, nodesPath, name)
	if err != nil {
		return nil, false, err
	}
	if j.Shared && node != nil && node.foreign() {
		return nil, false, poll.Final(errNameTaken)
	}
	// K3s rejects a name that an earlier disk registered, and a departure that has begun must end first.
	stale := node != nil && (node.leftEtcd() || node.Metadata.Annotations[removeNote] != "" || node.Metadata.DeletionTimestamp != "")
	if stale || !state.registered && !state.hasEtcd {
		if err := j.peers.forget(ctx, name, j.Timeout); err != nil {
			return nil, false, err
		}
	} else if outdated {
		// The restored cluster keeps the Node, with its pods, but may know it by another disk's password.
		// A webhook that guards Secrets may have no pod before this node is back, and most often the password is the same.
		if _, err := j.peers.kubectl(ctx, "delete", "--namespace=kube-system", "--ignore-not-found", passwordOf(name)); err != nil && !strings.Contains(err.Error(), "webhook") {
			return nil, false, err
		}
	}

	// This form of the token names the cluster's CA, so that no other cluster can be joined.
	file := "/var/lib/rancher/k3s/server/agent-token"
	if j.Host.Server {
		file = "/var/lib/rancher/k3s/server/token"
	}
	token, err := peer.readFile(ctx, file)
	return map[string]any{"server": apiURL(peer.ip), "token": token}, stale || node == nil, err
}

func (j *joiner) bootstrap(ctx context.Context) error {
	if err := poll.Until(ctx, j.Timeout, j.self.requireWorking); err != nil {
		return err
	}
	return j.Founding.Addons.Install(ctx, j.api.kubectlWith)
}

// abdicate removes cluster-init, with which a server that lost its data would found a second cluster.
func (j *joiner) abdicate(ctx context.Context) error {
	_, err := j.self.Run(ctx, commandTimeout, `rm -f /etc/rancher/k3s/config.yaml.d/proxk3s-join.yaml`, nil)
	return err
}

func (j *joiner) mark(ctx context.Context) error {
	return j.api.patchNode(ctx, j.Host.Name, func(node *kubeNode, patch nodePatch) {
		mark(node, patch, j.want.Labels, j.want.Taints)
		uncordon(node, patch)
	})
}

// waitFor runs a user's command on a server until it passes.
func (a *api) waitFor(ctx context.Context, command, node string, timeout time.Duration) error {
	const script = `NODE=${in[node]} KUBECONFIG=/etc/rancher/k3s/k3s.yaml bash -e -o pipefail <(printf %s "${in[command]}") >&2`
	return poll.Until(ctx, timeout, func(ctx context.Context) error {
		_, err := a.try(ctx, script, shell.Values{"command": command, "node": node})
		return err
	})
}

func apiURL(host string) string { return "https://" + net.JoinHostPort(host, "6443") }

func toYAML(value any) string {
	text, err := yaml.Marshal(value)
	if err != nil {
		panic(fmt.Sprintf("%T has no YAML form: %v", value, err))
	}
	return string(text)
}
