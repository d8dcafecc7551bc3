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
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/config"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/kube"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/poll"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/resource"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/ssh"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/state"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

// Join says how a node is put in service.
type Join struct {
	Host    Host    `json:"host"`
	Servers Servers `json:"servers"`
	// Was is what the plan believes of the node, which state may not know. It is nil for a new one.
	Was *state.NodeReady `json:"was,omitempty"`
	// Restart says that the plan has it start, join or restart.
	Restart bool `json:"restart,omitempty"`
	// Bootstrap is set for the cluster's first server.
	Bootstrap *Bootstrap `json:"bootstrap,omitempty"`
	// Cluster is its name, which marks the Node as the stack's.
	Cluster string `json:"cluster"`
	// Shared is as a departure's.
	Shared  bool          `json:"shared,omitempty"`
	WaitFor string        `json:"waitFor,omitempty"`
	Timeout time.Duration `json:"timeout"`
}

type Bootstrap struct {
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

// Run starts or restarts K3s as far as the node needs that, and waits until the node is in service as wanted.
func (join Join) Run(ctx context.Context, want state.NodeReady) error {
	j := joiner{
		Join: join, want: want, self: join.Host.open(), peers: join.Servers.Without(join.Host.Name).api(),
		api: join.Servers.api(),
	}
	if join.Host.Server {
		j.api = join.Servers.With(join.Host).api()
	}
	defer j.self.Close()
	defer j.peers.close()
	defer j.api.close()
	return j.run(ctx)
}

type joiner struct {
	Join
	want state.NodeReady

	self session
	// peers leaves the node itself out, and api does not.
	peers, api *api
}

func (j *joiner) sameDisk() bool {
	return j.Was != nil && j.Was.DiskGeneration == j.want.DiskGeneration
}

func (j *joiner) run(ctx context.Context) error {
	rolls := j.Restart
	setUp := !rolls && j.Was.Setups != j.want.Setups
	var started time.Time
	for _, stage := range []struct {
		when bool
		what string
		do   func(context.Context) error
	}{
		{j.sameDisk() && j.Was.Patches != j.want.Patches, "upgrading OS packages", j.patch},
		{
			j.Bootstrap != nil && j.Bootstrap.Reset != nil, "restoring", func(ctx context.Context) error {
				return j.Bootstrap.Reset.bootstrap(ctx, j.Host)
			},
		},
		{rolls, "starting K3s", func(ctx context.Context) (err error) { started, err = j.start(ctx); return err }},
		{j.Bootstrap != nil && len(j.Bootstrap.Addons) > 0, "installing the first add-ons", j.bootstrap},
		{rolls, "waiting to be Ready", func(ctx context.Context) error { return j.awaitReady(ctx, started) }},
		{setUp, "waiting to be Ready after its setup", j.awaitHeartbeat},
		{rolls && j.Host.Server && j.Bootstrap == nil, "checking its cluster", j.requireSameCluster},
		{j.Bootstrap != nil && j.Bootstrap.Join == nil, "giving up the founder's role", j.dropClusterInit},
		{true, "setting labels and taints", j.mark},
		{rolls && j.Was != nil && j.WaitFor != "", "waiting for its pool's waitFor", func(ctx context.Context) error {
			return j.api.waitFor(ctx, j.WaitFor, j.Host.Name, j.Timeout)
		}},
	} {
		if !stage.when {
			continue
		}
		resource.Progress(ctx, "%s", stage.what)
		if err := stage.do(ctx); err != nil {
			return j.self.Explain(ctx, fmt.Errorf("%s: %s: %w", j.Host.Name, stage.what, err), j.self.unit)
		}
	}
	return nil
}

const patchTimeout = time.Hour

func (j *joiner) patch(ctx context.Context) error {
	need, err := j.self.Run(ctx, patchTimeout, ssh.Apt+patchScript, nil)
	if err != nil || need != "reboot" {
		return err
	}
	resource.Progress(ctx, "rebooting")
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
	values := ssh.Values{
		"unit": j.self.unit, "roll": strconv.Itoa(j.want.Rollout), "epoch": strconv.Itoa(j.want.RestoreGeneration),
		"force": flag(force), "join": "",
		"renew": flag(j.Host.Server && j.sameDisk() && j.Was.Restarts != j.want.Restarts),
	}
	if join != nil {
		join["node-label"] = config.ClusterLabel + "=" + j.Cluster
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
	if j.Bootstrap != nil && j.Bootstrap.Join != nil {
		return j.checkJoin(ctx)
	}
	if j.Bootstrap != nil {
		return map[string]any{"cluster-init": true}, false, j.Bootstrap.Others.requireNoEtcd(ctx)
	}
	state, err := j.self.state(ctx)
	if err != nil {
		return nil, false, err
	}
	outdated := state.restoreGeneration != j.want.RestoreGeneration
	peer, err := j.peers.server(ctx)
	if err != nil {
		if j.Host.Server && state.hasEtcd && !outdated {
			return nil, false, nil // It is the only server, or the others wait for it to have a quorum.
		}
		return nil, false, err
	}

	if outdated {
		if err := peer.requireRestored(ctx, j.want.RestoreGeneration); err != nil {
			j.peers.close()
			return nil, false, err
		}
	}

	name := j.Host.Name
	node, err := kube.Get[kube.Node](ctx, j.peers, kube.NodesPath, name)
	if err != nil {
		return nil, false, err
	}
	if j.Shared && node != nil && isForeign(node) {
		return nil, false, poll.Final(errNameTaken)
	}
	// K3s rejects a name that an earlier disk registered, and a departure that has begun must end first.
	stale := node != nil &&
		(leftEtcd(node) || node.Metadata.Annotations[removeNote] != "" || node.Metadata.DeletionTimestamp != "")
	if stale || !state.registered && !state.hasEtcd {
		if err := j.peers.deleteNode(ctx, name, j.Timeout); err != nil {
			return nil, false, err
		}
	} else if outdated {
		// The restored cluster keeps the Node, with its pods, but may know it by another disk's password.
		// A webhook that guards Secrets may have no pod before this node is back, and most often the password is the
		// same.
		if _, err := j.peers.kubectl(ctx, "delete", "--namespace=kube-system", "--ignore-not-found",
			passwordOf(name)); err != nil && !strings.Contains(err.Error(), "webhook") {
			return nil, false, err
		}
	}

	// This form of the token names the cluster's CA, so that no other cluster can be joined.
	file := "/var/lib/rancher/k3s/server/agent-token"
	if j.Host.Server {
		file = "/var/lib/rancher/k3s/server/token"
	}
	token, err := peer.readFile(ctx, file)
	return map[string]any{"server": APIURL(peer.ip), "token": token}, stale || node == nil, err
}

func (j *joiner) bootstrap(ctx context.Context) error {
	if err := poll.Until(ctx, j.Timeout, j.self.requireWorking); err != nil {
		return err
	}
	return j.Bootstrap.Addons.Install(ctx, j.api.kubectlWith)
}

// dropClusterInit removes cluster-init, with which a server that lost its data would found a second cluster.
func (j *joiner) dropClusterInit(ctx context.Context) error {
	_, err := j.self.Run(ctx, commandTimeout, `rm -f /etc/rancher/k3s/config.yaml.d/proxk3s-join.yaml`, nil)
	return err
}

func (j *joiner) mark(ctx context.Context) error {
	return kube.PatchNode(ctx, j.api, j.Host.Name, func(node *kube.Node, patch kube.NodePatch) {
		kube.SetLabelsAndTaints(node, patch, j.want.Labels, j.want.Taints)
		kube.Uncordon(node, patch)
	})
}

// WaitFor runs a user's command on a server until it passes. The command finds the node's name in $NODE.
func (s Servers) WaitFor(ctx context.Context, command, node string, timeout time.Duration) error {
	api := s.api()
	defer api.close()
	return api.waitFor(ctx, command, node, timeout)
}

func (a *api) waitFor(ctx context.Context, command, node string, timeout time.Duration) error {
	const script = `NODE=${in[node]} KUBECONFIG=/etc/rancher/k3s/k3s.yaml bash -e -o pipefail <(printf %s "${in[command]}") >&2`
	return poll.Until(ctx, timeout, func(ctx context.Context) error {
		_, err := a.try(ctx, script, ssh.Values{"command": command, "node": node})
		return err
	})
}

func APIURL(host string) string { return "https://" + net.JoinHostPort(host, "6443") }

func toYAML(value any) string {
	text, err := yaml.Marshal(value)
	if err != nil {
		panic(fmt.Sprintf("%T has no YAML form: %v", value, err))
	}
	return string(text)
}
