package k3s

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"sync/atomic"
)

// server is a running `k3s server`.
type server struct {
	*machine
	settings settings

	// passwords are by user: "server" and "node".
	passwords                   map[string]string
	serverCA, clientCA, proxyCA keyPair
	serving, proxyClient, admin keyPair

	// api is the local API server, as an administrator.
	api   client
	ready atomic.Bool

	memberName string
	leading    atomic.Bool
	// nodes is the latest list seen, or nil.
	nodes atomic.Pointer[[]node]

	snapshotting sync.Mutex
	// buckets holds each *bucket that has answered, by its settings.
	buckets sync.Map
}

func runServer(ctx context.Context, g *group, c config) error {
	if err := checkResetFlags(c); err != nil {
		return err
	}
	m, err := newMachine(ctx, g, c)
	if err != nil {
		return err
	}
	s := &server{machine: m}
	s.settings, err = newSettings(c)
	if err != nil {
		return err
	}
	how, peer, err := s.bootstrap(ctx)
	if err != nil {
		return err
	}
	if err := s.writeCredentials(); err != nil {
		return err
	}
	if err := s.listen(); err != nil {
		return err
	}
	if how == reset {
		return s.resetCluster(ctx)
	}
	if err := errors.Join(s.settings.checkFamilies(s.IPs), s.writeLogins()); err != nil {
		return err
	}
	runtimeReady, err := s.startContainerd(ctx, s.settings, true)
	if err != nil {
		return err
	}
	if err := s.startEtcd(ctx, how, peer); err != nil {
		return err
	}
	if err := retry(ctx, "Failed to save bootstrap data", func() error { return s.saveBootstrap(ctx) }); err != nil {
		return err
	}
	if err := s.startControlPlane(ctx); err != nil {
		return err
	}
	if err := retry(ctx, "Failed to clean up after cluster reset", func() error {
		return s.finishReset(ctx)
	}); err != nil {
		return err
	}
	s.ready.Store(true)
	logf("info", "k3s is up and running")
	if err := notifyReady(); err != nil {
		return err
	}

	s.startControllers(ctx)
	go s.scheduleSnapshots(ctx)
	credentials, err := s.nodeCredentials(s.identity)
	if err != nil {
		return err
	}
	return s.startNode(ctx, s.settings, credentials, runtimeReady)
}

// bootstrap determines the passwords and the shared files. A joining server fetches the files from peer.
func (s *server) bootstrap(ctx context.Context) (how startup, peer client, err error) {
	if err := s.clearTombstone(); err != nil {
		return how, peer, err
	}
	given, err := s.config.secret(ctx, "token")
	if err != nil {
		return how, peer, err
	}
	how, err = chooseStartup(s.config, given != "")
	if err != nil {
		return how, peer, err
	}
	saved, _ := readTokenFile(s.config) // missing at the first start
	serverToken, err := parseToken(cmp.Or(given, saved.password, randomHex(32)))
	if err != nil {
		return how, peer, fmt.Errorf("failed to normalize server token: %w", err)
	}
	given, err = s.config.secret(ctx, "agent-token")
	if err != nil {
		return how, peer, err
	}
	agentToken, err := parseToken(cmp.Or(given, serverToken.password))
	if err != nil {
		return how, peer, fmt.Errorf("agent token: %w", err)
	}
	s.passwords = map[string]string{"server": serverToken.password, "node": agentToken.password}
	switch how {
	case join:
		peer, err = s.fetchBootstrapData(ctx, serverToken)
	case resume:
		err = s.reconcile(ctx, serverToken)
	}
	return how, peer, err
}

// reconcile checks the token and the shared files against this member's data.
func (s *server) reconcile(ctx context.Context, t token) error {
	data, err := loadBootstrapOffline(s.config.path(etcdDir, "member/snap/db"), t.password)
	if errors.Is(err, errNoBootstrap) && s.config.get("server") != "" {
		// It was stopped while it joined.
		_, err = s.fetchBootstrapData(ctx, t)
		return err
	}
	if err != nil {
		return fmt.Errorf("failed to reconcile with local datastore: %w", err)
	}
	return data.reconcile(s.config.path("server"))
}

func (s *server) fetchBootstrapData(ctx context.Context, t token) (client, error) {
	peer, err := connect(ctx, s.config.get("server"), "server", t)
	if err != nil {
		return peer, fmt.Errorf("failed to validate token: %w", err)
	}
	// K3s reads the settings with the agent token, so a wrong one skips the comparison.
	var cluster settings
	if err := peer.as("node", s.passwords["node"]).get(ctx, "/v1-k3s/config", &cluster); err != nil {
		logf("warning", "Skipping cluster configuration validation: %v", err)
	} else if err := s.settings.compare(cluster); err != nil {
		return peer, err
	}
	var shared bootstrapData
	if err := peer.get(ctx, "/v1-k3s/server-bootstrap", &shared); err != nil {
		return peer, fmt.Errorf("failed to get bootstrap data: %w", err)
	}
	return peer, shared.adopt(s.config.path("server"))
}

// readTokenFile reads the server token that the last start left behind.
func readTokenFile(c config) (token, error) {
	data, err := os.ReadFile(c.path("server/token"))
	if err != nil {
		return token{}, err
	}
	return parseToken(strings.TrimSpace(string(data)))
}
