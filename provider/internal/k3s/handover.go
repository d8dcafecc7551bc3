package k3s

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/resource"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/ssh"
)

//go:embed scripts/takeover.sh
var takeoverScript ssh.Script

// isSafety says whether the snapshot was saved ahead of a run or a restore that could lose data.
func (s Snapshot) isSafety() bool {
	return strings.HasPrefix(s.Name, "proxk3s-") || strings.HasPrefix(s.Name, "before-restore-")
}

// handOverSnapshots copies the safety snapshots of a server that is about to lose its disk to another that works.
// They keep their names, by which K3s lists, dates and prunes them. A server that does not answer has none to give.
func (h Host) handOverSnapshots(ctx context.Context, others Servers) error {
	all, err := h.Snapshots(ctx)
	if err != nil && h.Answers(ctx) {
		all, err = h.Snapshots(ctx)
	}
	if ssh.Failed(err) {
		resource.Warn(ctx, "the snapshots of %s cannot be listed, so they go with its disk: %v", h.Name, err)
	}
	all = slices.DeleteFunc(all, func(s Snapshot) bool { return !s.isSafety() })
	if len(all) == 0 || len(others) == 0 {
		return nil
	}
	var failures []error
	for _, heir := range others {
		err := h.copySnapshots(ctx, all, heir)
		if err == nil {
			return nil
		}
		failures = append(failures, fmt.Errorf("%s: %w", heir.Name, err))
	}
	return fmt.Errorf(
		"no other server took its snapshots, so it stays; make room on one, and run `pulumi up` again\n%w",
		errors.Join(failures...))
}

func (h Host) copySnapshots(ctx context.Context, all []Snapshot, heir Host) error {
	from, to := h.open(), heir.open()
	defer from.Close()
	defer to.Close()
	if err := to.requireWorking(ctx); err != nil {
		return err
	}
	has, err := heir.Snapshots(ctx)
	if err != nil {
		return err
	}
	for _, each := range all {
		if slices.ContainsFunc(has, func(s Snapshot) bool { return s.Name == each.Name && s.Size == each.Size }) {
			continue
		}
		sum, err := from.Run(ctx, snapshotTimeout, snapshotsScript+`sha256sum <"$folder/${in[name]}"`,
			ssh.Values{"name": each.Name})
		if ssh.Failed(err) { // A failing disk may be the very reason why the server goes.
			resource.Warn(ctx, "snapshot %s cannot be read, so it goes with the disk of %s: %v", each.Name, h.Name, err)
			continue
		}
		if err == nil {
			resource.Progress(ctx, "copying snapshot %s to %s", each.Name, heir.Name)
			err = each.stream(ctx, from, to, sum)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// stream goes by way of this machine, since servers cannot log in to each other.
func (s Snapshot) stream(ctx context.Context, from, to session, sum string) error {
	ctx, cancel := context.WithTimeout(ctx, time.Hour)
	defer cancel()
	values := ssh.Values{"name": s.Name, "sum": sum, "time": strconv.FormatInt(s.Time.Unix(), 10)}
	reader, writer := io.Pipe()
	defer reader.Close()
	go func() { writer.CloseWithError(from.Fetch(ctx, snapshotsScript+readSnapshotScript, values, writer)) }()
	_, err := to.Send(ctx, snapshotsScript+takeoverScript, values, reader)
	return err
}
