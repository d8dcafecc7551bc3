package k3s

import (
	"context"
	_ "embed"
	"fmt"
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

// Statuses reads the status of each host. It changes nothing, and leaves out the hosts that do not answer.
func Statuses(ctx context.Context, hosts []Host) map[string]*plan.NodeStatus {
	all := map[string]*plan.NodeStatus{}
	var mutex sync.Mutex
	var group errgroup.Group
	group.SetLimit(32)
	for _, host := range hosts {
		group.Go(func() error {
			if status := host.status(ctx); status != nil {
				mutex.Lock()
				defer mutex.Unlock()
				all[host.Name] = status
			}
			return nil
		})
	}
	_ = group.Wait() // A host that does not answer is not an error.
	return all
}

// status asks twice before it concludes that a node is down, because a node that is down is not drained.
func (h Host) status(ctx context.Context) (status *plan.NodeStatus) {
	session := h.open()
	defer session.Close()
	for range 2 {
		if now, err := session.nodeStatus(ctx); err == nil {
			status = &now
		}
		if status != nil && status.Working {
			break
		}
	}
	return status
}

func (s session) nodeStatus(ctx context.Context) (plan.NodeStatus, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	output, err := s.Try(ctx, requestScript+statusScript+stateScript, ssh.Values{"unit": s.unit})
	return parseStatus(output), err
}

func parseStatus(output string) (status plan.NodeStatus) {
	for line := range strings.Lines(output) {
		key, value, _ := strings.Cut(strings.TrimSpace(line), " ")
		number, _ := strconv.Atoi(value) // A value that is not a number counts as 0.
		switch key {
		case "etcd":
			status.Etcd = true
		case "bootstrapping":
			status.Bootstrapping = true
		case "working":
			status.Working = true
		case "held":
			status.Disabled = true
		case "roll":
			status.Rollout = number
		case "settings":
			_, _ = fmt.Sscan(value, &status.Format, &status.ConfigHash) // Without a hash, they are not known.
		case "epoch":
			status.RestoreGeneration = number
		case "binary":
			status.Binary = spec.Version(value)
		case "running":
			status.Running = spec.Version(value)
		case "cluster":
			status.Cluster = value
		case "admin":
			status.AdminCertificate = value
		case "chart":
			status.UnfinishedCharts = append(status.UnfinishedCharts, value)
		case "addon":
			status.Addons = append(status.Addons, value)
		case "key":
			status.AddedKey = value
		case "ubuntu":
			status.Ubuntu = spec.Release(value)
		case "mount":
			status.Mounts = append(status.Mounts, value)
		}
	}
	return status
}
