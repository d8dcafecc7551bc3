package e2e

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/proxk3s/pulumi-proxk3s/lab"
)

// hostile would do harm if any shell ran it as code.
const hostile = `it's "$(touch /pwned)" ` + "`touch /pwned`; $HOME \\ : ü"

const password = "only for the console, " + hostile

func TestLifecycle(t *testing.T) {
	s := newStackIn(t, lab.Options{PoolToken: true}, edits{
		"cluster.pools.server.count":  3,
		"cluster.pools.worker.labels": object{"node-role.kubernetes.io/worker": "true"},
		"cluster.pools.worker.taints": list{"dedicated=db:PreferNoSchedule"},
		"cluster.pools.worker.tags":   list{"Blue"},
		"cluster.pools.worker.config": object{"kubelet-arg": "max-pods=50"},
		"cluster.nodes": object{
			"lab-worker-2": object{"memory": "8GiB", "cores": 4, "disk": "30GiB", "datastore": "local-zfs"},
		},
		"cluster.podCidr":           "10.52.0.0/16",
		"cluster.serviceCidr":       "10.53.0.0/16",
		"cluster.domain":            "lab.local",
		"cluster.disable":           list{"traefik"},
		"cluster.api.extraNames":    list{"k3s.lab.test"},
		"templates.ubuntu.copies":   object{"pve2": 9001},
		"templates.ubuntu.packages": list{"lab-hello"},
		"templates.ubuntu.timezone": "Europe/Berlin",
		"templates.ubuntu.locale":   "de_DE.UTF-8",
		"templates.ubuntu.keyboard": "de",
		"templates.ubuntu.scripts": list{
			"cat >/etc/baked <<'END'\n" + hostile + "\nsecond line\nEND", "#!/bin/sh\necho then >>/etc/baked",
		},
		"templates.ubuntu.k3s": object{
			"version": "v1.34.3+k3s1", "mirror": "http://10.99.0.1:8080/k3s", "images": true,
		},
	})
	s.setSecret("cluster.ssh.consolePassword", password)
	s.addForeignVM(140)
	initial := s.PVE.Snapshot()
	nodes := []int{151, 152, 153, 161, 162}
	var all outputs

	s.then("the VMID of a foreign VM is refused", func(s stack) {
		s.refuses(edits{
			"cluster.pools.worker.firstVmId": 139, "templates.ubuntu.host": "pve7",
			"cluster.pools.server.datastore": "local",
		},
			"cluster.pools.worker.firstVmId: lab-worker-2 would have the VMID of VM 140 stranger",
			"templates.ubuntu.host: there is no Proxmox host pve7",
			"cluster.pools.server.datastore: storage local does not take the content type images")
		require.Empty(s, s.writesSince(0))
	})

	s.then("up", func(s stack) {
		stop := s.watchProcesses()
		s.says(s.pulumi("up", "--yes"), "lab-server-1: create VM 151 on pve1, bootstrap the cluster",
			"waiting to be Ready")
		s.transcript.WriteString(stop())
		all = s.requireHealthy()

		require.Equal(s, "lab", s.kubectl("config", "current-context"))
		require.Equal(s, map[string]int{"ubuntu": 9000}, all.TemplateVMIDs)
		require.Equal(s, []string{"pve1", "pve2", "pve1"}, []string{s.vm(151).Host, s.vm(152).Host, s.vm(153).Host})
		require.Subset(s, s.vm(162).Config, map[string]string{
			"memory": "8192", "cores": "4", "onboot": "1", "tags": "blue;k3s-lab;pool-worker;role-agent",
		})
		require.Regexp(s, `^local-zfs:.*size=30G`, s.vm(162).Config["scsi0"])
		require.NotContains(s, strings.Join(s.writesSince(0), "\n"), "/152/migrate", "pve2 has a copy of the template")
		require.Regexp(s, `^true db 50 10\.52\.\d+\.0/24$`,
			s.kubectl("get", "node", "lab-worker-1", "--output=jsonpath="+

				`{.metadata.labels.node-role\.kubernetes\.io/worker} {.spec.taints[0].value} `+
				`{.status.capacity.pods} {.spec.podCIDR}`))
		require.Equal(s, "10.53.0.1", s.kubectl("get", "service", "kubernetes", "--output=jsonpath={.spec.clusterIP}"))
		s.kubectl("get", "--raw=/readyz", "--tls-server-name=k3s.lab.test", "--server=https://10.99.0.53:6443")
		require.Empty(s, s.shell(151, `grep -rl cluster-init /etc/rancher || true`))
	})

	s.also("clones are alike but for their identity", func(s stack) {
		identities := map[string]bool{}
		for _, id := range nodes {
			require.Equal(s, hostile+"\nsecond line\nthen", s.shell(id, `cat /etc/baked; test ! -e /pwned`))
			s.says(s.shell(id,
				`dpkg-query -W lab-hello; readlink /etc/localtime; locale -a; `+
					`cat /etc/default/locale /etc/default/keyboard; ls /var/lib/rancher/k3s/agent/images`),
				"lab-hello", "Europe/Berlin", "de_DE.utf8", "LANG=de_DE.UTF-8", `XKBLAYOUT="de"`, ".tar.zst")
			key := s.shell(id, `cut -d' ' -f1,2 /etc/ssh/ssh_host_ed25519_key.pub`)
			s.says(all.KnownHosts, addressOf(id)+" "+key)
			identities[key], identities[s.shell(id, `cat /etc/machine-id`)] = true, true
			require.Empty(s, s.filesWith(id, "10.99.0.49"), "the builder's address")
			require.Empty(s, s.shell(id, `grep -rl proxk3s-builder /etc/passwd /etc/sudoers.d /home /root || true`))
		}
		require.Len(s, identities, 2*len(nodes))
		for _, request := range s.Mirror.Requests() {
			require.NotRegexp(s, `\.(5|6)\d$`, request.From, "a clone fetched %s", request.Path)
		}
		require.NotSubset(s, s.vm(9000).Config, map[string]string{"ciuser": "proxk3s-builder"})
		require.Empty(s, s.vm(9001).Config["sshkeys"]+s.vm(9001).Config["ipconfig0"])
	})

	s.also("the outputs log in, and so does the console password", func(s stack) {
		require.Equal(s, "lab-worker-2", s.ssh(all.SSHPrivateKey, all.KnownHosts, 162, "hostname"))
		check := s.Guests.Command(s.Context(), 162, "perl", "-e",
			`$h = (getpwnam "ubuntu")[1]; exit(crypt(<STDIN>, $h) ne $h)`)
		check.Stdin = strings.NewReader(password)
		require.NoError(s, check.Run())
		s.says(s.shell(162, "mkdir -p /run/sshd; sshd -T"), "passwordauthentication no")
	})

	s.also("a second up changes nothing, nor does a refresh or a new image", func(s stack) {
		before, requests := s.fingerprints(), len(s.PVE.Requests())
		s.Mirror.PublishImages()
		s.up("--expect-no-changes")
		s.pulumi("refresh", "--yes")
		s.requireNoChanges()
		s.up("--refresh")
		require.Empty(s, s.writesSince(requests))
		require.Empty(s, effectsBetween(before, s.fingerprints()))
	})

	s.also("no secret is exposed", func(s stack) {
		_, apiSecret, _ := strings.Cut(s.Token, "=")
		agentToken := s.shell(161, `sed -n 's/^token: //p' /etc/rancher/k3s/config.yaml`)
		adminKey := regexp.MustCompile(`client-key-data: (\S+)`).FindStringSubmatch(all.Kubeconfig)[1]
		secrets := map[string]string{
			"API token": apiSecret, "server token": all.ServerToken, "agent token": agentToken,
			"console password": password,
			"SSH key":          strings.Split(all.SSHPrivateKey, "\n")[4], "admin key": adminKey,
		}
		requests, _ := json.Marshal(s.PVE.Requests())
		for name, secret := range secrets {
			require.Greater(s, len(secret), 20, name)
			quoted, _ := json.Marshal(secret)
			for _, form := range []string{
				secret, string(quoted[1 : len(quoted)-1]), base64.RawStdEncoding.EncodeToString([]byte(secret))[:24],
			} {
				require.False(s, strings.Contains(s.transcript.String(), form),
					"%s in Pulumi's output or a process list", name)
				require.False(s, bytes.Contains(requests, []byte(form)), "%s sent to Proxmox", name)
				require.Empty(s, filesWith(s.T, s.Backend, form), "%s in state", name)
				require.Empty(s, filesWith(s.T, filepath.Dir(s.StackFile(s.name)), form), "%s in a stack file", name)
			}
		}
		require.NotEmpty(s, s.filesWith(151, all.ServerToken), "the search finds what is there")
		for _, id := range nodes {
			journal := s.shell(id, "journalctl --no-pager")
			for name, secret := range secrets {
				require.False(s, strings.Contains(journal, secret), "%s in the journal of %d", name, id)
				belongs := name == "agent token" || id <= lastServer && (name == "server token" || name == "admin key")
				for _, file := range s.filesWith(id, secret) {
					require.True(s, belongs, "%s is on %d, in %s", name, id, file)
					const readAsNobody = `setpriv --reuid=65534 --regid=65534 --clear-groups test -r %q || echo denied`
					require.Equal(s, "denied", s.shell(id, fmt.Sprintf(readAsNobody, file)), file)
				}
			}
		}
	})

	s.also("state pins the provider's version, and stays small", func(s stack) {
		state := s.pulumi("stack", "export")
		require.Regexp(s, `(?s)pulumi:providers:proxmoxve.*"version": "6\.18\.1"`, state)
		ofWorker := regexp.MustCompile(`"urn": "[^"]*::cluster-lab-worker-1"`)
		require.Len(s, ofWorker.FindAllString(state, -1), 6)
	})

	s.then("destroy leaves Proxmox as it was", func(s stack) {
		s.pulumi(destroy...)
		require.Equal(s, initial, s.PVE.Snapshot())
	})
}

// watchProcesses collects the command lines of all processes on this machine, including those in the guests.
func (s stack) watchProcesses() (stop func() string) {
	ctx, cancel := context.WithCancel(s.Context())
	lines := make(chan string)
	go func() {
		seen := map[string]bool{}
		for ctx.Err() == nil {
			files, _ := filepath.Glob("/proc/[0-9]*/cmdline")
			for _, file := range files {
				line, _ := os.ReadFile(file)
				seen[string(line)] = true
			}
			time.Sleep(100 * time.Millisecond)
		}
		lines <- strings.Join(slices.Collect(maps.Keys(seen)), "\n")
	}()
	return func() string {
		cancel()
		all := <-lines
		s.says(all, "IFS= read") // This proves that it saw the product's scripts run.
		return all
	}
}

func (s stack) filesWith(vmID int, text string) []string {
	root, err := s.Guests.Files(vmID)
	require.NoError(s, err)
	return filesWith(s.T, root, text)
}

// filesWith lists the files below root that contain text. It skips large files, such as programs and databases.
func filesWith(t *testing.T, root, text string) (files []string) {
	require.NoError(t, filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return nil //nolint:nilerr // Files of a running guest come and go.
		}
		if info, err := entry.Info(); err == nil && info.Size() < 9<<20 {
			if content, _ := os.ReadFile(path); bytes.Contains(content, []byte(text)) {
				files = append(files, strings.TrimPrefix(path, root))
			}
		}
		return nil
	}))
	return files
}
