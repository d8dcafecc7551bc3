package plugins_test

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// fromSource returns a stack whose program is built from the given statements, which may use fmt, os and time.
func fromSource(t *testing.T, statements string) *stack {
	s := newStack(t)
	s.write("Pulumi.yaml", "{name: test, runtime: go}")
	s.write("go.mod", "module test\n\ngo 1.24\n")
	s.write("main.go", mainOf(statements))
	return s
}

func mainOf(statements string) string {
	return `package main; import ("fmt"; "os"; "time"); var _, _, _ = fmt.Print, os.Exit, time.Now
		func main() {` + statements + `}`
}

func TestProgramGetsConfigAndReportsFailure(t *testing.T) {
	t.Parallel()
	s := fromSource(t, `
		fmt.Println(os.ExpandEnv(
			"$PULUMI_PROJECT/$PULUMI_STACK $PULUMI_DRY_RUN $PULUMI_CONFIG $PULUMI_CONFIG_SECRET_KEYS"))
		os.Exit(3)`)
	out := s.fail("preview", "--config", "colour=red")
	assert.Contains(t, out, `test/test true {"test:colour":"red"} []`)
	assert.Contains(t, out, "program exited with non-zero exit code: 3")

	s.write("main.go", mainOf("os.Exit(32)")) // the SDK's way to say that it has logged the error
	assert.NotContains(t, s.fail("preview"), "exit code")

	s.write("main.go", mainOf("nonsense()"))
	out = s.fail("preview")
	assert.Contains(t, out, "undefined: nonsense")
	assert.Contains(t, out, "error in compiling Go")
}

func TestSourcePlugin(t *testing.T) {
	t.Parallel()
	s := newStack(t, &declaration{Type: randomID, Name: "id", Properties: object{"byteLength": 4}})
	s.write("Pulumi.yaml", "name: test\nruntime: {name: go, options: {binary: "+bin+"/program}}\n"+
		"plugins: {providers: [{name: random, path: plugin}]}")
	s.write("plugin/PulumiPlugin.yaml", "runtime: go")
	s.write("plugin/go.mod", "module source\n\ngo 1.24\n")
	s.write("plugin/main.go", `package main; import ("os"; "syscall")
		func main() {
			os.WriteFile("`+s.dir+`/ran", nil, 0o600)
			os.Args[0] = "`+bin+`/pulumi-resource-random"
			panic(syscall.Exec(os.Args[0], os.Args, os.Environ()))
		}`)
	s.up()
	assert.FileExists(t, filepath.Join(s.dir, "ran"))
	assert.Len(t, s.state()["id"].Outputs["hex"], 8)
	s.destroy()
}

func TestProgramDiesWithItsHost(t *testing.T) {
	t.Parallel()
	s := fromSource(t, `
		os.WriteFile("pid", fmt.Append(nil, os.Getpid()), 0o600)
		host, _ := os.FindProcess(os.Getppid())
		host.Kill()
		time.Sleep(time.Minute)`).standInsOnly()
	started := time.Now()
	s.fail("preview")

	text, err := os.ReadFile(filepath.Join(s.dir, "pid"))
	require.NoError(t, err)
	pid, err := strconv.Atoi(string(text))
	require.NoError(t, err)
	assert.Eventually(t, func() bool {
		stat, _ := os.ReadFile("/proc/" + string(text) + "/stat")
		return syscall.Kill(pid, 0) != nil || strings.Contains(string(stat), ") Z ")
	}, 5*time.Second, 10*time.Millisecond)
	assert.Less(t, time.Since(started), time.Minute, "the program ran to its end")
}
