package k3s

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"
)

// etcdSnapshot is `k3s etcd-snapshot save|prune|delete`. The running server does the work.
func etcdSnapshot(ctx context.Context, args []string) error {
	if len(args) == 0 {
		return errors.New("usage: k3s etcd-snapshot save|prune|delete")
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
	case "delete":
		if len(names) == 0 {
			return errors.New("no snapshots given for removal")
		}
	case "prune":
	default:
		return notSimulated("etcd-snapshot " + args[0])
	}

	result, err := request.send(ctx)
	if err != nil {
		return err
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
