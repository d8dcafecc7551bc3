package e2e

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/proxk3s/pulumi-proxk3s/lab"
)

type machineOutput struct {
	Platform, Host          string
	VMID                    int
	Addresses, MACAddresses []string
}

func (s stack) machines() (all map[string]machineOutput) {
	text, err := s.Output(s.Context(), "pulumi", "stack", "output", "--stack", s.name, "--json", "machines")
	require.NoError(s, err)
	require.NoError(s, json.Unmarshal([]byte(text), &all))
	return all
}

// command runs proxk3s on the selected stack, and returns only its standard output.
func (s stack) command(args ...string) string {
	s.Helper()
	output, err := s.Output(s.Context(), "proxk3s", args...)
	require.NoError(s, err)
	return strings.TrimSpace(output)
}

func TestMachines(t *testing.T) {
	const (
		web, plain, installer = 171, 172, 173
		images                = lab.MirrorURL + "/ubuntu/releases/noble/release/"
		hostile               = `it's "$(touch /spliced)" ` + "`id`" + ` \n %s {{ x }} ü`
	)
	commands := list{
		"cat >>/ran <<'END'\n" + hostile + "\nEND", "#!/usr/bin/python3\nopen('/srv/data/boots', 'a').write('+')",
	}
	s := newStack(t, edits{"networks.back": object{"bridge": lab.SecondBridge}})
	privateKey, publicKey := s.newKey()
	s.edit(edits{"cluster": nil, "templates.ubuntu.network": "lan", "machines": object{
		"web": object{
			"vmId": web, "host": "pve2", "network": "lan",
			"nics": list{object{"network": "back"}}, "readyTimeout": "3m",
			"disks": object{"data": object{"size": "1GiB", "mount": "/srv/data"}},
			"tags":  list{"front-end", "all"}, "user": "deploy",
			"authorizedKeys": list{publicKey}, "commands": commands,
		},
		"web-2": object{
			"vmId": plain, "network": "lan", "address": addressOf(plain), "readyTimeout": "3m",
			"tags": list{"front-end", "v1.2"}, "authorizedKeys": list{publicKey},
			"image": object{
				"url": images + "ubuntu-24.04-server-cloudimg-amd64.img", "checksumUrl": images + "SHA256SUMS",
			},
		},
		"installer": object{"vmId": installer, "network": "lan", "iso": "local:iso/debian.iso", "tags": list{"new"}},
	}})
	require.NoError(t, s.PVE.PutFile("pve1", "local", "iso", "debian.iso", []byte("an installer")))
	initial := s.PVE.Snapshot()

	s.then("up", func(s stack) {
		require.Regexp(s, `web +- +pve2 +dhcp +171`, s.command("check", s.StackFile(s.name)))
		s.says(s.command("doctor"), "accepts the login")
		s.says(s.up(), "web: create VM 171 on pve2", "web-2 has no guest agent")

		all := s.machines()
		require.Equal(s, all["web"].Addresses, strings.Fields(s.shell(web, "hostname -I"))[:2])
		require.Regexp(s, `^10\.99\.0\.2\d\d 10\.98\.0\.2\d\d$`, strings.Join(all["web"].Addresses, " "))
		s.says(s.vm(web).Config["net1"], all["web"].MACAddresses[1], "bridge="+lab.SecondBridge)
		require.Equal(s, []string{addressOf(plain)}, all["web-2"].Addresses)
		require.Empty(s, all["installer"].Addresses)
		require.Equal(s, "running", s.vm(installer).Status)
		s.says(s.vm(installer).Config["ide2"], "local:iso/debian.iso")
		require.NotContains(s, string(s.PVE.Snapshot()), "-vm172.qcow2", "its image was left")

		require.Equal(s, "deploy\n"+hostile+"\n+",
			s.command("ssh", "web",
				"test ! -e /spliced && mountpoint -q /srv/data && whoami && cat /ran /srv/data/boots"))
		require.Equal(s, "web-2", s.ssh(privateKey, s.outputs().KnownHosts, plain, "hostname"))
		for _, id := range []int{web, plain} {
			s.says(s.shell(id, "sshd -T"), "passwordauthentication no", "kbdinteractiveauthentication no")
		}
	})

	s.also("inventories", func(s stack) {
		want := groups{"machines": {"web", "web-2"}, "front_end": {"web", "web-2"}, "v1_2": {"web-2"}}
		s.requireGroups(want)
		printed := s.file("hosts.yaml", []byte(s.command("inventory", "--keys", "it's here")))
		require.Equal(s, want, s.groupsOf(printed))
		require.Equal(s, want["machines"], s.hostNames(printed))
		s.says(s.ansible("examples/ansible/hosts.sh", "--host", "web"), `"ansible_user": "deploy"`)

		byTags := s.groupsByTags()
		for group, hosts := range (groups{"front_end": want["front_end"], "v1_2": want["v1_2"], "new": {"installer"}}) {
			require.Equal(s, hosts, byTags[group], group)
		}
	})

	s.also("a playbook runs the stack again, which changes nothing", func(s stack) {
		before := len(s.PVE.Requests())
		output := s.ansible("ansible-playbook", "examples/ansible/site.yml", "-e", "stack="+s.name,
			"-e", "project="+s.Dir)
		require.Regexp(s, `localhost +: ok=3 +changed=0`, output)
		require.Empty(s, s.writesSince(before))
		require.Equal(s, "web-2 is in front_end, machines, v1_2", strings.TrimSpace(s.shell(plain, "cat /etc/motd")))
	})

	s.then("edits", func(s stack) {
		before := s.fingerprints()
		s.edit(edits{
			"machines.web.tags": list{"edge"}, "machines.web.commands": append(commands, "echo added >>/ran"),
			"machines.web.authorizedKeys": nil,
			"machines.web-2.cores":        3, "machines.installer": nil,
		})
		s.says(s.up(), "web: update its settings, no restart", "web-2: reboot", "installer: all its disks erased")
		require.Equal(s, effects{plain: rebooted, installer: removed}, effectsBetween(before, s.fingerprints()))
		require.Equal(s, "edge", s.vm(web).Config["tags"])
		require.Equal(s, "3", s.vm(plain).Config["cores"])
		require.Equal(s, hostile+"\nadded", strings.TrimSpace(s.shell(web, "cat /ran")))
		require.NotContains(s, s.shell(web, "cat ~deploy/.ssh/authorized_keys"), publicKey)
	})

	s.then("a rebuild, through a bastion", func(s stack) {
		before, stale := s.fingerprints(), s.exportInventory()
		s.edit(edits{"machines.web.rebuild": 1, "networks.lan.bastion": object{
			"address": addressOf(plain), "user": "ubuntu", "privateKey": privateKey,
			"hostKey": strings.TrimSpace(s.shell(plain, "cat /etc/ssh/ssh_host_ed25519_key.pub")),
		}})
		s.says(s.up(), "web: boot disk erased, data disks kept")
		require.Equal(s, effects{web: rebuilt}, effectsBetween(before, s.fingerprints()))
		require.Equal(s, "++", strings.TrimSpace(s.shell(web, "cat /srv/data/boots")))
		s.requireNoChanges()

		_, output, err := s.tryAnsible("ansible", "--inventory", stale, "all", "--module-name=raw", "--args=true")
		require.Error(s, err)
		s.says(output, "Host key verification failed", "web-2 | CHANGED")
		s.says(s.ansible("ansible", "--inventory", "examples/ansible/hosts.sh", "edge", "--module-name=raw",
			"--args=echo from $SSH_CLIENT"), "from "+addressOf(plain))
	})

	s.pulumi(destroy...)
	require.Equal(t, initial, s.PVE.Snapshot())
}
