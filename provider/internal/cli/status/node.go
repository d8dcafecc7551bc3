package status

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/config"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/k3s"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/kube"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/plan"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

// Node is how one node is.
type Node struct {
	Name    string    `json:"name"`
	Role    spec.Role `json:"role"`
	Host    string    `json:"host"`
	Address string    `json:"address"`
	VMID    int       `json:"vmId"`
	// VM is running, stopped, absent, gone, foreign, offline or unknown. It is "none" for an existing machine.
	VM string `json:"vm"`
	// Ready is Ready, NotReady, absent or unknown.
	Ready    string       `json:"ready"`
	Cordoned bool         `json:"cordoned,omitempty"`
	Version  spec.Version `json:"version,omitempty"`
	// Etcd is a server's: voter, learner, unhealthy, absent or unknown.
	Etcd               string    `json:"etcd,omitempty"`
	CertificatesExpire time.Time `json:"certificatesExpire,omitzero"`
	// Outdated says that it has the scripts and defaults of an earlier proxk3s until its next roll, which is no
	// problem.
	Outdated bool `json:"outdated,omitempty"`
	// Drift is where the node differs from the stack, and Problems is what else is wrong.
	Drift    []string `json:"drift"`
	Problems []string `json:"problems"`
}

const (
	absent  = "absent"
	unknown = "unknown"
)

func (n *Node) problem(format string, args ...any) {
	n.Problems = append(n.Problems, fmt.Sprintf(format, args...))
}

func (n *Node) drift(format string, args ...any) {
	n.Drift = append(n.Drift, fmt.Sprintf(format, args...))
}

// observation is all that was learnt of one node. What could not be asked is nil.
type observation struct {
	record plan.NodeRecord
	vm     *plan.Machine
	// drift is what was changed on its VM by hand.
	drift      string
	inspection *k3s.Inspection
	// asked says that Kubernetes answered, whether or not it listed the node.
	asked  bool
	listed *kube.Node
	// pending is what the next run would do to it.
	pending  string
	failures []string
}

func (s *observation) judge(n Node, now time.Time) Node {
	n.VM, n.Ready, n.Drift, n.Problems = absent, absent, []string{}, append([]string{}, s.failures...)
	if s.pending != "" {
		n.drift("`pulumi up` has work to do: %s", s.pending)
	}
	if s.record.Booted() {
		s.judgeVM(&n)
		s.judgeK3s(&n, now)
		s.judgeNode(&n)
	}
	return n
}

func (s *observation) judgeVM(n *Node) {
	switch {
	case !s.record.IsVM():
		n.VM = "none"
	case s.vm == nil:
		n.VM = unknown
	case s.vm.Presence == plan.Absent:
		n.VM = "gone"
		n.problem("its VM is gone; run `pulumi up` to make it again")
	case s.vm.Presence == plan.Foreign && !s.record.Traits().HasVMIDs:
		n.VM = "foreign"
		n.problem("%s is not this stack's; rename it, and run `pulumi up` to make the node again", s.vm.Description)
	case s.vm.Presence == plan.Foreign:
		n.VM = "foreign"
		n.problem("%s lacks this stack's mark; if it is this node, put %s back in its notes",
			s.vm.Description, s.vm.Mark)
	case s.vm.Presence == plan.Hidden || s.vm.Presence == plan.Unknown:
		n.VM = unknown
		n.problem("its VM cannot be looked at; give the login VM.Audit on it")
	case s.vm.Presence == plan.HostOffline:
		n.VM = "offline"
		n.problem("its host %s is offline; bring that back", n.Host)
	case s.vm.Stopped:
		n.VM = "stopped"
		start := s.record.Traits().StartCommand(n.Name, s.record.Placement.VMID)
		n.problem("its VM is stopped; run `%s` on %s, or raise its restart", start, n.Host)
	default:
		n.VM = "running"
	}
	if s.drift != "" {
		n.drift("%s; declare that in the stack, or raise its restart to undo it", s.drift)
	}
}

func (s *observation) judgeK3s(n *Node, now time.Time) {
	if s.inspection == nil {
		return
	}
	n.Version, n.CertificatesExpire = s.inspection.Version, s.inspection.Expiry
	if !s.inspection.Working {
		n.problem("K3s is not up; see `proxk3s ssh %s sudo journalctl -e -u 'k3s*'`, or raise its restart", n.Name)
	}
	if words, soon := expiry(n.CertificatesExpire, now); soon {
		n.problem("a certificate %s; raise its restart to renew it", words)
	}
	if s.record.Installed != "" && n.Version != s.record.Installed {
		n.drift("it has K3s %s, but the stack installed %s; declare the one that it is to have",
			n.Version, s.record.Installed)
	}
}

// expiry puts a certificate's end in words, and says whether it is time to act.
func expiry(end, now time.Time) (words string, soon bool) {
	verb := "expires on "
	if end.Before(now) {
		verb = "expired on "
	}
	return verb + end.Format(time.DateOnly), !end.IsZero() && end.Before(now.AddDate(0, 0, 30))
}

func (s *observation) judgeNode(n *Node) {
	switch {
	case !s.asked:
		n.Ready = unknown
	case s.listed == nil:
		n.problem("Kubernetes has no such Node; raise its restart to register it again")
	case s.listed.Ready():
		n.Ready = "Ready"
	default:
		n.Ready = "NotReady"
		n.problem("it is not Ready; see `kubectl describe node %s`", n.Name)
	}
	if s.record.IsServer() {
		s.judgeEtcd(n)
	}
	if s.listed == nil || s.record.Ready == nil {
		return
	}
	n.Cordoned = s.listed.Spec.Unschedulable
	for _, key := range slices.Sorted(maps.Keys(s.record.Ready.Labels)) {
		if value, has := s.listed.Metadata.Labels[key]; !has || value != s.record.Ready.Labels[key] {
			n.drift("its label %s was changed or removed; "+
				"put it back with `kubectl label --overwrite node %s %[1]s=%[3]s`", key, n.Name,
				s.record.Ready.Labels[key])
		}
	}
	for _, taint := range s.record.Ready.Taints {
		if !s.listed.HasTaint(config.ParseTaint(taint)) {
			n.drift("its taint %s was changed or removed; put it back with `kubectl taint --overwrite node %s %[1]s`",
				taint, n.Name)
		}
	}
}

// etcdStates has the reasons that K3s gives for a Node's condition EtcdIsVoter.
var etcdStates = map[string]string{
	"MemberNotLearner": "voter", "MemberIsLearner": "learner", "Unhealthy": "unhealthy", "NotAMember": absent,
}

func (s *observation) judgeEtcd(n *Node) {
	n.Etcd = unknown
	if s.listed == nil {
		return
	}
	condition := s.listed.Condition("EtcdIsVoter")
	if presence, known := etcdStates[condition.Reason]; known {
		n.Etcd = presence
	}
	if condition.Status == "False" {
		n.problem("it has no vote in etcd: %s; bring it back, as by raising its restart", condition.Message)
	}
}
