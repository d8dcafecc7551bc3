package k3s

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"
	"time"
)

// resetFlag marks a server that has been reset and has not run normally since.
const resetFlag = "server/db/reset-flag"

// errResetDone ends K3s with an error in its log, and the exit status 0.
//
//nolint:revive,staticcheck // K3s's text
var errResetDone = errors.New(
	"Managed etcd cluster membership has been reset, restart without --cluster-reset flag now. " +
		"Backup and delete ${datadir}/server/db on each peer etcd server and rejoin the nodes")

func checkResetFlags(c config) error {
	restoring := c.get("cluster-reset-restore-path") != ""
	switch {
	case restoring && !c.on("cluster-reset"):
		return errors.New("invalid flag use; --cluster-reset required with --cluster-reset-restore-path")
	case c.on("cluster-reset") && c.get("server") != "":
		return errors.New("cannot perform cluster-reset while server URL is set - remove server from configuration " +
			"before resetting")
	case restoring && c.get("token") == "" && !exists(c.path("server/token")): // token-file does not count
		return errors.New(c.path("server/token") + " does not exist, please pass --token to complete the restoration")
	}
	return nil
}

// resetCluster makes this server the only member, of its own data or of a snapshot's.
func (s *server) resetCluster(ctx context.Context) error {
	if err := s.prepareReset(ctx); err != nil {
		return fmt.Errorf("start managed database: %w", err)
	}
	// These name the CA from before the restore, until the next normal start.
	if err := s.writeLogins(); err != nil {
		return err
	}
	if err := s.startEtcd(ctx, reset, client{}); err != nil {
		return err
	}
	// A wrong token is noticed only now, when the old data has already been moved away.
	if data, err := loadBootstrap(ctx, s.passwords["server"]); errors.Is(err, errNoBootstrap) {
		return cmp.Or(s.saveBootstrap(ctx), errResetDone)
	} else if err != nil {
		return err
	} else if err := s.replaceCAs(data); err != nil {
		return err
	}
	return errResetDone
}

func (s *server) prepareReset(ctx context.Context) error {
	flag := s.config.path(resetFlag)
	if path := s.config.get("cluster-reset-restore-path"); path != "" {
		if err := s.restore(ctx, path); err != nil {
			return err
		}
	} else if exists(flag) {
		//nolint:revive,staticcheck // K3s's text
		return fmt.Errorf("Managed etcd cluster membership was previously reset, "+
			"please remove the cluster-reset flag and start k3s normally. "+
			"If you need to perform another cluster reset, you must first manually delete the file at %s", flag)
	}
	// The member gets a new name.
	return errors.Join(os.RemoveAll(s.config.path(etcdDir, "name")), writeFile(flag, nil))
}

func (s *server) restore(ctx context.Context, path string) (err error) {
	// With S3 configured, even the path of a local file is treated as the name of an object.
	if s.config.on("etcd-s3") {
		path, err = s.downloadSnapshot(ctx, path)
		if err != nil {
			return err
		}
	}
	if info, err := os.Stat(path); err != nil {
		return fmt.Errorf("etcd: snapshot path does not exist: %s", path)
	} else if info.IsDir() {
		return fmt.Errorf("etcd: snapshot path must be a file, not a directory: %s", path)
	}
	if strings.HasSuffix(path, zipSuffix) {
		path, err = decompress(path)
		if err != nil {
			return err
		}
	}
	dir, peer := s.config.path(etcdDir), peerURL(s.IPs[0])
	old := fmt.Sprint(dir, "-old-", time.Now().Unix())
	if err := errors.Join(os.MkdirAll(dir, 0o700), os.Rename(dir, old)); err != nil {
		return err
	}
	logf("info", "Pre-restore etcd database moved to %s", old)
	_, err = run(ctx, binDir+"etcdctl", "snapshot", "restore", path, "--data-dir", dir,
		"--name", s.Name, "--initial-cluster", s.Name+"="+peer, "--initial-advertise-peer-urls", peer)
	return err
}

// updateMemberAddress gives the only member this server's address, which may have changed.
func (s *server) updateMemberAddress(ctx context.Context) error {
	members, err := localEtcd.members(ctx)
	if err != nil {
		return err
	}
	if len(members) != 1 {
		return errors.New("etcd still has more than one member")
	}
	return localEtcd.call(ctx, "cluster/member/update", object{
		"ID": members[0].ID, "peerURLs": []string{peerURL(s.IPs[0])},
	}, nil)
}

// replaceCAs overwrites the files on disk with the datastore's copy, even if they are newer. It then signs the
// leaf certificates again.
func (s *server) replaceCAs(data bootstrapData) error {
	backup := s.config.path(fmt.Sprint("server/tls-", time.Now().Unix()))
	logf("info", "Cluster reset: backing up certificates directory to %s", backup)
	if _, err := run(context.Background(), "cp", "-aT", s.tlsPath(""), backup); err != nil {
		return err
	}
	if err := data.write(s.config.path("server")); err != nil {
		return err
	}
	return s.writeCredentials()
}

// finishReset cleans up at the first normal start after a reset. The Nodes of former members stay, and so do the
// passwords of other nodes.
func (s *server) finishReset(ctx context.Context) error {
	if !exists(s.config.path(resetFlag)) {
		return nil
	}
	if err := s.api.delete(ctx, secretsPath+"/"+s.Name+passwordSuffix); err != nil {
		return err
	}
	var servers struct{ Items []node }
	if err := s.api.get(ctx, nodesPath+"?labelSelector="+etcdRole+"=true", &servers); err != nil {
		return err
	}
	for _, n := range servers.Items {
		err := s.api.patch(ctx, n.path(), object{
			"metadata": object{"annotations": object{removeAnnotation: nil, removedAnnotation: nil}},
		})
		if err != nil && !hasStatus(err, http.StatusNotFound) {
			return err
		}
		s.releaseLeases(ctx, n.Metadata.Name)
	}
	return os.Remove(s.config.path(resetFlag))
}
