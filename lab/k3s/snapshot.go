package k3s

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
)

// etcdSnapshot is `k3s etcd-snapshot save|ls|prune|delete`.
func etcdSnapshot(ctx context.Context, args []string) error {
	if len(args) == 0 {
		return errors.New("usage: k3s etcd-snapshot save|ls|prune|delete")
	}
	c, names, err := snapshotFlags.load(args[1:])
	if err != nil {
		return err
	}
	if c.on("etcd-s3") || c.on("etcd-snapshot-compress") {
		return notSimulated("compressing a snapshot or keeping it in S3")
	}
	// K3s has the running server do the work, so none of this works without one.
	if err := checkLocalServer(ctx, c); err != nil {
		return err
	}
	dir := cmp.Or(c.get("etcd-snapshot-dir"), c.path("server/db/snapshots"))
	prefix := cmp.Or(c.get("name"), "on-demand")
	all, err := listSnapshots(dir)
	if err != nil {
		return err
	}
	switch args[0] {
	case "save":
		if len(names) > 0 {
			return errors.New("this command does not take any arguments")
		}
		hostname, _ := os.Hostname()
		nodeName := strings.ToLower(cmp.Or(c.get("node-name"), hostname))
		return saveSnapshot(ctx, dir, fmt.Sprintf("%s-%s-%d", prefix, nodeName, time.Now().Unix()))
	case "ls", "list", "l":
		return printSnapshots(dir, all, c.get("output"))
	case "prune":
		retention, _ := strconv.Atoi(cmp.Or(c.get("etcd-snapshot-retention"), "5"))
		return deleteSnapshots(dir, expiredSnapshots(all, prefix, retention))
	case "delete":
		if len(names) == 0 {
			return errors.New("no snapshots given for removal")
		}
		return deleteSnapshots(dir, names)
	}
	return fmt.Errorf("no such command: etcd-snapshot %s", args[0])
}

func checkLocalServer(ctx context.Context, c config) error {
	t, err := readTokenFile(c)
	if err != nil {
		return err
	}
	local, err := connect(ctx, supervisorURL, "server", t)
	if err != nil {
		return err
	}
	return local.get(ctx, "/db/info", nil)
}

func saveSnapshot(ctx context.Context, dir, name string) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	if _, err := run(ctx, binDir+"etcdctl", "--endpoints", string(localEtcd), "snapshot", "save", filepath.Join(dir, name)); err != nil {
		return err
	}
	logf("info", "Snapshot %s saved.", name)
	return nil
}

type snapshot struct {
	name    string
	size    int64
	created time.Time
}

// listSnapshots returns the oldest first, by the time in the name where there is one.
func listSnapshots(dir string) ([]snapshot, error) {
	entries, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var all []snapshot
	for _, entry := range entries {
		info, err := entry.Info()
		if err != nil {
			return nil, err
		}
		s := snapshot{info.Name(), info.Size(), info.ModTime()}
		if seconds, err := strconv.ParseInt(s.name[strings.LastIndexByte(s.name, '-')+1:], 10, 64); err == nil {
			s.created = time.Unix(seconds, 0)
		}
		all = append(all, s)
	}
	slices.SortStableFunc(all, func(a, b snapshot) int { return a.created.Compare(b.created) })
	return all, nil
}

// expiredSnapshots matches by prefix, so pruning "pre" also takes "pre-upgrade". A retention of 0 keeps all.
func expiredSnapshots(all []snapshot, prefix string, retention int) []string {
	var names []string
	for _, s := range all {
		if retention > 0 && strings.HasPrefix(s.name, prefix) {
			names = append(names, s.name)
		}
	}
	return names[:min(len(names), max(0, len(names)-retention))]
}

func deleteSnapshots(dir string, names []string) error {
	for _, name := range names {
		if err := os.Remove(filepath.Join(dir, filepath.Base(name))); errors.Is(err, fs.ErrNotExist) {
			logf("warning", "Snapshot %s not found.", name)
		} else if err != nil {
			return err
		} else {
			logf("info", "Snapshot %s deleted.", name)
		}
	}
	return nil
}

func printSnapshots(dir string, all []snapshot, format string) error {
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 1, ' ', 0)
	fmt.Fprintln(table, "Name\tLocation\tSize\tCreated")
	items := []object{}
	for _, s := range all {
		location, created := "file://"+filepath.Join(dir, s.name), s.created.UTC().Format(time.RFC3339)
		fmt.Fprintf(table, "%s\t%s\t%d\t%s\n", s.name, location, s.size, created)
		items = append(items, object{
			"spec":   object{"snapshotName": s.name, "location": location},
			"status": object{"size": fmt.Sprint(s.size), "creationTime": created, "readyToUse": true},
		})
	}
	switch format {
	case "", "table":
		return table.Flush()
	case "json":
		_, err := fmt.Printf("%s\n", toJSON(object{"apiVersion": "v1", "kind": "List", "items": items}))
		return err
	}
	return notSimulated("the output format " + format)
}
