package platform_test

import (
	"slices"
	"strings"
	"sync"
	"testing"

	provider "github.com/pulumi/pulumi-go-provider"
	pulumiresource "github.com/pulumi/pulumi/sdk/v3/go/common/resource"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumix"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/config"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/guest"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/observe"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/plan"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/platform"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/resource"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/ssh"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/state"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

// These tests say what every platform must do. A new platform adds its sample stack here.

const hostKey = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA"

// samples has a stack with one server for each platform. Nothing listens on port 1.
var samples = map[spec.Platform]string{
	spec.PlatformProxmox: `
  k3s:proxmox: {endpoints: ["127.0.0.1:1"], apiToken: "a@pve!b=c", hosts: [pve1], datastore: local-lvm}
  k3s:networks: {lan: {cidr: 127.0.0.0/24, gateway: 127.0.0.254}}
  k3s:templates: {ubuntu: {existingVmId: 9000}}
  k3s:cluster:
    name: home
    version: v1.34.3+k3s1
    pools: {server: {role: server, count: 1, firstAddress: 127.0.0.9, firstVmId: 101}}`,
	spec.PlatformLibvirt: `
  k3s:libvirt: {box: {ssh: {address: 127.0.0.1, port: 1, user: me, password: x, hostKey: ` + hostKey + `}}}
  k3s:networks: {lan: {cidr: 127.0.0.0/24, gateway: 127.0.0.254}}
  k3s:templates: {ubuntu: {release: "24.04"}}
  k3s:cluster:
    name: home
    version: v1.34.3+k3s1
    pools: {server: {role: server, count: 1, firstAddress: 127.0.0.9}}`,
	spec.PlatformExisting: `
  k3s:cluster:
    name: home
    version: v1.34.3+k3s1
    pools:
      server:
        role: server
        machines: {home-server-1: {address: 127.0.0.1, port: 1, user: me, password: x, hostKey: ` + hostKey + `}}`,
}

const (
	node      = "home-server-1"
	owner     = "0123456789abcdef"
	component = "urn:pulumi:s::p::" + state.ClusterToken
)

// subject is one platform, with its sample stack.
type subject struct {
	platform.Platform
	stack spec.Stack
}

func onEachPlatform(t *testing.T, test func(*testing.T, subject)) {
	t.Parallel()
	require.Len(t, platform.All(), len(samples), "each platform needs a sample")
	for _, p := range platform.All() {
		t.Run(string(p.Traits().Name), func(t *testing.T) {
			t.Parallel()
			stack, err := config.Read(strings.NewReader("config:" + samples[p.Traits().Name]))
			require.NoError(t, err)
			test(t, subject{p, stack})
		})
	}
}

func (s subject) load(t *testing.T, stored state.Stack) (*observe.Cluster, platform.Driver) {
	drivers := platform.NewDrivers(s.stack, func(string) string { return "" })
	cluster, err := observe.LoadCluster(stored.Of(state.ClusterToken, state.ClusterName), s.stack, drivers)
	require.NoError(t, err)
	return cluster, drivers.Of(s.Traits().Name)
}

// engine is a mock of Pulumi's engine. It remembers what is registered, and the state that results.
type engine struct {
	mutex      sync.Mutex
	registered []pulumi.MockResourceArgs
	state      state.Stack
}

func (*engine) Call(pulumi.MockCallArgs) (pulumiresource.PropertyMap, error) { return nil, nil }

func (e *engine) NewResource(args pulumi.MockResourceArgs) (string, pulumiresource.PropertyMap, error) {
	outputs := args.Inputs.Copy()
	outputs["got"] = pulumiresource.NewProperty(pulumiresource.PropertyMap{})
	if args.Custom && !strings.HasPrefix(args.TypeToken, "pulumi:providers:") {
		e.mutex.Lock()
		defer e.mutex.Unlock()
		e.registered = append(e.registered, args)
		plain := resource.Plain(pulumiresource.FromResourcePropertyValue(pulumiresource.NewProperty(outputs)))
		e.state[pulumiresource.URN(component+"$"+args.TypeToken+"::"+args.Name)] = struct{ Outputs any }{plain}
	}
	return args.Name, outputs, nil
}

// run runs a program with a scope, and with a first resource that all the program's resources must wait for.
func run(t *testing.T, program func(scope *resource.Scope, first pulumi.Resource)) *engine {
	e := &engine{state: state.Stack{component + "::" + state.ClusterName: {}}}
	require.NoError(t, pulumi.RunErr(func(ctx *pulumi.Context) error {
		scope, err := resource.NewScope(ctx, state.ClusterToken, state.ClusterName, &pulumi.ResourceState{})
		require.NoError(t, err)
		scope.UsePlugin(nil)
		first := resource.Type[resource.None, resource.None, resource.None]{Name: "First"}
		program(scope, first.Register(scope, "first", resource.None{}, pulumix.Val(resource.None{})).Resource)
		return scope.Err()
	}, pulumi.WithMocks("p", "s", e)))
	return e
}

// create registers the sample's machine, as a first run does.
func (s subject) create(t *testing.T) (*plan.Node, *engine) {
	s.stack.Proxmox.CACert = "ca" // With a CA, Proxmox's driver needs no connection to register a VM.
	cluster, driver := s.load(t, nil)
	var problems spec.Problems
	n := cluster.Plan(t.Context(), observe.Options{Offline: true}, &problems).Nodes[0]
	require.Empty(t, problems)
	return n, run(t, func(scope *resource.Scope, first pulumi.Resource) {
		c := cluster.For(driver)
		c.Owner, c.Key = owner, ssh.DeriveKey("seed")
		driver.Registrar(scope, c)(scope, n, guest.Login(n.Node, c.Key), first)
	})
}

func TestAPoolThatNamesNoPlatformGetsThisOneAndItsDefaults(t *testing.T) {
	onEachPlatform(t, func(t *testing.T, s subject) {
		n := config.Nodes(s.stack)[0]
		assert.Equal(t, s.Traits().Name, n.Pool.Platform)
		assert.Equal(t, node, n.Login.Name)
		assert.NotEmpty(t, n.Login.Address)
		assert.NotEmpty(t, n.Login.User)
		assert.Equal(t, s.Traits().HasVMIDs, n.VMID != 0)
		assert.Equal(t, s.Traits().MakesVMs,
			n.Datastore != "" && len(n.Pool.Hosts) > 0 && s.Traits().StartCommand != nil)
		assert.Equal(t, s.stack, config.WithDefaults(s.stack), "defaults that are applied twice change nothing")
	})
}

func TestTheKeysOfOtherPlatformsAreRefused(t *testing.T) {
	onEachPlatform(t, func(t *testing.T, s subject) {
		pool := s.stack.Cluster.Pools["server"]
		pool.CPUType, pool.Wipe, pool.Cores = "host", true, 4
		s.stack.Cluster.Pools["server"] = pool
		problems := config.Check(s.stack)
		for key, taken := range map[string]bool{
			"cpuType": slices.Contains(s.Traits().Keys, "cpuType"),
			"wipe":    slices.Contains(s.Traits().Keys, "wipe"),
			"cores":   s.Traits().MakesVMs,
		} {
			refused := slices.ContainsFunc(problems, func(p spec.Problem) bool {
				return p.Path == "cluster.pools.server."+key
			})
			assert.Equal(t, !taken, refused, key)
		}
	})
}

func TestAMachineIsAChainThatOnlyItsClaimDeletes(t *testing.T) {
	onEachPlatform(t, func(t *testing.T, s subject) {
		_, e := s.create(t)
		require.Greater(t, len(e.registered), 1)
		assert.True(t, strings.HasSuffix(e.registered[1].TypeToken, "Claim"),
			"the claim is recorded before a machine exists")
		served := resource.Provider(s.Resources(), nil)
		for i, each := range e.registered[1:] {
			before := e.registered[i]
			assert.Contains(t, each.RegisterRPC.GetDependencies(), component+"$"+before.TypeToken+"::"+before.Name)
			_, err := served.Check(t.Context(), provider.CheckRequest{
				Urn: pulumiresource.URN(component + "$" + each.TypeToken + "::a"),
			})
			assert.True(t, err == nil || each.RegisterRPC.GetRetainOnDelete(),
				"%s is not ours, and could delete the machine", each.TypeToken)
		}
	})
}

func TestWhatIsRegisteredIsLoadedAgain(t *testing.T) {
	onEachPlatform(t, func(t *testing.T, s subject) {
		n, e := s.create(t)
		cluster, _ := s.load(t, e.state)
		was := cluster.Records[node]
		require.NotNil(t, was.Placement)
		assert.Equal(t, n.Placement, *was.Placement)
		assert.True(t, was.Booted())

		s.stack.Cluster.Pools = nil
		cluster, _ = s.load(t, e.state)
		assert.True(t, cluster.Records[node].WasMadeOn(s.Traits().Name), "a removed node is known by its claim alone")
		assert.Equal(t, owner, state.LastOwner(e.state.Of(state.ClusterToken, state.ClusterName)))
	})
}

func TestAKeptClaimIsRegisteredAsItWas(t *testing.T) {
	onEachPlatform(t, func(t *testing.T, s subject) {
		_, first := s.create(t)
		cluster, _ := s.load(t, first.state)
		second := run(t, func(scope *resource.Scope, after pulumi.Resource) { cluster.Keep(scope, node, after) })
		require.Len(t, second.registered, 2)
		assert.Equal(t, first.registered[1].TypeToken, second.registered[1].TypeToken)
		assert.Equal(t, first.registered[1].Inputs["want"], second.registered[1].Inputs["want"])
	})
}

func TestARenamedComponentIsKnownByItsMachines(t *testing.T) {
	onEachPlatform(t, func(t *testing.T, s subject) {
		n, e := s.create(t)
		n.Address = "" // The platform's own part of the footprint must be enough.
		var footprint state.Footprint
		platform.AddFootprint(s.stack, n.Node, &footprint)
		holder, _ := e.state.FindOverlapping(component+"::renamed", footprint)
		assert.EqualValues(t, component+"::"+state.ClusterName, holder)
	})
}

func TestAMachineThatCannotBeReachedIsNeverAbsent(t *testing.T) {
	onEachPlatform(t, func(t *testing.T, s subject) {
		n, e := s.create(t)
		cluster, driver := s.load(t, e.state)
		err := driver.Observe(t.Context(), cluster.For(driver), &cluster.Facts)
		presence := cluster.Machine(node, n.Pool.Platform, n.VMID).Presence
		assert.Contains(t, []plan.Presence{plan.Unknown, plan.HostOffline}, presence, "the driver's error: %v", err)
	})
}
