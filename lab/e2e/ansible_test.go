package e2e

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/stretchr/testify/require"

	"github.com/proxk3s/pulumi-proxk3s/lab/tools"
)

// tryAnsible runs a program with Ansible on its PATH, and none of the user's settings.
func (s stack) tryAnsible(args ...string) (stdout, all string, err error) {
	bin, err := tools.Ansible(s.Context(), os.Stderr)
	require.NoError(s, err)
	command := s.Command(s.Context(), "sh", append([]string{"-c", `PATH=$0:$PATH exec "$@"`, bin}, args...)...)
	home := filepath.Join(s.Dir, ".ansible")
	command.Env = slices.Concat(command.Env, s.env, []string{
		"LC_ALL=C.UTF-8", "GOGC=400", "ANSIBLE_HOME=" + home, "XDG_CACHE_HOME=" + home,
		"ANSIBLE_CONFIG=" + filepath.Join(home, "none.cfg"),
		"ANSIBLE_PIPELINING=1", "ANSIBLE_PYTHON_INTERPRETER=/usr/bin/python3",
		"ANSIBLE_INVENTORY_ANY_UNPARSED_IS_FAILED=1",
		// A shared connection would outlive the host key that it was made with.
		"ANSIBLE_SSH_ARGS=-F none",
	})
	var stderr strings.Builder
	command.Stderr = &stderr
	output, err := command.Output()
	return string(output), string(output) + stderr.String(), err
}

func (s stack) ansible(args ...string) string {
	s.Helper()
	stdout, all, err := s.tryAnsible(args...)
	require.NoError(s, err, all)
	return stdout
}

// exportInventory writes the stack's inventory to a folder, with the key files that it expects beside it. It returns
// the path of the inventory.
func (s stack) exportInventory() string {
	all, folder := s.outputs(), filepath.Join(s.TempDir(), "with space")
	require.NoError(s, os.Mkdir(folder, 0o700))
	for name, text := range map[string]string{
		"hosts.yaml": all.AnsibleInventory, "ssh_key": all.SSHPrivateKey, "known_hosts": all.KnownHosts,
	} {
		require.NoError(s, os.WriteFile(filepath.Join(folder, name), []byte(text), 0o600))
	}
	return filepath.Join(folder, "hosts.yaml")
}

// groups are sorted host names, by group.
type groups map[string][]string

// groupsOf asks ansible-inventory. It leaves out the groups that the Proxmox plugin always makes.
func (s stack) groupsOf(inventory string) groups {
	s.Helper()
	var listed map[string]struct{ Hosts []string }
	require.NoError(s,
		json.Unmarshal([]byte(s.ansible("ansible-inventory", "--inventory", inventory, "--list")), &listed))
	found := groups{}
	for name, group := range listed {
		if len(group.Hosts) > 0 && !strings.HasPrefix(name, "proxmox_") {
			found[name] = slices.Sorted(slices.Values(group.Hosts))
		}
	}
	return found
}

// groupsByTags asks Ansible's own Proxmox plugin, with the token that the stack has.
func (s stack) groupsByTags() groups {
	s.Helper()
	user, token, _ := strings.Cut(s.Token, "!")
	id, secret, _ := strings.Cut(token, "=")
	caCert := s.file("ca.pem", s.PVE.CACert())
	return s.with(
		"PROXMOX_URL=https://10.99.0.11:8006", "PROXMOX_USER="+user,
		"PROXMOX_TOKEN_ID="+id, "PROXMOX_TOKEN_SECRET="+secret, "REQUESTS_CA_BUNDLE="+caCert,
	).groupsOf("examples/ansible/hosts.proxmox.yml")
}

// requireGroups requires exactly these groups, both from the stack's inventory output and from the inventory script.
// The script reads the selected stack.
func (s stack) requireGroups(want groups) {
	s.Helper()
	require.Equal(s, want, s.groupsOf(s.exportInventory()), "the output")
	require.Equal(s, want, s.groupsOf("examples/ansible/hosts.sh"), "the script")
}

// hostNames logs in to every host of an inventory, and returns their sorted host names.
func (s stack) hostNames(inventory string) (names []string) {
	s.Helper()
	output := s.ansible("ansible", "--inventory", inventory, "all", "--module-name=raw", "--args=echo I am $(hostname)")
	for line := range strings.Lines(output) {
		if name, said := strings.CutPrefix(strings.TrimSpace(line), "I am "); said {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}
