package e2e

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// restores requires that a restore brings back the object named before and drops a later one, and that
// nothing is left for `pulumi up` to do.
func (s stack) restores(args ...string) (output string) {
	s.Helper()
	output = s.proxk3s(0, slices.Concat([]string{"restore", "--yes"}, args)...)
	s.whole()
	require.Equal(s, []string{"configmap/before"}, s.has("default", "configmap/before", "configmap/after"))
	s.settled()
	return output
}

// backUp brings a cluster up, and returns the path of a backup that has the object named before.
func (s stack) backUp() string {
	s.up()
	s.whole()
	s.apply(configMap("before", "kept"))
	file := strings.TrimSpace(s.proxk3s(0, "backup"))
	s.diverge()
	return file
}

func (s stack) diverge() {
	s.kubectl("delete", "configmap/before")
	s.apply(configMap("after", "lost"))
}

// newest is the last source that starts with a prefix.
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
	s := newStack(t, edits{"cluster.pools.server.count": 3, "cluster.pools.worker.count": 1, "cluster.addons.notes": object{"manifest": configMap("note", "${word}"), "generate": list{"word"}}})
	bucket, err := s.StartS3(s.Context())
	require.NoError(s, err)
	s.edit(edits{"cluster.snapshots": object{"schedule": "* * * * *", "retention": 2, "s3": object{"endpoint": "http://" + bucket.Endpoint, "bucket": bucket.Bucket}}})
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

	s.then("nothing is stopped for a damaged file, a wrong token, another cluster or no answer", func(s stack) {
		before := s.prints()
		content, err := os.ReadFile(file)
		require.NoError(s, err)
		s.says(s.proxk3s(2, "restore", "--yes", s.file("cut.zip", content[:len(content)/2])), "it is damaged")
		content[len(content)/2] ^= 1
		s.says(s.proxk3s(2, "restore", "--yes", s.file("flipped.zip", content)), "it is damaged")
		s.says(s.proxk3s(2, "restore", "--yes", file, "--token-file", s.file("token", []byte("another"))), "another server token")
		revert := s.edit(edits{"cluster.podCidr": "10.52.0.0/16"})
		s.says(s.proxk3s(2, "restore", "--yes", file), "cluster.podCidr: is 10.52.0.0/16, and the backup's is 10.42.0.0/16")
		revert()
		s.says(s.proxk3s(2, "restore", file), "every Kubernetes object overwritten", "lab-server-2: join the restored cluster", "give --yes")
		require.Empty(s, effectsBetween(before, s.prints()))
	})

	s.then("in place", func(s stack) {
		s.restores(file)
		require.Equal(s, original.Nodes, s.outputs().Nodes)
	})

	s.then("from S3, after quorum is lost for good", func(s stack) {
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
		require.NotEmpty(s, s.newest(1, "lab-server-2:etcd-snapshot-"))
		s.fails([]string{"preview"}, "the cluster has no quorum", "proxk3s restore")
		s.says(s.restores(source), "lab-server-2: reset to the snapshot", "lab-server-1: its VM is gone")
	})

	s.then("onto new VMs, when the old ones and the state are gone", func(s stack) {
		for _, id := range []int{151, 152, 153, 161} {
			s.deleteVM(id)
		}
		s.pulumi("stack", "rm", "--yes", "--force", "--preserve-config")
		s.pulumi("stack", "init")
		s.edit(edits{"templates.ubuntu": object{"existingVmId": 9000}, "cluster.pools.server.count": 1})
		s.restores(file)
		restored := s.outputs()
		require.Equal(s, []any{original.ServerToken, original.AddonPasswords}, []any{restored.ServerToken, restored.AddonPasswords})
		require.Equal(s, original.AddonPasswords["notes"]["word"], s.kubectl("get", "configmap/note", "--output=jsonpath={.data.value}"))
		s.touches(edits{"cluster.pools.server.restart": 1}, effects{151: restarted})
		require.NotContains(s, s.transcript.String(), original.ServerToken)
	})
}
