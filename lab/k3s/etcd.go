package k3s

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"time"
)

const etcdDir = "server/db/etcd"

var errDuplicateName = errors.New("duplicate node name found, please use a unique name for this node")

// clearTombstone moves a removed member's data to a backup folder, so that the server starts as if it had none.
func (s *server) clearTombstone() error {
	dir := s.config.path(etcdDir)
	if !exists(dir + "/tombstone") {
		return nil
	}
	if s.config.get("server") == "" {
		return errors.New("tombstone file has been detected but --server is empty: " +
			"backup and delete ${datadir}/server/db to create a new cluster, or set --server to rejoin the cluster")
	}
	logf("info", "tombstone file has been detected, removing data dir to rejoin the cluster")
	return os.Rename(dir, fmt.Sprint(dir, "-backup-", time.Now().Unix()))
}

// startEtcd returns once the local member votes in a cluster that has a leader.
func (s *server) startEtcd(ctx context.Context, how startup, peer client) (err error) {
	dir, ip := s.config.path(etcdDir), s.IPs[0]
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	s.memberName, err = readOrCreate(dir+"/name", s.Name+"-"+randomHex(8))
	if err != nil {
		return err
	}
	flags := map[string]string{
		"name":                        s.memberName,
		"data-dir":                    dir,
		"listen-client-urls":          string(localEtcd) + "," + etcdURL(ip, "2379"),
		"advertise-client-urls":       etcdURL(ip, "2379"),
		"listen-peer-urls":            peerURL(ip),
		"initial-advertise-peer-urls": peerURL(ip),
		"initial-cluster":             s.memberName + "=" + peerURL(ip),
		// IDs derive from this: a cluster bootstrapped again at the same address is another cluster.
		"initial-cluster-token": s.memberName,
		"heartbeat-interval":    "200",
		"election-timeout":      "2000",
		"pre-vote":              "true",
		"snapshot-count":        "10000",
		// Guests share the host's page cache, so pulling a guest's plug loses no write.
		"unsafe-no-fsync":                     "true",
		"logger":                              "zap",
		"log-level":                           "warn",
		"log-outputs":                         "stderr",
		"experimental-warning-apply-duration": "2s",
	}
	switch how {
	case resume:
		logf("info", "Starting etcd for existing cluster member")
	case newCluster:
		logf("info", "Starting etcd for new cluster, cluster-reset=false")
	case reset:
		logf("info", "Starting etcd for new cluster, cluster-reset=true")
		flags["force-new-cluster"] = "true"
	case join:
		flags["initial-cluster-state"] = "existing"
		flags["initial-cluster"], err = s.joinEtcd(ctx, peer)
		if err != nil {
			return fmt.Errorf("etcd cluster join failed: %w", err)
		}
	}
	s.start(exec.Command(binDir+"etcd", commandLine(flags, s.config["etcd-arg"]...)...), syscall.SIGTERM,
		func(output string) error {
			if !strings.Contains(output, "the member has been permanently removed from the cluster") {
				return nil
			}
			removed := errors.New(
				"this node has been removed from the cluster - please restart k3s to rejoin the cluster")
			return errors.Join(removed, writeFile(dir+"/tombstone", nil))
		})
	if how == reset {
		err := retry(ctx, "failed to update peer url", func() error { return s.updateMemberAddress(ctx) })
		if err != nil {
			return err
		}
	}
	go s.trackLeadership(ctx)
	go s.manageLearners(ctx)
	return retry(ctx, "Failed to test etcd connection", func() error { return s.testEtcd(ctx) })
}

// joinEtcd adds this server as a learner and returns the cluster in the form of --initial-cluster.
func (s *server) joinEtcd(ctx context.Context, peer client) (cluster string, refusal error) {
	err := retry(ctx, "Waiting for other members to finish joining etcd cluster", func() error {
		var info struct{ Members []member }
		if err := peer.get(ctx, "/db/info", &info); err != nil {
			return fmt.Errorf("failed to get MemberList from server: %w", err)
		}
		members := info.Members
		var listed bool
		cluster, listed, refusal = initialCluster(members, s.Name, s.memberName, s.IPs[0])
		if refusal != nil || listed {
			return nil //nolint:nilerr // A refusal ends the retries.
		}
		err := s.addLearner(ctx, members)
		if errorContains(err, "Peer URLs already exists") {
			refusal, err = err, nil
		}
		return err
	})
	return cluster, errors.Join(err, refusal)
}

// initialCluster lists the members with the joining one, and says whether an earlier attempt already added it.
func initialCluster(members []member, nodeName, memberName, ip string) (cluster string, listed bool, err error) {
	entries := []string{memberName + "=" + peerURL(ip)}
	for _, m := range members {
		if (m.Name == "" || m.Name == memberName) && slices.Contains(m.PeerURLs, peerURL(ip)) {
			listed = true
			continue
		}
		if i := strings.LastIndexByte(m.Name, '-'); i > 0 && m.Name[:i] == nodeName {
			return "", false, errDuplicateName
		}
		entries = append(entries, m.Name+"="+m.PeerURLs[0])
	}
	return strings.Join(entries, ","), listed, nil
}

// addLearner asks the first voter that answers. etcd itself refuses while another learner exists or a voter is down.
func (s *server) addLearner(ctx context.Context, members []member) error {
	err := errors.New("no voting member has started")
	for _, m := range members {
		if m.IsLearner || len(m.ClientURLs) == 0 {
			continue
		}
		err = etcd(m.ClientURLs[0]).call(ctx, "cluster/member/add", object{
			"peerURLs": []string{peerURL(s.IPs[0])}, "isLearner": true,
		}, nil)
		if err == nil {
			logf("info", "Added member %s=%s to etcd cluster", s.memberName, peerURL(s.IPs[0]))
		}
		if _, answered := errors.AsType[*statusError](err); answered || err == nil {
			break
		}
	}
	return err
}

func (s *server) testEtcd(ctx context.Context) error {
	status, err := localEtcd.status(ctx)
	switch {
	case err != nil:
		return fmt.Errorf("failed to get etcd status: %w", err)
	case status.IsLearner:
		return errors.New("this server has not yet been promoted from learner to voting member")
	case status.Leader == "":
		return errors.New("etcdserver: no leader")
	}
	members, err := localEtcd.members(ctx)
	if err != nil {
		return err
	}
	var all []string
	for _, m := range members {
		all = append(all, m.Name+"="+m.PeerURLs[0])
	}
	// A server whose address has changed fails this check for ever.
	if self := s.memberName + "=" + peerURL(s.IPs[0]); !slices.Contains(all, self) {
		return fmt.Errorf("this server is a not a member of the etcd cluster. Found %v, expect: %s", all, self)
	}
	return nil
}

func (s *server) trackLeadership(ctx context.Context) {
	for sleep(ctx, 500*time.Millisecond) {
		status, _ := localEtcd.status(ctx) // a member that does not answer does not lead
		s.leading.Store(status.leads())
	}
}

// asLeader calls do at each interval in which the local member leads etcd.
func (s *server) asLeader(ctx context.Context, interval time.Duration, what string, do func(context.Context) error) {
	every(ctx, interval, what, func(ctx context.Context) error {
		if !s.leading.Load() {
			return nil
		}
		return do(ctx)
	})
}

// manageLearners promotes a learner once etcd finds it in sync, and evicts one that takes too long.
func (s *server) manageLearners(ctx context.Context) {
	firstSeen := map[string]time.Time{}
	s.asLeader(ctx, 300*time.Millisecond, "Unable to promote learner", func(ctx context.Context) error {
		members, err := localEtcd.members(ctx)
		i := slices.IndexFunc(members, func(m member) bool { return m.IsLearner })
		if i < 0 {
			return err
		}
		learner := members[i]
		if firstSeen[learner.ID].IsZero() {
			firstSeen[learner.ID] = time.Now()
		}
		if time.Since(firstSeen[learner.ID]) > 5*time.Minute {
			logf("warning", "Removing stalled learner %s from etcd cluster", learner.PeerURLs[0])
			return localEtcd.call(ctx, "cluster/member/remove", object{"ID": learner.ID}, nil)
		}
		if err := localEtcd.call(ctx, "cluster/member/promote", object{"ID": learner.ID}, nil); err != nil {
			return err
		}
		logf("info", "Promoted learner %s", learner.Name)
		return nil
	})
}
