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

//go:embed scripts/receive_snapshot.sh
var receiveSnapshotScript ssh.Script

// isSafety says whether the snapshot was saved before a run or a restore that could lose data.
func (s Snapshot) isSafety() bool {
	return strings.HasPrefix(s.Name, "proxk3s-") || strings.HasPrefix(s.Name, "before-restore-")
}

// handOverSnapshots copies the safety snapshots of a server that is about to lose its disk to another server that
// works. They keep their names, because K3s lists, dates and prunes snapshots by name. If the server does not answer,
// nothing is copied.
func (h Host) handOverSnapshots(ctx context.Context, others Servers) error {
	all, err := h.Snapshots(ctx)
	if err != nil && h.Answers(ctx) {
		all, err = h.Snapshots(ctx)
	}
	if ssh.Failed(err) {
		resource.Warn(ctx, "the snapshots of %s cannot be listed, so they are lost with its disk: %v", h.Name, err)
	}
	all = slices.DeleteFunc(all, func(s Snapshot) bool { return !s.isSafety() })
	if len(all) == 0 || len(others) == 0 {
		return nil
	}
	var failures []error
	for _, target := range others {
		err := h.copySnapshots(ctx, all, target)
		if err == nil {
			return nil
		}
		failures = append(failures, fmt.Errorf("%s: %w", target.Name, err))
	}
	return fmt.Errorf(
		"no other server took its snapshots, so it stays; make room on one, and run `pulumi up` again\n%w",
		errors.Join(failures...))
}

func (h Host) copySnapshots(ctx context.Context, all []Snapshot, target Host) error {
	from, to := h.open(), target.open()
	defer from.Close()
	defer to.Close()
	if err := to.requireWorking(ctx); err != nil {
		return err
	}
	present, err := target.Snapshots(ctx)
	if err != nil {
		return err
	}
	for _, snapshot := range all {
		same := func(s Snapshot) bool { return s.Name == snapshot.Name && s.Size == snapshot.Size }
		if slices.ContainsFunc(present, same) {
			continue
		}
		sum, err := from.Run(ctx, snapshotTimeout, snapshotsScript+`sha256sum <"$folder/${in[name]}"`,
			ssh.Values{"name": snapshot.Name})
		if ssh.Failed(err) { // A failing disk may be the reason why the server is removed.
			resource.Warn(ctx, "snapshot %s cannot be read, so it is lost with the disk of %s: %v",
				snapshot.Name, h.Name, err)
			continue
		}
		if err == nil {
			resource.Progress(ctx, "copying snapshot %s to %s", snapshot.Name, target.Name)
			err = snapshot.stream(ctx, from, to, sum)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// stream copies the snapshot through the machine that runs Pulumi, because servers cannot log in to each other.
func (s Snapshot) stream(ctx context.Context, from, to session, sum string) error {
	ctx, cancel := context.WithTimeout(ctx, time.Hour)
	defer cancel()
	values := ssh.Values{"name": s.Name, "sum": sum, "time": strconv.FormatInt(s.Time.Unix(), 10)}
	reader, writer := io.Pipe()
	defer reader.Close()
	go func() { writer.CloseWithError(from.Fetch(ctx, snapshotsScript+readSnapshotScript, values, writer)) }()
	_, err := to.Send(ctx, snapshotsScript+receiveSnapshotScript, values, reader)
	return err
}
