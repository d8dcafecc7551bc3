package construct

import (
	"reflect"
	"strings"
	"testing"

	pulumiresource "github.com/pulumi/pulumi/sdk/v3/go/common/resource"
	"github.com/pulumi/pulumi/sdk/v3/go/property"
	"github.com/stretchr/testify/assert"

	"github.com/proxk3s/pulumi-proxk3s/provider"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/config"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/resource"
)

var (
	secret  = property.New("hidden").WithSecret(true)
	unknown = property.New(property.Computed)
)

// at nests a value under a path of keys.
func at(path string, value property.Value) property.Value {
	key, rest, nested := strings.Cut(path, ".")
	if nested {
		value = at(rest, value)
	}
	return property.New(map[string]property.Value{key: value})
}

func list(items ...property.Value) property.Value { return property.New(items) }

func plain(path string, value property.Value) map[string]any {
	return resource.Plain(at(path, value)).(map[string]any)
}

func read(path string, value property.Value, last map[string]any) inputs {
	return readInputs(at(path, value).AsMap(), reflect.TypeFor[provider.K3sClusterArgs](), last)
}

func TestSecretsPassOnlyWhereTheyStaySecret(t *testing.T) {
	for _, c := range []struct {
		path    string
		value   property.Value
		refused bool
	}{
		{"proxmox.apiToken", secret, false},
		{"networks.lan.bastion.password", secret, false},
		{"cluster.ssh.authorizedKeys", list(secret), false},
		{"cluster.pools.server.config.vpn-auth", secret, false},
		{"cluster.snapshots.s3.secretKey", secret, false},
		{"cluster.addons.app.values.admin.passwords", list(secret), false},
		{"cluster.addons.app.secrets.key", secret, false},
		{"cluster.pools.pi.machines.one.sudoPassword", secret, false},
		{"cluster.pools.server.files./key.secret", secret, false},
		{"cluster.pools.server.files./key.content", secret, true},
		{"cluster.addons.app.repo", secret, true},
		{"cluster.ssh", at("privateKey", property.New("key")).WithSecret(true), false},
		{"cluster.name", secret, true},
		{"cluster.pools.server.labels.password", secret, true},
		{"cluster.config.flannel-backend", secret, true},
		{"proxmox", at("hosts", list(property.New("pve1"), property.New("pve2"))).WithSecret(true), true},
	} {
		in := read(c.path, c.value, nil)
		if !c.refused {
			assert.Empty(t, in.problems, c.path)
			assert.Equal(t, plain(c.path, c.value), in.values)
		} else if assert.Len(t, in.problems, 1, c.path) {
			assert.Equal(t, c.path, in.problems[0].Path)
		}
	}
}

func TestMisspeltKeyHidesItsValue(t *testing.T) {
	_, err := config.DecodeArguments[provider.K3sClusterArgs](read("cluster.pools.server.cuont", secret, nil).values)
	assert.ErrorContains(t, err, `cluster.pools.server.cuont: unknown key; did you mean "count"?`)
	assert.NotContains(t, err.Error(), "hidden")
}

func TestUnknownValues(t *testing.T) {
	const token = "cluster.serverToken"
	assert.Equal(t, inputs{values: plain(token, unknown)}, read(token, unknown, plain(token, secret)),
		"the plan does not need it")

	for _, path := range []string{
		"cluster.pools.server.firstAddress", "proxmox.apiToken", "cluster.pools.pi.machines.one.address",
		"cluster.pools.pi.login.privateKey",
	} {
		last := plain(path, property.New("before"))
		assert.Equal(t, inputs{values: last, unknown: []string{path}}, read(path, unknown, last))
		assert.True(t, read(path, unknown, nil).incomplete, path)
	}

	last := plain("proxmox.hosts", list(property.New("pve1")))
	assert.Equal(t, last, read("proxmox.hosts", list(unknown), last).values)
	assert.True(t, read("proxmox.hosts", list(unknown, unknown), last).incomplete)
}

func TestDependenciesAreFoundAtAnyDepth(t *testing.T) {
	from := func(urn pulumiresource.URN) property.Value {
		return unknown.WithDependencies([]pulumiresource.URN{urn})
	}
	assert.Equal(t, []pulumiresource.URN{"a", "b"},
		dependencies(at("cluster.api", list(from("a"), at("vip", from("b"))))))
}
