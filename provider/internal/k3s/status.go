package k3s

import (
	"context"
	_ "embed"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/plan"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/ssh"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

//go:embed scripts/status.sh
var statusScript ssh.Script

// Statuses asks each host what it is. It changes nothing, and leaves out those that do not answer.
func Statuses(ctx context.Context, hosts []Host) map[string]*plan.NodeStatus {
	all := map[string]*plan.NodeStatus{}
	var mutex sync.Mutex
	var group errgroup.Group
	group.SetLimit(32)
	for _, host := range hosts {
		group.Go(func() error {
			if seen := host.status(ctx); seen != nil {
				mutex.Lock()
				defer mutex.Unlock()
				all[host.Name] = seen
			}
			return nil
		})
	}
	_ = group.Wait() // Silence is an answer, not an error.
	return all
}

// status asks twice before it takes a node for dead, since a dead one is not drained.
func (h Host) status(ctx context.Context) (seen *plan.NodeStatus) {
	session := h.open()
	defer session.Close()
	for range 2 {
		if now, err := session.nodeStatus(ctx); err == nil {
			seen = &now
		}
		if seen != nil && seen.Working {
			break
		}
	}
	return seen
}

func (s session) nodeStatus(ctx context.Context) (plan.NodeStatus, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	output, err := s.Try(ctx, requestScript+statusScript+stateScript, ssh.Values{"unit": s.unit})
	return parseStatus(output), err
}

func parseStatus(output string) (seen plan.NodeStatus) {
	for line := range strings.Lines(output) {
		key, value, _ := strings.Cut(strings.TrimSpace(line), " ")
		number, _ := strconv.Atoi(value) // What is none counts as 0.
		switch key {
		case "etcd":
			seen.Etcd = true
		case "bootstrapping":
			seen.Bootstrapping = true
		case "working":
			seen.Working = true
		case "held":
			seen.Disabled = true
		case "roll":
			seen.Rollout = number
		case "epoch":
			seen.RestoreGeneration = number
		case "binary":
			seen.Binary = spec.Version(value)
		case "running":
			seen.Running = spec.Version(value)
		case "cluster":
			seen.Cluster = value
		case "mount":
			seen.Mounts = append(seen.Mounts, value)
		}
	}
	return seen
}
