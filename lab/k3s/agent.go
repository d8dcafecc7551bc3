package k3s

import (
	"context"
	"errors"
	"net/http"
	"time"
)

//nolint:revive,staticcheck // K3s's text
var errPasswordRejected = errors.New("Node password rejected, duplicate hostname or contents of " +
	"'/etc/rancher/node/password' may not match server node-passwd entry, " +
	"try enabling a unique node name with the --with-node-id flag")

func runAgent(ctx context.Context, g *group, c config) error {
	given, err := c.secret(ctx, "token")
	switch {
	case err != nil:
		return err
	case given == "":
		return errors.New("--token is required")
	case c.get("server") == "":
		return errors.New("--server is required")
	}
	m, err := newMachine(ctx, g, c)
	if err != nil {
		return err
	}
	lb, err := startBalancer(g, c.get("server"), c.path("agent/etc/k3s-agent-load-balancer.json"))
	if err != nil {
		return err
	}

	// A wrong address, token or node password is not fatal: the agent tries for ever.
	var (
		supervisor  client
		cluster     settings
		credentials files
	)
	register := func() error {
		t, err := parseToken(given)
		if err != nil {
			return err
		}
		supervisor, err = connect(ctx, "https://"+localAPI, "node", t)
		if err != nil {
			return err
		}
		if err := supervisor.get(ctx, "/v1-k3s/config", &cluster); err != nil {
			return err
		}
		err = supervisor.post(ctx, "/v1-k3s/node-credentials", m.identity, &credentials)
		if hasStatus(err, http.StatusForbidden) {
			return errPasswordRejected
		}
		return err
	}
	if err := retry(ctx, "Waiting to retrieve agent configuration; server is not ready", func() error {
		return lb.check(register())
	}); err != nil {
		return err
	}
	if err := cluster.checkFamilies(m.IPs); err != nil {
		return err
	}
	runtimeReady, err := m.startContainerd(ctx, cluster, false)
	if err != nil {
		return err
	}
	go every(ctx, 2*time.Second, "Server failed its health check", func(ctx context.Context) error {
		return lb.check(supervisor.get(ctx, "/v1-k3s/readyz", nil))
	})
	api, err := nodeClient(credentials, "client-kube-proxy")
	if err != nil {
		return err
	}
	go follow(ctx, api, "/apis/discovery.k8s.io/v1/namespaces/default/endpointslices", lb.learn)

	if err := m.startNode(ctx, cluster, credentials, runtimeReady); err != nil {
		return err
	}
	if !cluster.Critical.on("disable-network-policy") {
		if err := awaitCloudController(ctx, api, m.Name); err != nil {
			return err
		}
	}
	logf("info", "k3s agent is up and running")
	return notifyReady()
}
