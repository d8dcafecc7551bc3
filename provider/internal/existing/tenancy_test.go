package existing

import (
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/guest"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/plan"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/resolve"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/shell"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/shell/shelltest"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/step"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

const (
	owner = "abc"
	// firstRelease is a node as 0.1.0 left it.
	firstRelease = install + "echo abc/node >/var/lib/proxk3s/mark; echo root >/var/lib/proxk3s/user; echo old >" + uninstaller + "\n"
	hasK3s       = "test -e /var/lib/rancher/k3s/server/db/etcd/member/wal; test -e /usr/local/bin/k3s"
	lacksK3s     = "test ! -e /var/lib/rancher/k3s/server; test ! -e /usr/local/bin/k3s; test ! -e /var/lib/proxk3s/started"
	hasVolume    = "test -e /var/lib/rancher/k3s/storage/volume"
)

func record(incarnation, rebuild int) plan.Record {
	return plan.Record{Node: "node", Incarnation: incarnation, Rebuild: plan.Rebuild{Pool: rebuild}}
}

func stays(incarnation, rebuild int) guest.Belief {
	return guest.Belief{Record: record(incarnation, rebuild), Seen: true}
}

func rebuilt(incarnation, rebuild int, why plan.Erasure) guest.Belief {
	return guest.Belief{Record: record(incarnation, rebuild), Seen: true, Fresh: true, Erasure: why}
}

func stored(m *shelltest.Machine, incarnation int) *step.Record[terms, guest.Booted] {
	slot := plan.Slot{Incarnation: incarnation, Found: plan.Found{Address: m.Login.HostKey}} // Any that is the machine's own will do.
	return &step.Record[terms, guest.Booted]{Want: terms{Owner: owner, Login: m.Login, Slot: slot}}
}

func run(t *testing.T, m *shelltest.Machine, last *step.Record[terms, guest.Booted], belief guest.Belief) error {
	_, err := tenancy.Run(t.Context(), last, stored(m, belief.Record.Incarnation).Want, tenancyUsing{belief, time.Minute})
	return err
}

func carries(t *testing.T, m *shelltest.Machine) *plan.Record {
	return Look(t.Context(), m.Login, owner).Record
}

func TestLookTellsWhoseAHostIs(t *testing.T) {
	t.Parallel()
	m := shelltest.New(t)
	look := func(login shell.Host) plan.VM { return Look(t.Context(), login, owner) }
	assert.Equal(t, plan.VM{Standing: plan.Free}, look(m.Login))
	m.Sh(firstRelease)
	assert.Equal(t, plan.VM{Standing: plan.Ours, Name: "node", Occupant: "the host at 127.0.0.1"}, look(m.Login))
	m.Sh(`echo '{"node": "node", "incarn' >/var/lib/proxk3s/record.json`)
	assert.Nil(t, look(m.Login).Record, "a damaged record")

	renamed, stranger, unpinned := m.Login, m.Login, m.Login
	renamed.Name, stranger.PrivateKey, unpinned.HostKey = "other", shell.DeriveKey("stranger"), ""
	assert.Equal(t, plan.Foreign, look(renamed).Standing)
	assert.False(t, look(renamed).OtherOwner)
	assert.True(t, Look(t.Context(), m.Login, "xyz").OtherOwner)
	assert.Equal(t, plan.VM{}, look(stranger))
	assert.Equal(t, plan.Ours, look(unpinned).Standing)
}

func TestNoPasswordGoesToAKeyThatIsNotPinned(t *testing.T) {
	t.Parallel()
	m := shelltest.New(t)
	inspect := func(machine spec.ExistingMachine, pinned ...string) error {
		machine.Address, machine.Port, machine.User = m.Login.Address, m.Login.Port, m.Login.User
		n := resolve.Node{Name: "node", PoolName: "edge", Existing: &machine}
		assert.Equal(t, machine.HostKey != "", Look(t.Context(), guest.Login(n, ""), owner).Standing == plan.Free)
		_, err := Inspect(t.Context(), n, owner, time.Minute, pinned...)
		return err
	}
	line := "hostKey: " + m.Login.HostKey
	assert.ErrorContains(t, inspect(spec.ExistingMachine{Password: shelltest.Password}), line)
	assert.ErrorContains(t, inspect(spec.ExistingMachine{Password: shelltest.Password}, shell.PublicKey(shell.DeriveKey("before"))), line)
	assert.ErrorContains(t, inspect(spec.ExistingMachine{PrivateKey: m.Login.PrivateKey, SudoPassword: shelltest.Password}), line)
	assert.Zero(t, m.Passwords.Load())

	// Once logged in, it finds that this machine has no network.
	assert.ErrorContains(t, inspect(spec.ExistingMachine{Password: shelltest.Password}, m.Login.HostKey), "has no default route")
	assert.ErrorContains(t, inspect(spec.ExistingMachine{Password: shelltest.Password, HostKey: m.Login.HostKey}), "has no default route")
	assert.Positive(t, m.Passwords.Load())

	_, err := tenancy.Run(t.Context(), nil, terms{}, tenancyUsing{})
	assert.ErrorContains(t, err, "its host key is not known")
}

func TestAHostOfTheFirstReleaseGetsARecordAndTheUninstaller(t *testing.T) {
	t.Parallel()
	m := shelltest.New(t)
	m.Sh(firstRelease)
	require.NoError(t, run(t, m, stored(m, 2), guest.Belief{Record: record(2, 1)}), "one that the plan could not see")
	require.Nil(t, carries(t, m))

	require.NoError(t, run(t, m, stored(m, 2), stays(2, 1)))
	assert.Equal(t, new(record(2, 1).InUse("")), carries(t, m))
	script, err := os.ReadFile(m.Path(uninstaller))
	require.NoError(t, err)
	assert.Equal(t, uninstallFile, string(script))
	m.Sh(hasK3s + "; test ! -e /systemctl.log")
}

func TestOnlyAConfirmedRebuildUninstalls(t *testing.T) {
	t.Parallel()
	m := shelltest.New(t)
	m.Sh(firstRelease)
	assert.ErrorIs(t, run(t, m, nil, rebuilt(2, 0, plan.Keep)), plan.ErrChanged)
	assert.ErrorIs(t, run(t, m, nil, rebuilt(2, 0, plan.Unused)), plan.ErrChanged)
	require.NoError(t, run(t, m, nil, stays(3, 2)), "state has lost the step")
	require.NoError(t, run(t, m, stored(m, 1), stays(3, 0)), "state has an older one, and rebuild is lowered")
	assert.ErrorIs(t, run(t, m, stored(m, 1), rebuilt(2, 5, plan.Asked)), plan.ErrChanged, "an older incarnation")
	assert.ErrorIs(t, run(t, m, stored(m, 3), rebuilt(4, 2, plan.Asked)), plan.ErrChanged, "that rebuild was applied")
	assert.ErrorIs(t, run(t, m, stored(m, 3), rebuilt(4, 2, plan.Unused)), plan.ErrChanged)
	m.Sh(hasK3s)

	m.Sh("mount --bind /var/lib/rancher/k3s/server/db{,}")
	require.NoError(t, run(t, m, nil, rebuilt(4, 3, plan.Asked)))
	m.Sh(hasVolume + "; cd /var/lib/rancher/k3s/server; test ! -e token; test ! -e db/etcd/member; test -e db/etcd/member-before-*/wal")
	assert.Equal(t, new(record(4, 3).InUse(m.Login.HostKey)), carries(t, m))

	m.Sh(install)
	require.NoError(t, run(t, m, stored(m, 3), rebuilt(4, 3, plan.Asked)), "the same step again")
	m.Sh(hasK3s)
}

func TestAKilledRebuildIsFinished(t *testing.T) {
	t.Parallel()
	m := shelltest.New(t)
	for n, killed := 1, true; killed; n += 2 {
		m.Sh("rm -rf /var/lib/proxk3s;" + firstRelease)
		killed = m.KillAt(n, func() { _ = run(t, m, stored(m, 1), rebuilt(2, 1, plan.Asked)) })
		vm := Look(t.Context(), m.Login, owner)
		require.Equal(t, plan.Ours, vm.Standing, n)
		next := stays(2, 1)
		if vm.Record == nil {
			m.Sh(hasK3s)
			next = rebuilt(2, 1, plan.Asked)
		} else if vm.Record.DiskUnused() {
			next = rebuilt(3, 1, plan.Unused)
		}
		require.NoError(t, run(t, m, stored(m, 1), next), n)
		m.Sh(lacksK3s + "; " + hasVolume)
		require.Equal(t, new(next.Record.InUse(m.Login.HostKey)), carries(t, m), n)
	}
}

func TestTakingAHostIntoUseDeletesNothing(t *testing.T) {
	t.Parallel()
	m := shelltest.New(t)
	for n, killed := 1, true; killed; n++ {
		m.Sh("rm -rf /var/lib/proxk3s; mkdir -p /var/lib/kubelet; touch /var/lib/kubelet/theirs")
		next := guest.Belief{Record: record(1, 0), Fresh: true}
		killed = m.KillAt(n, func() { _ = run(t, m, nil, next) })
		if vm := Look(t.Context(), m.Login, owner); vm.Standing == plan.Ours && killed {
			require.True(t, vm.Record.NeverUsed(), n)
			next = rebuilt(2, 0, plan.Unused)
		}
		require.NoError(t, run(t, m, nil, next), n)
		require.False(t, carries(t, m).DiskUnused())
		m.Sh("test -e /var/lib/kubelet/theirs")
	}
	m.Sh("echo xyz/node >/var/lib/proxk3s/mark")
	assert.ErrorIs(t, run(t, m, nil, rebuilt(9, 9, plan.Asked)), plan.ErrChanged, "another stack was quicker")
}

func TestANodeLeavesItsOldHostOnlyIfAsked(t *testing.T) {
	t.Parallel()
	old, next := shelltest.New(t), shelltest.New(t)
	old.Sh(firstRelease)
	require.NoError(t, run(t, next, stored(old, 1), rebuilt(2, 1, plan.Keep)))
	old.Sh(hasK3s)
	require.NoError(t, run(t, next, stored(old, 1), rebuilt(2, 1, plan.Asked)))
	old.Sh(lacksK3s + "; " + hasVolume)
}

func TestARemovalSparesAnotherNode(t *testing.T) {
	t.Parallel()
	m := shelltest.New(t)
	for _, change := range []string{"echo xyz/node >mark", `echo '{"node": "other"}' >record.json`} {
		m.Sh(firstRelease + "cd /var/lib/proxk3s; " + change)
		require.NoError(t, tenancy.Delete(t.Context(), *stored(m, 1)))
		m.Sh(hasK3s)
	}
	m.Sh("rm /var/lib/proxk3s/record.json")
	require.NoError(t, tenancy.Delete(t.Context(), *stored(m, 1)))
	m.Sh(lacksK3s + "; " + hasVolume + "; test ! -e /var/lib/proxk3s; test ! -e " + uninstaller)
}
