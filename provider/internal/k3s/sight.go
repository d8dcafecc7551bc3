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
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/shell"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

//go:embed scripts/sight.sh
var sightScript shell.Script

// Look asks each host what it is. It changes nothing, and leaves out those that do not answer.
func Look(ctx context.Context, hosts []Host) map[string]*plan.Sight {
	all := map[string]*plan.Sight{}
	var mutex sync.Mutex
	var group errgroup.Group
	group.SetLimit(32)
	for _, host := range hosts {
		group.Go(func() error {
			if seen := host.look(ctx); seen != nil {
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

// look asks twice before it takes a node for dead, since a dead one is not drained.
func (h Host) look(ctx context.Context) (seen *plan.Sight) {
	session := h.open()
	defer session.Close()
	for range 2 {
		if now, err := session.sight(ctx); err == nil {
			seen = &now
		}
		if seen != nil && seen.Working {
			break
		}
	}
	return seen
}

func (s session) sight(ctx context.Context) (plan.Sight, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	output, err := s.Try(ctx, requestScript+sightScript+stateScript, shell.Values{"unit": s.unit})
	return parseSight(output), err
}

func parseSight(output string) (seen plan.Sight) {
	for line := range strings.Lines(output) {
		key, value, _ := strings.Cut(strings.TrimSpace(line), " ")
		number, _ := strconv.Atoi(value) // What is none counts as 0.
		switch key {
		case "etcd":
			seen.Etcd = true
		case "founding":
			seen.Founding = true
		case "working":
			seen.Working = true
		case "held":
			seen.Held = true
		case "roll":
			seen.Roll = number
		case "epoch":
			seen.Epoch = number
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
