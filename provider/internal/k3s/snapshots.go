package k3s

import (
	"context"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/poll"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/resource"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/ssh"
)

const snapshotTimeout = 15 * time.Minute

const readSnapshotScript ssh.Script = `cat "$folder/${in[name]}"`

// onOne calls do once, on the first server that works. It waits up to timeout for such a server.
func (s Servers) onOne(ctx context.Context, timeout time.Duration, do func(*session) error) error {
	api := s.api()
	defer api.close()
	server, err := api.server(ctx)
	if err != nil && timeout > 0 {
		err = poll.Until(ctx, timeout, func(ctx context.Context) (err error) {
			server, err = api.server(ctx)
			return err
		})
	}
	if err != nil {
		return err
	}
	return server.WithJournal(ctx, do(server), server.unit)
}

// Snapshot saves etcd on a server, and in the cluster's bucket if it has one.
func (s Servers) Snapshot(ctx context.Context) error {
	return s.onOne(ctx, commandTimeout, func(server *session) error {
		where, err := server.Run(ctx, snapshotTimeout, snapshotsScript+snapshotScript, nil)
		if where == "local" {
			resource.Warn(ctx, "the snapshot is on %s alone; "+
				"if the cluster has a bucket, see `proxk3s backup list` for what is wrong with it", server.Name)
		}
		return err
	})
}

// CopySnapshot takes a snapshot and writes it to the writer. No server keeps it. name is the server that took it.
func (s Servers) CopySnapshot(ctx context.Context, to io.Writer) (name string, err error) {
	err = s.onOne(ctx, 0, func(server *session) error {
		name = server.Name
		ctx, cancel := context.WithTimeout(ctx, time.Hour)
		defer cancel()
		return server.Fetch(ctx, snapshotsScript+backupScript, nil, to)
	})
	return name, err
}

// Snapshot is a file of etcd's data.
type Snapshot struct {
	Name string
	Size int64
	Time time.Time
}

// Snapshots lists the snapshots on a server. It reads the folder, because K3s lists them only while it has a quorum.
func (h Host) Snapshots(ctx context.Context) (all []Snapshot, err error) {
	session := h.open()
	defer session.Close()
	ctx, cancel := context.WithTimeout(ctx, commandTimeout)
	defer cancel()
	const list = `[[ ! -d $folder ]] || find "$folder/" -maxdepth 1 -type f ! -name '*.part' -printf '%Ts %s %f\n'`
	output, err := session.Try(ctx, snapshotsScript+list, nil)
	for line := range strings.Lines(output) {
		var snapshot Snapshot
		var seconds int64
		if _, err := fmt.Sscan(line, &seconds, &snapshot.Size, &snapshot.Name); err == nil {
			snapshot.Time = time.Unix(seconds, 0)
			all = append(all, snapshot)
		}
	}
	return all, err
}

// FetchSnapshot copies one of the server's snapshots to the writer.
func (h Host) FetchSnapshot(ctx context.Context, name string, to io.Writer) error {
	session := h.open()
	defer session.Close()
	return session.Fetch(ctx, snapshotsScript+readSnapshotScript, ssh.Values{"name": name}, to)
}
