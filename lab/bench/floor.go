package main

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"time"

	"github.com/proxk3s/pulumi-proxk3s/lab"
)

//go:embed floor.sh
var firstBoot string

func (b *bench) againstFloor(ctx context.Context) ([]comparison, error) {
	ours := &side{name: "proxk3s"}
	b.floor.name = "the floor"
	for range b.runs {
		err := b.inLab(ctx, func(s stack) error { return ours.add(s.cloneIntoCluster(ctx)) })
		if err == nil && len(b.floor.runs) < b.runs {
			err = b.inLab(ctx, func(s stack) error { return b.floor.add(s.bootIntoCluster(ctx)) })
		}
		if err != nil {
			return nil, err
		}
	}
	return []comparison{
		{work: "Template to 3 servers and 3 agents Ready", target: "at most 1.2", sides: [2]*side{ours, &b.floor}},
	}, nil
}

func (s stack) cloneIntoCluster(ctx context.Context) (timing, error) {
	if _, err := s.apply(ctx, lab.Edits{"cluster": nil}); err != nil { // Build only the template.
		return timing{}, err
	}
	pool := func(role string, ids []int) object {
		return object{"role": role, "count": len(ids), "firstAddress": addressOf(ids[0]), "firstVmId": ids[0]}
	}
	run, err := s.apply(ctx, lab.Edits{"cluster": object{
		"name": "lab", "version": version, "mirror": lab.MirrorURL + "/k3s",
		"pools": object{"server": pool("server", servers), "worker": pool("agent", agents)},
	}})
	if err != nil {
		return run, err
	}
	return run, s.awaitReady(ctx, len(servers)+len(agents))
}

// bootIntoCluster measures the floor, which is the fastest way to a cluster. It starts all guests at once, with
// everything that they need to know already on their disks.
func (s stack) bootIntoCluster(ctx context.Context) (timing, error) {
	var machines []lab.Machine
	for i, id := range slices.Concat(servers, agents) {
		role, after := "agent", addressOf(servers[0])
		if i == 0 {
			role, after = "server", ""
		} else if i < len(servers) {
			role, after = "server", addressOf(servers[i-1])
		}
		machines = append(machines, lab.Machine{VMID: id, Name: fmt.Sprint("node-", id), Address: addressOf(id),
			Files: map[string]string{
				"/var/lib/cloud/scripts/per-instance/k3s": firstBoot,
				"/etc/floor": fmt.Sprintf("role=%s after=%s release=%s/k3s/%s\n", role, after, lab.MirrorURL,
					url.QueryEscape(version)),
			}})
	}
	start := time.Now()
	err := s.BootAll(ctx, machines...)
	err = errors.Join(err, s.awaitReady(ctx, len(machines)))
	return timing{total: time.Since(start)}, err
}
