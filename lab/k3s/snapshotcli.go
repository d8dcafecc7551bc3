package k3s

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strconv"
	"text/tabwriter"
	"time"

	"gopkg.in/yaml.v2"
)

// etcdSnapshot is `k3s etcd-snapshot save|ls|prune|delete`. The running server does the work.
func etcdSnapshot(ctx context.Context, args []string) error {
	if len(args) == 0 {
		return errors.New("usage: k3s etcd-snapshot save|ls|prune|delete")
	}
	c, names, err := snapshotFlags.load(args[1:])
	if err != nil {
		return err
	}
	delete(c, "etcd-s3-session-token") // K3s takes the flag and does not pass it on
	request := snapshotRequest{Operation: args[0], Config: c, Names: names}
	switch args[0] {
	case "save":
		if len(names) > 0 {
			return errors.New("this command does not take any arguments")
		}
		c["etcd-snapshot-retention"] = []string{"0"}
	case "ls", "list", "l":
		request.Operation = "list"
		if !slices.Contains([]string{"", "table", "json", "yaml"}, c.get("output")) {
			return errors.New("invalid output format: " + c.get("output"))
		}
	case "delete":
		if len(names) == 0 {
			return errors.New("no snapshots given for removal")
		}
	case "prune":
	default:
		return fmt.Errorf("no such command: etcd-snapshot %s", args[0])
	}

	result, err := request.send(ctx)
	if err != nil {
		return err
	}
	if request.Operation == "list" {
		return printSnapshots(result.Listed, c.get("output"))
	}
	for _, name := range result.Created {
		logf("info", "Snapshot %s saved.", name)
	}
	for _, name := range result.Deleted {
		if request.Operation != "save" {
			logf("info", "Snapshot %s deleted.", name)
		}
	}
	for _, name := range names {
		if !slices.Contains(result.Deleted, name) {
			logf("warning", "Snapshot %s not found.", name)
		}
	}
	return nil
}

func (r snapshotRequest) send(ctx context.Context) (result snapshotResult, err error) {
	t, err := readTokenFile(r.Config)
	if given := r.Config.get("etcd-token"); given != "" {
		t, err = parseToken(given)
	}
	if err != nil {
		return result, err
	}
	server, err := connect(ctx, cmp.Or(r.Config.get("etcd-server"), supervisorURL), "server", t)
	if err != nil {
		return result, err
	}
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute+s3Timeout(r.Config))
	defer cancel()
	body, err := server.open(ctx, http.MethodPost, "/db/snapshot", r)
	if err != nil {
		return result, fmt.Errorf("see server log for details: %w", err)
	}
	defer body.Close()
	err = json.NewDecoder(body).Decode(&result)
	return result, err
}

func printSnapshots(all []snapshot, format string) error {
	slices.SortFunc(all, func(a, b snapshot) int {
		return cmp.Or(a.Created.Compare(b.Created), cmp.Compare(a.Name, b.Name))
	})
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 1, ' ', 0)
	fmt.Fprintln(table, "Name\tLocation\tSize\tCreated")
	var items []object // null when there are none, as in K3s
	for _, s := range all {
		fmt.Fprintf(table, "%s\t%s\t%d\t%s\n", s.Name, s.Location, s.Size, s.Created.Format(time.RFC3339))
		items = append(items, s.resource())
	}
	list := object{"apiVersion": "v1", "kind": "List", "metadata": object{}, "items": items}
	switch format {
	case "json":
		encoder := json.NewEncoder(os.Stdout)
		encoder.SetIndent("", "    ")
		return encoder.Encode(list)
	case "yaml":
		return yaml.NewEncoder(os.Stdout).Encode(list)
	}
	return table.Flush()
}

var notInNames = regexp.MustCompile(`[^-._a-zA-Z0-9]`)

// resource is the snapshot as an ETCDSnapshotFile.
func (s snapshot) resource() object {
	place, storage, annotations := "local", s.Node, object{}
	spec := object{"snapshotName": s.Name, "nodeName": s.Node, "location": s.Location}
	if s.S3 != nil {
		place, storage, spec["s3"] = "s3", "s3", s.S3
	}
	if s.Metadata != nil {
		spec["metadata"] = s.Metadata
	}
	meta := object{
		"name":   place + "-" + notInNames.ReplaceAllString(s.Name, "_"),
		"labels": object{"etcd.k3s.cattle.io/snapshot-storage-node": storage},
	}
	if s.TokenHash != "" {
		annotations["etcd.k3s.cattle.io/snapshot-token-hash"], meta["annotations"] = s.TokenHash, annotations
	}
	return object{
		"apiVersion": "k3s.cattle.io/v1", "kind": "ETCDSnapshotFile", "metadata": meta, "spec": spec,
		"status": object{
			"size": quantity(s.Size), "creationTime": s.Created.UTC().Format(time.RFC3339), "readyToUse": true,
		},
	}
}

// quantity formats a number as Kubernetes does, so a multiple of 1000 gets a suffix.
func quantity(n int64) string {
	suffixes := []string{"", "k", "M", "G"}
	for ; n != 0 && n%1000 == 0 && len(suffixes) > 1; n /= 1000 {
		suffixes = suffixes[1:]
	}
	return strconv.FormatInt(n, 10) + suffixes[0]
}
