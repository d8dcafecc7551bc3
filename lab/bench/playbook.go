package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"time"

	"gopkg.in/yaml.v3"

	"github.com/proxk3s/pulumi-proxk3s/lab"
	"github.com/proxk3s/pulumi-proxk3s/lab/tools"
)

// hosts are six existing machines, and a folder with a K3s release for them.
type hosts struct {
	stack
	privateKey, release string
}

// contender is a tool that turns the hosts into a cluster. It is timed twice: on the first run, and on a run
// with nothing to change.
type contender struct {
	prepare      func(context.Context, hosts) (run func() (timing, error), err error)
	first, again side
	restarted    int
}

func (b *bench) againstPlaybook(ctx context.Context) ([]comparison, error) {
	if !filepath.IsAbs(b.playbook) || !filepath.IsAbs(b.installer) {
		fmt.Println("\nNot measured against k3s-ansible: set K3S_ANSIBLE to a checkout of it, " +
			"and K3S_INSTALLER to K3s's install.sh, as absolute paths.")
		return nil, nil
	}
	theirs := &b.ansible
	theirs.prepare, theirs.first.name, theirs.again.name = b.withPlaybook, "k3s-ansible", "k3s-ansible"
	ours := &contender{prepare: withStack, first: side{name: "proxk3s"}, again: side{name: "proxk3s"}}
	for range b.runs {
		for _, each := range []*contender{ours, theirs} {
			if len(each.first.runs) == b.runs {
				continue
			}
			if err := b.inLab(ctx, func(s stack) error { return each.measure(ctx, s) }); err != nil {
				return nil, err
			}
		}
	}
	restarts := fmt.Sprintf("restarts of K3s in all runs: %d by k3s-ansible, %d by proxk3s",
		theirs.restarted, ours.restarted)
	return []comparison{
		{
			work: "The same cluster on existing hosts, in an air gap", target: "at least 4",
			sides: [2]*side{&theirs.first, &ours.first},
		},
		{
			work: "A run with nothing to change", target: "at least 40", sides: [2]*side{&theirs.again, &ours.again},
			notes: []string{restarts},
		},
	}, nil
}

func (c *contender) measure(ctx context.Context, s stack) error {
	h, err := s.bootHosts(ctx)
	if err != nil {
		return err
	}
	run, err := c.prepare(ctx, h)
	if err == nil {
		err = c.first.add(run())
	}
	if err != nil {
		return err
	}
	before, err := h.invocations(ctx)
	err = errors.Join(err, c.again.add(run()))
	if err != nil {
		return err
	}
	after, err := h.invocations(ctx)
	c.restarted += len(slices.DeleteFunc(after, func(id string) bool { return slices.Contains(before, id) }))
	return errors.Join(err, h.awaitReady(ctx, len(before)))
}

// invocations returns an ID for each host. The ID changes when the host's K3s restarts.
func (h hosts) invocations(ctx context.Context) (ids []string, err error) {
	for _, host := range slices.Concat(servers, agents) {
		id, failure := h.Guests.Shell(ctx, host, "systemctl show --value --property=InvocationID k3s k3s-agent")
		ids, err = append(ids, id), errors.Join(err, failure)
	}
	return ids, err
}

func nameOf(id int) string {
	if i := slices.Index(servers, id); i >= 0 {
		return fmt.Sprint("server-", i+1)
	}
	return fmt.Sprint("agent-", slices.Index(agents, id)+1)
}

func (s stack) bootHosts(ctx context.Context) (hosts, error) {
	private, public, err := lab.NewSSHKey()
	h := hosts{stack: s, privateKey: private, release: filepath.Join(s.Dir, "release")}
	var machines []lab.Machine
	for _, id := range slices.Concat(servers, agents) {
		machines = append(machines, lab.Machine{
			VMID: id, Name: nameOf(id), Address: addressOf(id), AuthorizedKey: public,
		})
	}
	booting := s.BootAll(ctx, machines...)
	return h, errors.Join(err, booting, os.Mkdir(h.release, 0o755), h.download("k3s"),
		h.download("k3s-airgap-images-amd64.tar.zst"))
}

func (h hosts) download(name string) error {
	response, err := h.Client().Get(fmt.Sprintf("%s/k3s/%s/%s", lab.MirrorURL, url.QueryEscape(version), name))
	if err != nil {
		return err
	}
	defer response.Body.Close()
	content, err := io.ReadAll(response.Body)
	return errors.Join(err, os.WriteFile(filepath.Join(h.release, name), content, 0o644))
}

// hostsByName maps each host's name to an object that has the host's address under key.
func hostsByName(ids []int, key string) object {
	all := object{}
	for _, id := range ids {
		all[nameOf(id)] = object{key: addressOf(id)}
	}
	return all
}

func withStack(ctx context.Context, h hosts) (func() (timing, error), error) {
	pool := func(role string, ids []int) object {
		return object{
			"role":     role,
			"login":    object{"user": "ubuntu", "privateKey": h.privateKey},
			"machines": hostsByName(ids, "address"),
		}
	}
	err := h.EditStack("lab", lab.Edits{
		"proxmox": nil, "networks": nil, "templates": nil, "cluster.mirror": h.release, "cluster.images": true,
		"cluster.pools": object{"server": pool("server", servers), "worker": pool("agent", agents)},
	})
	return func() (timing, error) { return h.pulumi(ctx, up...) }, err
}

// withPlaybook runs site.yml in the checkout of k3s-ansible, so that its own ansible.cfg applies.
func (b *bench) withPlaybook(ctx context.Context, h hosts) (func() (timing, error), error) {
	bin, err := tools.Ansible(ctx, os.Stderr)
	if err != nil {
		return nil, err
	}
	installer, err := os.ReadFile(b.installer)
	if err != nil {
		return nil, err
	}
	home := filepath.Join(h.Dir, "home")
	key, inventory := filepath.Join(home, "key"), filepath.Join(home, "inventory.yml")
	text, err := yaml.Marshal(object{"k3s_cluster": object{
		"children": object{
			"server": object{"hosts": hostsByName(servers, "ansible_host")},
			"agent":  object{"hosts": hostsByName(agents, "ansible_host")},
		},
		"vars": object{
			"k3s_version": version, "token": "bench", "api_endpoint": addressOf(servers[0]), "airgap_dir": h.release,
			"ansible_user": "ubuntu", "ansible_ssh_private_key_file": key,
			"ansible_ssh_common_args": "-F none -o UserKnownHostsFile=/dev/null",
		},
	}})
	err = errors.Join(err,
		os.MkdirAll(filepath.Join(home, ".kube"), 0o700),
		os.WriteFile(inventory, text, 0o600),
		os.WriteFile(key, []byte(h.privateKey), 0o600),
		os.WriteFile(filepath.Join(h.release, "k3s-install.sh"), installer, 0o755),
	)

	return func() (timing, error) {
		command := h.Command(ctx, filepath.Join(bin, "ansible-playbook"), "playbooks/site.yml",
			"--inventory", inventory)
		command.Dir, command.Env = b.playbook, append(command.Env, "HOME="+home, "LC_ALL=C.UTF-8")
		start := time.Now()
		output, err := command.CombinedOutput()
		run := timing{total: time.Since(start)}
		if err != nil {
			return run, fmt.Errorf("ansible-playbook: %w\n%s", err, output)
		}
		if *verbose {
			fmt.Printf("%s\n", output)
		}
		return run, h.awaitReady(ctx, len(servers)+len(agents))
	}, err
}
