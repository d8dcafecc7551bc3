package kubeconfig

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"
)

func config(name, server, ca, token string) string {
	return fmt.Sprintf(`{apiVersion: v1, kind: Config, current-context: %s,
 clusters: [{name: %[1]s, cluster: {server: "https://%s.invalid", certificate-authority-data: %s}}],
 users: [{name: %[1]s, user: {token: %[4]s}}],
 contexts: [{name: %[1]s, context: {cluster: %[1]s, user: %[1]s, namespace: %[4]s}}]}`, name, server, ca, token)
}

// userFiles points KUBECONFIG at files with these texts. For an empty text, the file is not created.
func userFiles(t *testing.T, texts ...string) (paths []string) {
	var list string
	for _, text := range texts {
		path := filepath.Join(t.TempDir(), "config")
		if text != "" {
			require.NoError(t, os.WriteFile(path, []byte(text), 0o644))
		}
		paths, list = append(paths, path), list+string(filepath.ListSeparator)+path
	}
	t.Setenv("KUBECONFIG", list[1:])
	return paths
}

func load(t *testing.T, path string) *api.Config {
	loaded, err := clientcmd.LoadFromFile(path)
	require.NoError(t, err)
	return loaded
}

func TestMergeKeepsOtherContextsAndMakesTheFilePrivate(t *testing.T) {
	path := userFiles(t, config("work", "w", "d29y", "theirs"))[0]
	merged, err := Merge(config("home", "h", "aG9t", "ours"), MergeOptions{})
	require.NoError(t, err)
	require.Equal(t, Merged{File: path, Context: "home"}, merged)
	file := load(t, path)
	require.Equal(t, []string{"work", "theirs", "ours"},
		[]string{file.CurrentContext, file.AuthInfos["work"].Token, file.AuthInfos["home"].Token})
	info, _ := os.Stat(path)
	require.Equal(t, os.FileMode(0o600), info.Mode().Perm())

	_, err = Merge(config("home", "h", "aG9t", "ours"), MergeOptions{Use: true})
	require.NoError(t, err)
	require.Equal(t, "home", load(t, path).CurrentContext)
}

func TestMergeCreatesAFile(t *testing.T) {
	path := userFiles(t, "")[0]
	_, err := Merge(config("home", "h", "aG9t", "ours"), MergeOptions{})
	require.NoError(t, err)
	require.Equal(t, "home", load(t, path).CurrentContext)
}

func TestMergeUpdatesEntriesInTheirOwnFile(t *testing.T) {
	for _, renewed := range []string{config("home", "moved", "aG9t", "new"), config("home", "h", "bmV3", "new")} {
		paths := userFiles(t, config("work", "w", "d29y", "theirs"), config("home", "h", "aG9t", "old"))
		_, err := Merge(renewed, MergeOptions{})
		require.NoError(t, err)
		require.NotContains(t, load(t, paths[0]).AuthInfos, "home")
		require.NotContains(t, load(t, paths[0]).Clusters, "home")
		require.Equal(t, "new", load(t, paths[1]).AuthInfos["home"].Token)
		require.Equal(t, "old", load(t, paths[1]).Contexts["home"].Namespace)
	}
}

func TestMergeKeepsAnotherClusterOfTheSameName(t *testing.T) {
	path, ours := userFiles(t, config("home", "w", "d29y", "theirs"))[0], config("home", "h", "aG9t", "ours")
	_, err := Merge(ours, MergeOptions{})
	require.ErrorContains(t, err, "--context")
	_, err = Merge(ours, MergeOptions{Name: "second"})
	require.NoError(t, err)
	require.Equal(t, "theirs", load(t, path).AuthInfos["home"].Token)
	_, err = Merge(ours, MergeOptions{Force: true})
	require.NoError(t, err)
	require.Equal(t, "ours", load(t, path).AuthInfos["home"].Token)
}

func TestMergeLeavesABrokenFileAlone(t *testing.T) {
	path := userFiles(t, "clusters: [")[0]
	_, err := Merge(config("home", "h", "aG9t", "ours"), MergeOptions{})
	require.ErrorContains(t, err, path)
	text, _ := os.ReadFile(path)
	require.Equal(t, "clusters: [", string(text))
}
