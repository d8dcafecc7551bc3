package existing

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/guest"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/plan"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/poll"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/resolve"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/shell"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

//go:embed scripts/inspect.sh
var inspectScript shell.Script

// maxSkew is far more than a clock that is kept right is off, and far less than what breaks certificates.
const maxSkew = 30 * time.Second

// ErrSilent says that a machine does not answer at all.
var ErrSilent = errors.New("it does not answer")

// Inspect asks a machine whether it can be a node. It changes nothing. One that was made a moment ago
// is given some patience. What it lacks is returned as a spec.Problems. pinned are the host keys that earlier runs knew it by.
func Inspect(ctx context.Context, n resolve.Node, owner string, patience time.Duration, pinned ...string) (plan.Found, error) {
	session := guest.Login(n, "").Session()
	defer session.Close()
	answered := false
	var refusal spec.Problems
	greet := func(ctx context.Context) (err error) {
		key, err := session.ScanKey(ctx)
		if answered = err == nil; !answered {
			return fmt.Errorf("%w: %w; check its address, and that it is up", ErrSilent, err)
		}
		if n.Existing.HostKey == "" {
			session.HostKey = key
		}
		if n.Existing.HostKey == "" && hasPassword(session.Host) && !slices.Contains(pinned, key) {
			refusal.Add(n.ExistingPath(), "has no hostKey, and a password goes only to a host whose key is pinned. It shows the key below; "+
				"if `cat /etc/ssh/ssh_host_*_key.pub` on the machine lists that, add this line beside its address:\nhostKey: %s", key)
			return nil
		}
		_, err = session.Booted(ctx)
		return err
	}
	err := greet(ctx)
	if err != nil && patience > 0 {
		err = poll.Until(ctx, patience, greet)
	}
	if len(refusal) > 0 {
		return plan.Found{}, refusal
	}
	if err != nil && answered {
		err = fmt.Errorf("%w; %s", err, loginRemedy(err))
	}
	if err != nil {
		return plan.Found{}, err
	}

	before := time.Now()
	output, err := session.Run(ctx, time.Minute, inspectScript, shell.Values{"address": n.Existing.Address, "nodeIp": n.Existing.NodeIP, "nodeIp6": n.Existing.NodeIP6})
	if err != nil {
		return plan.Found{}, err
	}
	r := parseReport(output)
	found := plan.Found{Hostname: r["hostname"], MachineID: r["machine-id"], Arch: r["arch"], Address: r["address"], Interface: r["interface"]}
	found.HostKey, err = shell.ParseHostKey(session.HostKey)
	return found, errors.Join(err, r.problems(n, owner, before, time.Now()).Err())
}

func loginRemedy(err error) string {
	switch text := err.Error(); {
	case strings.Contains(text, "host key mismatch") || strings.Contains(text, "no common algorithm"):
		return "check hostKey, and that the address leads to the right machine"
	case strings.Contains(text, "cloud-init"):
		return "wait for that"
	case shell.Failed(err):
		return "the user needs bash and sudo, and sudoPassword if sudo asks for one"
	}
	return "check user, and privateKey or password"
}

// report is what the script printed, by the first word of each line.
type report map[string]string

func parseReport(output string) report {
	r := report{}
	for line := range strings.Lines(output) {
		key, value, _ := strings.Cut(strings.TrimSpace(line), " ")
		r[key] = value
	}
	return r
}

func (r report) problems(n resolve.Node, owner string, from, to time.Time) (problems spec.Problems) {
	refuse := func(when bool, format string, args ...any) {
		if when {
			problems.Add(n.ExistingPath(), format, args...)
		}
	}
	refuse(r["systemd"] == "", "does not run systemd, which starts K3s; use a distribution that does")
	refuse(r["lacks"] != "", "lacks the programs %s; install them", r["lacks"])
	refuse(r["arch"] == "", "has a processor that K3s is not built for; use amd64 or ARM")
	refuse(r["memory-cgroup"] == "", "has the memory cgroup turned off; add cgroup_enable=memory to the kernel's command line, and reboot")
	refuse(r["cgroup-v1"] != "" && n.Version.Minor() >= 35 && !strings.Contains(fmt.Sprint(n.Config["kubelet-arg"]), "fail-cgroupv1=false"),
		"has cgroup v1, which Kubernetes 1.35 and later refuse; boot it with systemd.unified_cgroup_hierarchy=1")
	refuse(r["selinux"] != "", "enforces SELinux without K3s's policy; install k3s-selinux, and set selinux: true in the pool's config")
	refuse(r["route"] == "", "has no default route, which K3s needs even without the internet; add one")
	refuse(r["interface"] == "" && r["route"] != "", "has no interface with the address %s; mend nodeIp", r["address"])
	refuse(r["lacks-ip6"] != "", "has no interface with the address %s; mend nodeIp6", n.Existing.NodeIP6)

	seconds, _ := strconv.ParseInt(r["time"], 10, 64)
	clock := time.Unix(seconds, 0)
	skew := max(from.Sub(clock), clock.Sub(to))
	refuse(skew > maxSkew, "its clock is %s off this machine's; run `timedatectl set-ntp true` on the one that is wrong", skew.Round(time.Second))

	switch marker, name, marked := strings.Cut(r["mark"], "/"); {
	case !marked:
		refuse(r["k3s"] != "", "has a K3s that this stack did not install, and was not touched; "+
			"list another machine, and to add that one to its cluster, set cluster.join")
	case marker != owner:
		refuse(true, "is the node %s of another stack, or of one whose state is lost, and was not touched; list another machine. "+
			"Only if that stack has removed the node already, %s", name, howToUninstall(r["record"] != ""))
	case name != n.Name:
		refuse(true, "is this stack's node %s, which cannot be renamed, and was not touched; list it under that name. "+
			"Only if the stack has removed that node already, %s", name, howToUninstall(r["record"] != ""))
	}
	return problems
}
