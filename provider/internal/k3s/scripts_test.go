package k3s

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/ssh"
)

// runHere runs a script in the real bash, without sudo.
func runHere(script ssh.Script, values ssh.Values) (string, error) {
	line, input := ssh.Host{AsUser: true}.CommandFor(script, values)
	command := exec.Command("bash", "-c", line)
	command.Stdin, command.Env = strings.NewReader(input), append(os.Environ(), "no_proxy=*")
	output, err := command.CombinedOutput()
	return string(output), err
}

func TestDownloadKeepsOnlyWhatTheReleaseLists(t *testing.T) {
	t.Parallel()
	const name, content = "k3s-images.tar.zst", "the images"
	right, wrong := fmt.Sprintf("%x", sha256.Sum256([]byte(content))), strings.Repeat("0", 64)
	for title, test := range map[string]struct{ list, ownList, says string }{
		"listed": {
			list: wrong + "  k3s-images.tar\n" + right + "  " + name + "\n" + wrong + "  " + name + ".sig\n",
		},
		"in binary mode":    {list: right + " *" + name + "\n"},
		"in its own list":   {list: wrong + "  k3s\n", ownList: right + "  dist/artifacts/" + name + "\n"},
		"another checksum":  {list: wrong + "  " + name + "\n", says: "checksum mismatch"},
		"not listed":        {list: wrong + "  k3s\n", ownList: "\n", says: "lists no checksum"},
		"a missing release": {says: "check the K3s version"},
	} {
		t.Run(title, func(t *testing.T) {
			t.Parallel()
			files := map[string]string{
				"/sha256sum-test.txt": test.list, "/k3s-images.sha256sum": test.ownList, "/" + name: content,
			}
			mirror := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if files[r.URL.Path] == "" {
					w.WriteHeader(http.StatusNotFound)
				}
				fmt.Fprint(w, files[r.URL.Path])
			}))
			defer mirror.Close()
			folder := t.TempDir()
			output, err := runHere(Download+`arch=test; download "${in[name]}" "${in[path]}" 644`,
				ssh.Values{"version": "v1", "url": mirror.URL, "name": name, "path": filepath.Join(folder, "file")})
			if test.says != "" {
				require.Error(t, err)
				assert.Contains(t, output, test.says)
				left, _ := os.ReadDir(folder)
				assert.Empty(t, left)
				return
			}
			require.NoError(t, err, output)
			got, _ := os.ReadFile(filepath.Join(folder, "file"))
			assert.Equal(t, content, string(got))
		})
	}
}

func TestKubectlGetsItsArgumentsWholeAndInOrder(t *testing.T) {
	t.Parallel()
	values, want := ssh.Values{"stdin": "manifest"}, "<kubectl>"
	for i, argument := range append(strings.Fields("a b c d e f g h i"), `{"a": "$(b) 'c'"}`, "", "*") {
		values[fmt.Sprint(i)], want = argument, want+"<"+argument+">"
	}
	output, err := runHere("k3s() { printf '<%s>' \"$@\"; cat; }\n"+kubectlScript, values)
	require.NoError(t, err, output)
	assert.Equal(t, want+"manifest", output)
}
