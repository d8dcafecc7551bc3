package k3s

import (
	"bytes"
	"errors"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func loadFiles(t *testing.T, flags flagSet, contents files, args ...string) (config, error) {
	t.Helper()
	dir := t.TempDir()
	require.NoError(t, contents.write(dir))
	c, _, err := flags.load(append(args, "--config", filepath.Join(dir, "config.yaml")))
	return c, err
}

func TestConfigPrecedence(t *testing.T) {
	t.Setenv("K3S_TOKEN", "from-env")
	t.Setenv("K3S_NODE_NAME", "from-env")
	c, err := loadFiles(t, serverFlags, files{
		"config.yaml": []byte(
			"node-name: a\ntls-san: [a]\nnode-label: a=1\nserver: a\nwrite-kubeconfig-mode: 0644\ncluster-init: yes"),
		"config.yaml.d/1.yaml": []byte("tls-san: ['b,c']\nnode-label+: [b=2]"),
		"config.yaml.d/2.yml":  []byte("node-name: b"),
		"config.yaml.d/3.bak":  []byte("node-name: c"),
	}, "--tls-san=d", "-s", "b")
	require.NoError(t, err)
	assert.Equal(t, "from-env", c.get("token"))
	assert.Equal(t, "b", c.get("node-name"))
	assert.Equal(t, "b", c.get("server"))
	assert.Equal(t, []string{"b", "c", "d"}, c.items("tls-san"))
	assert.Equal(t, []string{"a=1", "b=2"}, c.items("node-label"))
	assert.Equal(t, "420", c.get("write-kubeconfig-mode"))
	assert.True(t, c.on("cluster-init"))
}

func TestBadConfig(t *testing.T) {
	for _, test := range []struct {
		flags      flagSet
		yaml, want string
	}{
		{serverFlags, "tls-sans: [a]", ""},
		{agentFlags, "node-labels: [a=b]", "flag provided but not defined: -node-labels"},
		{agentFlags, "cluster-cidr: 10.0.0.0/16", "flag provided but not defined: -cluster-cidr"},
		{serverFlags, "cluster-init: maybe", "invalid boolean value"},
		{serverFlags, "etcd-snapshot-retention: many", "invalid value"},
		{serverFlags, "token: [", "yaml:"},
	} {
		_, err := loadFiles(t, test.flags, files{"config.yaml.d/only.yaml": []byte(test.yaml)})
		if test.want == "" {
			assert.NoError(t, err, test.yaml)
		} else {
			assert.ErrorContains(t, err, test.want, test.yaml)
		}
	}
}

func TestCommandLine(t *testing.T) {
	assert.Equal(t, []string{"--b=2", "--c=3", "--a=x=y", "--b=4", "--d=true"},
		commandLine(map[string]string{"a": "1", "b": "2", "c": "3", "unset": ""}, "--a=x=y", "b+=4", "d"))
}

func TestTokens(t *testing.T) {
	ca, otherCA := []byte("ca"), []byte("other")
	secure, err := parseToken(secureToken(ca, "node", "pass:word"))
	require.NoError(t, err)
	assert.Equal(t, "pass:word", secure.password)
	assert.NoError(t, secure.verify(ca))
	assert.ErrorContains(t, secure.verify(otherCA), "CA hash does not match")

	short, err := parseToken("password")
	require.NoError(t, err)
	assert.NoError(t, short.verify(otherCA))

	for _, bad := range []string{"", "K10hunter2", "K10abc::server:hunter2", "abcdef.hunter2hunter2ab"} {
		_, err := parseToken(bad)
		require.Error(t, err, bad)
		assert.NotContains(t, err.Error(), "hunter2")
	}
}

func TestStartup(t *testing.T) {
	for name, test := range map[string]struct {
		data, init, server, token bool
		want                      startup
		refusal                   string
	}{
		"data beats all flags":           {data: true, init: true, server: true, token: true, want: resume},
		"data needs no flags":            {data: true, want: resume},
		"server beats cluster-init":      {init: true, server: true, token: true, want: join},
		"cluster-init always bootstraps": {init: true, token: true, want: newCluster},
		"joining needs a token":          {server: true, refusal: "token is required"},
		"neither means SQLite":           {token: true, refusal: "SQLite"},
	} {
		t.Run(name, func(t *testing.T) {
			c := config{"data-dir": {t.TempDir()}}
			require.NoError(t, writeFile(c.path(etcdDir, "name"), nil))
			if test.data {
				require.NoError(t, writeFile(c.path(etcdDir, "member/wal/0.wal"), nil))
			}
			if test.init {
				c["cluster-init"] = []string{"true"}
			}
			if test.server {
				c["server"] = []string{"https://peer:6443"}
			}
			got, err := chooseStartup(c, test.token)
			if test.refusal != "" {
				require.ErrorContains(t, err, test.refusal)
				return
			}
			require.NoError(t, err)
			assert.Equal(t, test.want, got)
		})
	}
}

func TestCriticalSettings(t *testing.T) {
	compare := func(c config) error {
		cluster, err := newSettings(config{})
		require.NoError(t, err)
		joining, err := newSettings(c)
		require.NoError(t, err)
		return joining.compare(cluster)
	}
	assert.NoError(t,
		compare(config{"cluster-cidr": {"10.42.0.0/16"}, "cluster-dns": {"10.43.0.10"}, "disable": {"traefik"}}))
	assert.Error(t, compare(config{"disable": {"traefik,servicelb"}}))
	assert.Error(t, compare(config{"cluster-domain": {"other"}}))
}

func TestInitialCluster(t *testing.T) {
	members := []member{
		{Name: "s-1-0a0a0a0a", PeerURLs: []string{peerURL("10.0.0.1")}},
		{PeerURLs: []string{peerURL("10.0.0.2")}, IsLearner: true},
	}
	cluster, listed, err := initialCluster(members, "s", "s-0b0b0b0b", "10.0.0.2")
	require.NoError(t, err)
	assert.True(t, listed, "a nameless member at our address is an earlier attempt of ours")
	assert.Equal(t, "s-0b0b0b0b=http://10.0.0.2:2380,s-1-0a0a0a0a=http://10.0.0.1:2380", cluster)

	_, _, err = initialCluster(members, "s-1", "s-1-0c0c0c0c", "10.0.0.1")
	assert.ErrorIs(t, err, errDuplicateName)
}

func TestAnswerRemoval(t *testing.T) {
	for name, test := range map[string]struct {
		request, removed string
		etcdSays         error
		want             object
	}{
		"removed": {
			request: "True", want: object{
				removedAnnotation: "s-1", removeAnnotation: nil, nameAnnotation: nil, addressAnnotation: nil,
			},
		},
		"last member":   {request: "true", etcdSays: errLastMember, want: object{removeAnnotation: nil}},
		"tried again":   {request: "true", etcdSays: errors.New("etcdserver: unhealthy cluster")},
		"not requested": {request: "yes"},
		"done already":  {request: "true", removed: "s-1"},
		"rejoined":      {request: "true", removed: "s-0", want: object{removeAnnotation: nil, removedAnnotation: nil}},
	} {
		annotations := map[string]string{
			nameAnnotation: "s-1", addressAnnotation: "10.0.0.1", removeAnnotation: test.request,
		}
		if test.removed != "" {
			annotations[removedAnnotation] = test.removed
		}
		got, _ := answerRemoval(annotations, func() error { return test.etcdSays })
		assert.Equal(t, test.want, got, name)
	}
}

func TestLeafRenewal(t *testing.T) {
	dir := t.TempDir()
	ca, err := ensureCA(dir + "/ca")
	require.NoError(t, err)
	renews := func(left time.Duration, hosts ...string) bool {
		old, err := ca.sign(leaf{name: "api", hosts: []string{"a"}}.template(), left)
		require.NoError(t, err)
		require.NoError(t, old.write(dir+"/api"))
		now, err := leaf{name: "api", hosts: hosts}.ensure(dir+"/api", ca)
		require.NoError(t, err)
		return !bytes.Equal(old.crt, now.crt)
	}
	assert.False(t, renews(121*day, "a"))
	assert.True(t, renews(119*day, "a"))
	assert.True(t, renews(365*day, "a", "10.0.0.50"))
}

func TestBalancerRemembersServersOfOneURL(t *testing.T) {
	file := filepath.Join(t.TempDir(), "state.json")
	start := func(url string) *balancer {
		b, err := newBalancer(url, file)
		require.NoError(t, err)
		return b
	}
	require.NoError(t, start("https://10.0.0.1:6443").learn([]endpointSlice{
		{Metadata: metadata{Name: "kubernetes"}, Endpoints: []struct{ Addresses []string }{{[]string{"10.0.0.2"}}}},
	}))
	assert.Equal(t, []string{"10.0.0.2:6443", "10.0.0.1:6443"}, start("https://10.0.0.1:6443").candidates())
	assert.Equal(t, []string{"10.0.0.3:6443"}, start("https://10.0.0.3:6443").candidates())
}

func TestExpiredSnapshots(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, files{
		"pre-b-100": nil, "pre-a-300.zip": nil, "pre-upgrade-a-200": nil, "other-a-50": nil,
	}.write(dir))
	all, err := snapshotDir{path: dir}.list()
	require.NoError(t, err)
	assert.Equal(t, strings.Fields("pre-b-100 pre-upgrade-a-200"), expiredSnapshots(all, "pre", 1))
	assert.Empty(t, expiredSnapshots(all, "pre", 4))
	assert.Empty(t, expiredSnapshots(all, "pre", 0))
}

func TestAddressFamilies(t *testing.T) {
	check := func(pods, services string, nodeIPs ...string) error {
		s, err := newSettings(config{"cluster-cidr": {pods}, "service-cidr": {services}})
		require.NoError(t, err)
		return s.checkFamilies(nodeIPs)
	}
	const pods, services = "10.42.0.0/16,fd42::/56", "10.43.0.0/16,fd43::/112"
	assert.NoError(t, check(pods, services, "10.0.0.1", "fd00::1"))
	assert.NoError(t, check("", "", "10.0.0.1", "fd00::1"))
	assert.ErrorContains(t, check(pods, services, "10.0.0.1"), "and node-ip")
	assert.ErrorContains(t, check(pods, "", "10.0.0.1", "fd00::1"), "and service-cidr")
	assert.ErrorContains(t, check(pods, "fd43::/112,10.43.0.0/16", "10.0.0.1", "fd00::1"), "and service-cidr")
}
