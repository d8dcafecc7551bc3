package e2e

import (
	"path/filepath"
	"regexp"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/proxk3s/pulumi-proxk3s/lab"
	"github.com/proxk3s/pulumi-proxk3s/lab/pve"
)

// loseState removes the Pulumi stack and keeps its file. It returns a copy of the state.
func (s stack) loseState() (copied string) {
	copied = filepath.Join(s.TempDir(), "state.json")
	s.pulumi("stack", "export", "--file", copied)
	s.pulumi("stack", "rm", "--yes", "--force", "--preserve-config")
	return copied
}

// adopt runs the command as somebody without keys in ~/.ssh.
func (s stack) adopt(code int, args ...string) string {
	s.Helper()
	start := time.Now()
	defer func() { s.Logf("proxk3s adopt: %s", time.Since(start).Round(100*time.Millisecond)) }()
	return s.with(append(s.env, "HOME="+s.TempDir())...).proxk3s(code, append([]string{"adopt", "--yes"}, args...)...)
}

// adoptFails requires that the command says the phrases, and that it writes nothing to Proxmox.
func (s stack) adoptFails(args []string, phrases ...string) {
	s.Helper()
	requests := len(s.PVE.Requests())
	s.says(s.adopt(2, args...), append(phrases, "nothing was changed")...)
	require.Empty(s, s.writesSince(requests))
}

// pods identifies every pod, and each start of its containers.
func (s stack) pods() string {
	return s.kubectl("get", "pods", "--namespace=default",
		"--output=jsonpath={.items[*].metadata.uid} {.items[*].status.containerStatuses[*].containerID}")
}

// adoptsQuietly requires that do restarts no K3s and no pod, and leaves nothing for `pulumi up`.
func (s stack) adoptsQuietly(do func()) {
	s.Helper()
	pods := s.pods()
	s.watchCluster(effects{}, do)
	require.Equal(s, pods, s.pods())
	s.requireNoChanges()
	require.NoFileExists(s, filepath.Join(s.Dir, "backups", "adopting-"+s.name+".json"))
}

func TestTakingBack(t *testing.T) {
	s := newStack(t, edits{
		"cluster.pools.server.count": 3, "cluster.api.vip": "10.99.0.50",
		"cluster.pools.worker.disks": object{"data": object{"size": "1GiB", "mount": "/srv/data"}},
		"cluster.addons.notes":       object{"manifest": configMap("note", "${word}"), "generate": list{"word"}},
	})
	private, public := s.newKey()
	key := s.file("my_key", []byte(private))
	s.edit(edits{"cluster.ssh.authorizedKeys": list{public}})
	s.create()
	s.shell(161, "echo precious >/srv/data/file")
	backup, before := s.backupFile(), s.outputs()
	former := s.loseState()
	login := []string{"--backup", backup, "--key", key}

	s.then("up points to adopt, which changes nothing unless all is well", func(s stack) {
		s.pulumi("stack", "init")
		s.fails([]string{"preview"}, "run `proxk3s adopt`")

		stranger, _ := s.newKey()
		s.adoptFails([]string{"--key", s.file("other_key", []byte(stranger))}, "takes none of the keys at hand")

		reopen := s.edit(edits{"proxmox.maintenance": list{"pve2"}})
		s.adoptFails(login, "would move lab-server-2")
		reopen()

		revert := s.edit(edits{
			"cluster.config.kubelet-arg": list{"max-pods=50"}, "cluster.pools.worker.memory": "5GiB", "cluster.addons": nil,
		})
		s.adoptFails(login, "differs from the stack file in config.kubelet-arg, memory", "has the add-on notes")
		revert()

		notes := s.vm(162).Config["description"]
		mixed := regexp.MustCompile(`proxk3s/\w+/`).ReplaceAllString(notes, "proxk3s/other/")
		s.byHand("PUT", 162, "/config", pve.Params{"description": mixed})
		s.adoptFails(login, "the marks of two different stacks")
		s.byHand("PUT", 162, "/config", pve.Params{"description": notes})
	})

	s.then("a backup takes it back, and an adoption that was killed is finished by the next", func(s stack) {
		s.adoptsQuietly(func() {
			s.killCommand("NodeReady cluster-lab-server-1 created", append([]string{"adopt"}, login...)...)
			s.fails(destroy, "an adoption is unfinished, so no machine is deleted")
			s.says(s.adopt(0, login...), "lab-worker-1: take back VM 161", "template ubuntu: take back VM 9000")
		})
		require.Equal(s, before, s.requireHealthy())
	})

	s.then("the former state refuses to act", func(s stack) {
		current := filepath.Join(s.TempDir(), "state.json")
		s.pulumi("stack", "export", "--file", current)
		s.pulumi("stack", "import", "--file", former)
		vms := func() []string { return regexp.MustCompile(`(?m)^vm .*`).FindAllString(string(s.PVE.Snapshot()), -1) }
		machines := vms()
		s.fails(up, "was adopted by another state")
		s.says(s.pulumi(destroy...), "was spared")
		require.Equal(s, machines, vms())
		s.pulumi("stack", "import", "--file", current)
	})

	s.then("without the passphrase, the user's own key is enough", func(s stack) {
		s = s.with("PULUMI_CONFIG_PASSPHRASE=new")
		s.adoptFails([]string{"--key", key}, "give the API token with --token-file")
		s.adoptsQuietly(func() {
			s.says(s.adopt(0, "--key", key, "--token-file", s.file("token.txt", []byte(s.Token))),
				"Another state may still own these machines")
		})
		require.NotContains(s, s.shell(151, "cat ~ubuntu/.ssh/authorized_keys"), publicKeyOf(s, before.SSHPrivateKey))
		saved, _ := filepath.Glob(filepath.Join(s.Dir, "backups", "locked-*", "*"))
		require.Len(s, saved, 2)

		s.changeUnwatched(edits{"cluster.nodes.lab-worker-1.rebuild": 1}, effects{161: rebuilt})
		require.Equal(s, "precious", s.shell(161, "cat /srv/data/file"))
		s.pulumi(destroy...)
		require.Equal(s, pve.Snapshot(""), s.PVE.Snapshot())
	})
}

// No platform lists an existing host, so the tokens can be read only once it has been inspected.
func TestTakingOverAnExistingServerKeepsItsToken(t *testing.T) {
	s := newStack(t, nil)
	private, public := s.newKey()
	_, err := s.Boot(t.Context(), lab.Machine{VMID: 151, Name: "nuc", Address: addressOf(151), AuthorizedKey: public})
	require.NoError(t, err)
	s.installK3s(151, "server", "", "--cluster-init", "--token=sesame")
	s.await(151, "k3s kubectl wait --for=condition=Ready node/nuc")
	s.name = "home"
	s.adopt(0, "--server", "ubuntu@"+addressOf(151), "--key", s.file("key", []byte(private)), "--endpoint", "none")
	require.Equal(t, "sesame", s.outputs().ServerToken)
	s.requireNoChanges()
}
