package e2e

import (
	"bufio"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// restores runs a restore. It requires that the ConfigMap "before" is back, that "after" is gone, and that `pulumi up`
// has nothing left to do.
func (s stack) restores(args ...string) (output string) {
	s.Helper()
	output = s.proxk3s(0, slices.Concat([]string{"restore", "--yes"}, args)...)
	s.requireRestored()
	return output
}

func (s stack) requireRestored() {
	s.Helper()
	s.requireHealthy()
	require.Equal(s, []string{"configmap/before"}, s.has("default", "configmap/before", "configmap/after"))
	s.requireNoChanges()
}

// killRestore kills a restore, and any Pulumi that it runs, as soon as it prints a phrase.
func (s stack) killRestore(source, phrase string) { s.killCommand(phrase, "restore", source) }

// killCommand does the same for any command that asks.
func (s stack) killCommand(phrase string, args ...string) {
	s.Helper()
	const script = `echo $$; exec proxk3s "$@" --yes --stack "$0" 2>&1`
	command := s.Command(s.Context(), "setsid", append([]string{"--wait", "sh", "-c", script, s.name}, args...)...)
	stdout, err := command.StdoutPipe()
	require.NoError(s, err)
	require.NoError(s, command.Start())
	scanner := bufio.NewScanner(stdout)
	require.True(s, scanner.Scan())
	process, printed, killed := scanner.Text(), "", false
	for scanner.Scan() {
		printed += scanner.Text() + "\n"
		if !killed && strings.Contains(scanner.Text(), phrase) {
			_, err := s.Output(s.Context(), "sh", "-c", "kill -KILL -$0", process)
			require.NoError(s, err)
			killed = true
		}
	}
	s.transcript.WriteString(printed)
	require.Error(s, command.Wait(), printed)
	require.True(s, killed, "expected %q in:\n%s", phrase, printed)
	s.cancel()
}

// loseAll deletes the VMs and the state, and leaves the template.
func (s stack) loseAll() {
	for id := range s.fingerprints() {
		s.deleteVM(id)
	}
	s.pulumi("stack", "rm", "--yes", "--force", "--preserve-config")
	s.pulumi("stack", "init")
	s.edit(edits{"templates.ubuntu": object{"existingVmId": 9000}})
}

// backUp brings a cluster up, and returns the path of a backup that has the ConfigMap "before".
func (s stack) backUp() string {
	s.up()
	s.requireHealthy()
	s.apply(configMap("before", "kept"))
	file := s.backupFile()
	s.diverge()
	return file
}

func (s stack) diverge() {
	s.kubectl("delete", "configmap/before")
	s.apply(configMap("after", "lost"))
}

// newest returns the last backup source that starts with prefix. code is the exit code that listing must have.
func (s stack) newest(code int, prefix string) (source string) {
	s.Helper()
	var listed struct{ Backups []struct{ Source string } }
	require.NoError(s, json.Unmarshal([]byte(s.proxk3s(code, "backup", "list", "--json")), &listed))
	for _, entry := range listed.Backups {
		if strings.HasPrefix(entry.Source, prefix) {
			source = entry.Source
		}
	}
	require.NotEmpty(s, source, "%s in %v", prefix, listed)
	return source
}

func TestRestore(t *testing.T) {
	s := newStack(t, edits{
		"cluster.pools.server.count": 3, "cluster.pools.worker.count": 1,
		"cluster.addons.notes": object{
			"manifest": configMap("note", "${word}"), "generate": list{"word"},
		},
	})
	bucket, err := s.StartS3(s.Context())
	require.NoError(s, err)
	s.edit(edits{
		"cluster.snapshots": object{
			"schedule": "* * * * *", "retention": 2, "s3": object{
				"endpoint": "http://" + bucket.Endpoint, "bucket": bucket.Bucket,
			},
		},
	})
	s.setSecret("cluster.snapshots.s3.accessKey", bucket.AccessKey)
	s.setSecret("cluster.snapshots.s3.secretKey", bucket.SecretKey)
	var file string
	var original outputs

	s.then("a backup is private, and listed", func(s stack) {
		file, original = s.backUp(), s.outputs()
		info, err := os.Stat(file)
		require.NoError(s, err)
		require.Equal(s, os.FileMode(0o600), info.Mode())
		require.Equal(s, file, s.newest(0, filepath.Dir(file)))
	})

	s.then("nothing is stopped for a damaged file, a wrong token, another cluster, a pending erase or no answer",
		func(s stack) {
			before := s.fingerprints()
			content, err := os.ReadFile(file)
			require.NoError(s, err)
			s.says(s.proxk3s(2, "restore", "--yes", s.file("cut.zip", content[:len(content)/2])), "it is damaged")
			content[len(content)/2] ^= 1
			s.says(s.proxk3s(2, "restore", "--yes", s.file("flipped.zip", content)), "it is damaged")
			s.says(s.proxk3s(2, "restore", "--yes", file, "--token-file", s.file("token", []byte("another"))),
				"another server token")
			revert := s.edit(edits{"cluster.podCidr": "10.52.0.0/16"})
			s.says(s.proxk3s(2, "restore", "--yes", file),
				"cluster.podCidr: is 10.52.0.0/16, and the backup's is 10.42.0.0/16")
			revert()
			revert = s.edit(edits{"cluster.pools.server.rebuild": 1, "cluster.pools.worker": nil})
			s.says(s.proxk3s(2, "restore", "--yes", file), "this rebuild would erase lab-server-3",
				"its removal would erase lab-worker-1")
			revert()
			s.says(s.proxk3s(2, "restore", file), "every Kubernetes object overwritten",
				"lab-server-2: join the restored cluster", "give --yes")
			require.Empty(s, effectsBetween(before, s.fingerprints()))
		})

	s.then("in place after restart was raised, killed while all nodes are stopped, and finished by up", func(s stack) {
		s.edit(edits{"cluster.pools.server.restart": 1})
		s.killRestore(file, "resetting lab-server-1")
		s.says(s.pulumi("preview"), "finish the restore", "lab-server-1: reset to the snapshot",
			"lab-server-2: join the restored cluster")
		s.shell(151, "test -e /var/lib/proxk3s/restore/intent")
		s.up()
		s.requireRestored()
		require.Equal(s, original.Nodes, s.outputs().Nodes)
		s.newest(0, "lab-server-1:before-restore-")
	})

	s.then("from S3, after quorum is lost permanently", func(s stack) {
		known, err := bucket.Keys(s.Context())
		require.NoError(s, err)
		s.eventually("a scheduled snapshot arrives", func() bool {
			keys, _ := bucket.Keys(s.Context())
			return slices.ContainsFunc(keys, func(key string) bool { return !slices.Contains(known, key) })
		})
		source := s.newest(0, "s3:etcd-snapshot-")
		s.diverge()
		s.deleteVM(151)
		s.deleteVM(153)
		s.newest(1, "lab-server-2:etcd-snapshot-")
		s.fails([]string{"preview"}, "the cluster has no quorum", "proxk3s restore")
		s.says(s.restores(source), "lab-server-2: reset to the snapshot", "lab-server-1: its VM is gone")
	})

	s.then("the safety snapshots outlive the server that took them", func(s stack) {
		replaced, safety := s.newest(0, "lab-server-2:before-restore-"), s.newest(0, "lab-server-2:proxk3s-")
		s.edit(edits{"cluster.pools.server.skip": list{2}})
		s.up()
		s.says(s.proxk3s(0, "backup", "list"), "lab-server-1"+replaced[len("lab-server-2"):],
			"lab-server-1"+safety[len("lab-server-2"):])
	})

	s.then("onto new VMs, when the old ones and the state are gone", func(s stack) {
		s.loseAll()
		s.edit(edits{"cluster.pools.server.count": 1, "cluster.pools.server.skip": nil})
		s.restores(file)
		require.NoDirExists(s, filepath.Join(s.Dir, "backups", "restoring-lab-lab"))
		restored := s.outputs()
		require.Equal(s, original.ServerToken, restored.ServerToken)
		require.Equal(s, original.AddonPasswords, restored.AddonPasswords)
		require.Equal(s, original.AddonPasswords["notes"]["word"],
			s.kubectl("get", "configmap/note", "--output=jsonpath={.data.value}"))
		s.changeUnwatched(edits{"cluster.pools.server.restart": 2}, effects{151: restarted})
		require.NotContains(s, s.transcript.String(), original.ServerToken)
	})
}
