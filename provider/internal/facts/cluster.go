package facts

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/addon"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/existing"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/guest"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/k3s"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/plan"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/resolve"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/shell"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/step"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

// Cluster is what is known of one cluster.
type Cluster struct {
	*Fleet
	Memory k3s.Memory
	// Plan fills these in.
	Uploads  map[string]guest.Uploads
	AddonSet addon.Set
}

// Recall reads a cluster's past, for a stack that has a cluster. Beside an error, it is as much as could be read.
func Recall(past *step.Past, stack spec.Stack) (*Cluster, error) {
	memory := k3s.Recall(past)
	key := cmp.Or(memory.Credentials.PrivateKey, stack.Cluster.SSH.PrivateKey)
	if seed := step.LastPassword(past, KeySeed); key == "" && seed != "" {
		key = shell.DeriveKey(string(seed))
	}
	c := &Cluster{Memory: memory, Fleet: recall(past, stack, resolve.Nodes(stack), memory.Nodes, step.LastOwner(past), key)}
	c.Charter = memory.Charter
	return c, past.Err()
}

// RefuseWithoutCluster is for a stack that has no cluster: its state must have no nodes.
func RefuseWithoutCluster(state step.State, problems *spec.Problems) {
	if nodes := len(k3s.Recall(state.Of(ClusterToken, ClusterName)).Nodes); nodes > 0 {
		problems.Add("cluster", "is missing, which would erase all %d nodes; put k3s:cluster back, or run `pulumi destroy`", nodes)
	}
}

// Known has the nodes that have booted.
func (c *Cluster) Known() map[string]k3s.Host {
	known := map[string]k3s.Host{}
	for name, login := range c.Logins {
		known[name] = k3s.NewHost(login, *c.Applied[name].Turn)
	}
	return known
}

// inspect asks the existing machines that are to be taken into use whether they can be.
func (c *Cluster) inspect(ctx context.Context, q Inquiry, problems *spec.Problems) (warnings []string) {
	var mutex sync.Mutex
	var group errgroup.Group
	group.SetLimit(32)
	failures := make([]error, len(c.Declared))
	var fresh []int
	for i, n := range c.Declared {
		if n.Existing != nil && c.Renews(n) {
			fresh = append(fresh, i)
		}
	}
	for _, i := range fresh {
		group.Go(func() error {
			n, patience := c.Declared[i], time.Duration(0)
			if q.Recent && !q.Preview {
				patience = time.Duration(n.Pool.ReadyTimeout)
			}
			found, err := existing.Inspect(ctx, n, c.owner, patience, cmp.Or(c.Applied[n.Name].Slot, &plan.Slot{}).Found.HostKey)
			mutex.Lock()
			defer mutex.Unlock()
			c.Found[n.Name], failures[i] = found, err
			return nil
		})
	}
	_ = group.Wait() // Failures are kept by node.
	unseen := map[string]shell.Host{}
	for _, i := range fresh {
		n, err := c.Declared[i], failures[i]
		if found := c.Found[n.Name]; found.HostKey != "" && c.Hosts[n.Name].Standing == plan.Unknown {
			unseen[n.Name] = guest.Booted{HostKey: found.HostKey}.Complete(guest.Login(n, ""))
		}
		switch {
		case err == nil && n.Existing.HostKey == "":
			warnings = append(warnings, fmt.Sprintf("%s has no hostKey, so the one that it shows on first contact is trusted: %s", n.Name, c.Found[n.Name].HostKey))
		case q.early() && errors.Is(err, existing.ErrSilent):
			warnings = append(warnings, n.Name+" does not answer yet, so only the update can check it")
		case resolve.Fold(problems, err) != nil:
			problems.Add(n.ExistingPath(), "%v", err)
		}
	}
	// One that state does not know, or knows by another login, may be this very node.
	c.observeHosts(ctx, unseen)
	c.believe()
	c.look(ctx)
	return warnings
}

// NoteLost looks for the existing servers that the stack has dropped or renews. No platform can tell that one is gone.
func (c *Cluster) NoteLost(ctx context.Context) {
	c.Lost = map[string]bool{}
	for name, host := range c.Known() {
		stays := slices.ContainsFunc(c.Declared, func(n resolve.Node) bool { return n.Name == name && !c.Renews(n) })
		c.Lost[name] = host.Server && c.Applied[name].On(spec.PlatformExisting) && !stays && !host.Answers(ctx)
	}
}

// load reads the local files that the cluster names. It comes after inspect, which tells each machine's processor.
func (c *Cluster) load(login spec.Proxmox, problems *spec.Problems) {
	c.Pins = c.Memory.Pins(c.stack.Cluster)
	c.AddonSet, c.Uploads = addon.Load(c.stack, login, c.Pins, problems), map[string]guest.Uploads{}
	c.Addons = c.AddonSet.Digest()
	shelf := guest.Shelf{}
	for _, n := range c.Declared {
		found, fresh := c.Found[n.Name]
		if slot := c.Applied[n.Name].Slot; slot != nil && !fresh {
			found = slot.Found
		}
		c.Uploads[n.Name], c.Supplies[n.Name] = k3s.Supply(c.stack.Cluster, n, found.Arch, shelf, problems)
	}
}

// RecoverTokens asks a server for the cluster's tokens, if state lacks them.
func (c *Cluster) RecoverTokens(ctx context.Context) {
	if c.Memory.Credentials.PrivateKey != "" || !c.InUse() {
		return
	}
	c.Memory.Credentials.PrivateKey = c.key
	traces := c.traces(ctx)
	tokens := traces[latest(traces)].Tokens
	c.Memory.Credentials.ServerToken, c.Memory.Credentials.AgentToken = tokens.ServerToken, tokens.AgentToken
}
