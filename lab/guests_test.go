package lab

import (
	"bufio"
	"context"
	"io"
	"maps"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/proxk3s/pulumi-proxk3s/lab/mirror"
	"github.com/proxk3s/pulumi-proxk3s/lab/pve"
)

func eventually(t *testing.T, what string, condition func() bool) {
	t.Helper()
	require.Eventually(t, condition, time.Minute, 100*time.Millisecond, what)
}

// The steps share one guest, because booting is the slowest thing that the lab does.
func TestGuestBehavesLikeAVirtualMachine(t *testing.T) {
	t.Parallel()
	l := StartTest(t, Options{Bare: true})
	ctx := t.Context()
	const vmid, address = 151, "10.99.0.51"
	shell := func(script string) string {
		t.Helper()
		out, err := l.Guests.Shell(ctx, vmid, script)
		require.NoError(t, err)
		return out
	}
	const hostKey = "/etc/ssh/ssh_host_ed25519_key.pub"
	askAgent := func() error {
		_, err := l.Guests.AgentReadFile(vmid, hostKey)
		return err
	}

	t.Log("first boot")
	boot, err := l.Boot(ctx, Machine{
		VMID: vmid, Name: "first", Address: address, AuthorizedKey: "ssh-ed25519 AAAA first",
	})
	require.NoError(t, err)
	require.Contains(t, shell("cloud-init status --wait"), "status: done")
	require.Equal(t, "running", shell("systemctl is-system-running --wait"))
	require.Equal(t, "first", shell("hostname"))
	require.Contains(t, shell("cat ~ubuntu/.ssh/authorized_keys"), "AAAA first")
	firstKey, firstID := shell("cat "+hostKey), shell("cat /etc/machine-id")

	t.Log("dropped SSH connections")
	conn, err := l.Dial(ctx, "tcp", address+":22")
	require.NoError(t, err)
	defer conn.Close()
	require.NoError(t, conn.SetDeadline(time.Now().Add(30*time.Second)))
	_, err = bufio.NewReader(conn).ReadString('\n')
	require.NoError(t, err)
	require.NoError(t, l.Guests.DropSSH(ctx, vmid))
	_, err = conn.Read(make([]byte, 1))
	require.ErrorIs(t, err, io.EOF)

	t.Log("packages")
	l.Mirror.PublishUpgrade()
	shell("apt-get update --error-on=any; apt-get install --yes qemu-guest-agent lab-hello; " +
		"test ! -e /run/reboot-required")
	require.Equal(t, "hello", shell("lab-hello"))
	shell("apt-get upgrade --yes; test -e /run/reboot-required")
	require.Contains(t, l.Mirror.Requests(), mirror.Request{From: netip.MustParseAddr(address), Path: "/apt/Packages"})
	require.ErrorIs(t, askAgent(), pve.ErrNoAgent, "installing the agent does not start it")

	t.Log("reboot from inside")
	before, err := l.Guests.BootID(ctx, vmid)
	require.NoError(t, err)
	shell("systemd-run --on-active=100ms --timer-property=AccuracySec=1ms systemctl reboot")
	eventually(t, "the agent starts at boot", func() bool { return askAgent() == nil })
	after, err := l.Guests.BootID(ctx, vmid)
	require.NoError(t, err)
	require.NotEqual(t, before, after)
	require.NoError(t, l.AwaitBoot(ctx, vmid))
	key, err := l.Guests.AgentReadFile(vmid, hostKey)
	require.NoError(t, err)
	require.Equal(t, firstKey+"\n", string(key))
	interfaces, err := l.Guests.AgentInterfaces(vmid)
	require.NoError(t, err)
	require.Contains(t, interfaces, pve.Interface{
		Name: "eth0", MAC: boot.NICs[0].MAC, Addresses: []netip.Prefix{netip.MustParsePrefix(address + "/24")},
	})

	t.Log("shutdown, with a process that stays behind as pods do")
	shell(`systemd-run --property=KillMode=process sh -c 'trap "" TERM; sleep 1000 & trap - TERM; wait'`)
	shell("echo kept >/root/note; cloud-init clean; : >/etc/machine-id")
	require.ErrorContains(t, l.Guests.DeleteDisk(boot.Disk), "in use")
	soon, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	require.NoError(t, l.Guests.Shutdown(soon, vmid))
	require.False(t, l.Guests.Running(vmid))

	t.Log("a clone, with another seed and no channel for the agent")
	clone := boot
	clone.Disk, err = l.Guests.CloneDisk(boot.Disk)
	require.NoError(t, err)
	require.NoError(t, l.Guests.DeleteDisk(boot.Disk))
	clone.Agent, clone.Seed = false, maps.Clone(boot.Seed)
	clone.Seed["user-data"] = strings.ReplaceAll(boot.Seed["user-data"], "first", "second")
	require.NoError(t, l.Guests.Start(clone))
	require.NoError(t, l.AwaitBoot(ctx, vmid))
	require.Equal(t, "second", shell("hostname"))
	require.NotEqual(t, firstKey, shell("cat "+hostKey))
	require.NotEqual(t, firstID, shell("cat /etc/machine-id"))
	require.ErrorIs(t, askAgent(), pve.ErrNoAgent)
	files, err := l.Guests.Files(vmid)
	require.NoError(t, err)
	note, err := os.ReadFile(filepath.Join(files, "root/note"))
	require.NoError(t, err)
	require.Equal(t, "kept\n", string(note))

	t.Log("power off from inside")
	shell("systemd-run --on-active=100ms --timer-property=AccuracySec=1ms systemctl poweroff")
	eventually(t, "the guest powers off", func() bool { return !l.Guests.Running(vmid) })
}
