package ssh

import (
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func feed(t *testing.T, input string) (string, error) {
	command := launch(launcher)
	command.Dir, command.Stdin = t.TempDir(), strings.NewReader(input)
	output, err := command.Output()
	return string(output), err
}

func TestValuesArriveAsText(t *testing.T) {
	t.Parallel()
	for _, value := range []string{
		"", `it's "quoted"`, "$(echo run) `echo run` ${PATH} $((1+1))", "a[$(echo run)]", `back\slash\n\`, "* ?",
		"  two\n\tlines\n\n", "# no comment\n", "-n", "ünï\xffcode\r\n", strings.Repeat("long", 20_000),
	} {
		output, err := feed(t, Script(`printf '%s|%s' "${in[a]}" "${in[b]}"`).Input(Values{"a": value, "b": "next"}))
		require.NoError(t, err)
		assert.Equal(t, value+"|next", output)
	}
}

func TestLaunchKeepsTheSudoPasswordFromTheScript(t *testing.T) {
	t.Parallel()
	const password = `it's $(secret)`
	for name, test := range map[string]struct {
		host Host
		// sudo is the body of a shell function that replaces sudo.
		sudo string
	}{
		"asked for": {
			Host{User: "pi", SudoPassword: password},
			`IFS= read -r typed && [[ $typed == "$PASSWORD" && $2 == -S ]] && "${@:5}"`,
		},
		"not asked for": {Host{User: "pi", SudoPassword: password}, `"${@:5}"`},
		"root":          {Host{User: "root", SudoPassword: password}, "false"},
		"as the user":   {Host{User: "pi", SudoPassword: password, AsUser: true}, "false"},
	} {
		line, input := test.host.CommandFor(`printf '%s|' "${in[a]}"; cat`, Values{"a": "value"})
		assert.NotContains(t, line, "secret", name)
		command := exec.Command("bash", "-c", "sudo() { "+test.sudo+"; }; "+line)
		command.Stdin, command.Env = strings.NewReader(input+"data"), append(os.Environ(), "PASSWORD="+password)
		output, err := command.CombinedOutput()
		assert.NoError(t, err, name)
		assert.Equal(t, "value|data", string(output), name)
	}
}

func TestInputThatIsCutShortRunsNothing(t *testing.T) {
	t.Parallel()
	input := Script("echo ran").Input(Values{"a": "1", "b": ""})
	// The input is cut at each byte of the script and its values, and at each line end in the prelude.
	for end := range len(input) {
		if end >= strings.Index(input, "echo ran") || input[end] == '\n' {
			output, err := feed(t, input[:end])
			assert.Error(t, err, "%q", input[:end])
			assert.Empty(t, output)
		}
	}
	output, err := feed(t, input)
	require.NoError(t, err)
	assert.Equal(t, "ran\n", output)
}

func TestPutReplacesAFileWithItsMode(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "new folder", "config")
	const script Script = `echo old | put "${in[path]}" 644; echo new | put "${in[path]}" 600`
	_, err := feed(t, script.Input(Values{"path": path}))
	require.NoError(t, err)
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	assert.Equal(t, "new\n", string(text))
	info, err := os.Stat(path)
	require.NoError(t, err)
	assert.Equal(t, os.FileMode(0o600), info.Mode())
}

func TestPatientlyWaitsOnlyForLocks(t *testing.T) {
	t.Parallel()
	// once fails with a message the first time.
	const script = `sleep() { :; }; ` +
		`once() { [[ -e tried ]] || { touch tried; fail "${in[message]}"; }; }; patiently once`
	_, err := feed(t, (Apt + script).Input(Values{"message": "E: Could not get lock /var/lib/apt/lists/lock"}))
	assert.NoError(t, err)
	_, err = feed(t, (Apt + script).Input(Values{"message": "E: Failed to fetch"}))
	assert.Error(t, err)
}

func TestAGreetingIsNoPartOfTheOutput(t *testing.T) {
	t.Parallel()
	var output strings.Builder
	_, err := io.Copy(&afterMark{to: &output}, iotest.OneByteReader(strings.NewReader("Hello"+outputMark+"\n{}\n")))
	require.NoError(t, err)
	assert.Equal(t, "{}\n", output.String())
}
