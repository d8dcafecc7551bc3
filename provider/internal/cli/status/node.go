package status

import (
	"fmt"
	"time"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/k3s"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/kube"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/plan"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

// Node is the status of one node.
type Node struct {
	Name    string    `json:"name"`
	Role    spec.Role `json:"role"`
	Host    string    `json:"host"`
	Address string    `json:"address"`
	VMID    int       `json:"vmId"`
	// VM is running, stopped, absent, gone, foreign, offline or unknown. It is "none" for an existing machine.
	VM string `json:"vm"`
	// Ready is Ready, NotReady, stopped, absent or unknown.
	Ready    string       `json:"ready"`
	Cordoned bool         `json:"cordoned,omitempty"`
	Version  spec.Version `json:"version,omitempty"`
	// Etcd is voter, learner, unhealthy, absent or unknown. Only a server has it.
	Etcd               string    `json:"etcd,omitempty"`
	CertificatesExpire time.Time `json:"certificatesExpire,omitzero"`
	// Outdated says that the node keeps the scripts and defaults of an earlier proxk3s until its next roll. That is not
	// a problem.
	Outdated bool `json:"outdated,omitempty"`
	// OldSystem is the system that the node keeps until it is rebuilt, if its template has another. That is not a problem.
	OldSystem string `json:"oldSystem,omitempty"`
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

// observation is all that was found out about one node. A field is nil if its source could not be asked.
type observation struct {
	record plan.NodeRecord
	vm     *plan.Machine
	// drift is what was changed on its VM by hand.
	drift      string
	inspection *k3s.Inspection
	// apiAnswered says that Kubernetes answered, whether or not it listed the node.
	apiAnswered bool
	kubeNode    *kube.Node
	// pending is what the next run would do to it.
	pending  string
	failures []string
}

// evaluate fills in a node's status, drift and problems from the observation.
func (o *observation) evaluate(n Node, now time.Time) Node {
	n.VM, n.Ready, n.Drift, n.Problems = absent, absent, []string{}, append([]string{}, o.failures...)
	if o.pending != "" {
		n.drift("`pulumi up` has work to do: %s", o.pending)
	}
	if o.record.Booted() || o.vm != nil && o.vm.Presence == plan.Owned {
		o.evaluateVM(&n)
	}
	if o.record.Booted() && !o.record.Drain.Stopped {
		o.evaluateK3s(&n, now)
		o.evaluateNode(&n)
	} else if o.record.Booted() {
		n.Ready = "stopped"
	}
	return n
}

func (o *observation) evaluateVM(n *Node) {
	switch {
	case !o.record.IsVM():
		n.VM = "none"
	case o.vm == nil:
		n.VM = unknown
	case o.vm.Presence == plan.Absent:
		n.VM = "gone"
		n.problem("its VM is gone; run `pulumi up` to make it again")
	case o.vm.Presence == plan.Foreign && o.vm.OtherOwner != "":
		n.VM = "foreign"
		n.problem("%s has the mark of another stack or state, which may have adopted it", o.vm.Description)
	case o.vm.Presence == plan.Foreign && !o.record.Traits().HasVMIDs:
		n.VM = "foreign"
		n.problem("%s is not this stack's; rename it, and run `pulumi up` to make the node again", o.vm.Description)
	case o.vm.Presence == plan.Foreign:
		n.VM = "foreign"
		n.problem("%s lacks this stack's mark; if it is this node, put %s back in its notes",
			o.vm.Description, o.vm.Mark)
	case o.vm.Presence == plan.Hidden || o.vm.Presence == plan.Unknown:
		n.VM = unknown
		n.problem("its VM cannot be looked at; give the login VM.Audit on it")
	case o.vm.Presence == plan.HostOffline:
		n.VM = "offline"
		n.problem("its host %s is offline; bring that back", n.Host)
	case o.vm.Stopped && o.record.Drain.Stopped:
		n.VM = "stopped"
	case o.vm.Stopped:
		n.VM = "stopped"
		start := o.record.Traits().StartCommand(n.Name, o.record.Placement.VMID)
		n.problem("its VM is stopped; run `%s` on %s, or raise its restart", start, n.Host)
	default:
		n.VM = "running"
	}
	if o.drift != "" {
		n.drift("%s; declare that in the stack, or raise its restart to undo it", o.drift)
	}
}

func (o *observation) evaluateK3s(n *Node, now time.Time) {
	if o.inspection == nil {
		return
	}
	n.Version, n.CertificatesExpire = o.inspection.Version, o.inspection.Expiry
	if !o.inspection.Working {
		n.problem("K3s is not up; see `proxk3s ssh %s sudo journalctl -e -u 'k3s*'`, or raise its restart", n.Name)
	}
	if description, soon := expiry(n.CertificatesExpire, now); soon {
		n.problem("a certificate %s; raise its restart to renew it", description)
	}
	if o.record.Installed != "" && n.Version != o.record.Installed {
		n.drift("it has K3s %s, but the stack installed %s; declare the one that it is to have",
			n.Version, o.record.Installed)
	}
}

// expiry describes when a certificate expires, and says whether that is within 30 days.
func expiry(end, now time.Time) (description string, soon bool) {
	verb := "expires on "
	if end.Before(now) {
		verb = "expired on "
	}
	return verb + end.Format(time.DateOnly), !end.IsZero() && end.Before(now.AddDate(0, 0, 30))
}

func (o *observation) evaluateNode(n *Node) {
	switch {
	case !o.apiAnswered:
		n.Ready = unknown
	case o.kubeNode == nil:
		n.problem("Kubernetes has no such Node; raise its restart to register it again")
	case o.kubeNode.Ready():
		n.Ready = "Ready"
	default:
		n.Ready = "NotReady"
		n.problem("it is not Ready; see `kubectl describe node %s`", n.Name)
	}
	if o.record.IsServer() {
		o.evaluateEtcd(n)
	}
	if o.kubeNode == nil || o.record.Ready == nil {
		return
	}
	n.Cordoned = o.kubeNode.Spec.Unschedulable
	for _, key := range o.kubeNode.ChangedLabels(o.record.Ready.Labels) {
		n.drift("its label %s was changed or removed; `pulumi up --refresh` puts it back", key)
	}
	for _, taint := range o.kubeNode.MissingTaints(o.record.Ready.Taints) {
		n.drift("its taint %s was changed or removed; `pulumi up --refresh` puts it back", taint)
	}
}

// etcdStates maps the reasons that K3s gives for a Node's condition EtcdIsVoter to values of Node.Etcd.
var etcdStates = map[string]string{
	"MemberNotLearner": "voter", "MemberIsLearner": "learner", "Unhealthy": "unhealthy", "NotAMember": absent,
}

func (o *observation) evaluateEtcd(n *Node) {
	n.Etcd = unknown
	if o.kubeNode == nil {
		return
	}
	condition := o.kubeNode.Condition("EtcdIsVoter")
	if etcdState, known := etcdStates[condition.Reason]; known {
		n.Etcd = etcdState
	}
	if condition.Status == "False" {
		n.problem("it has no vote in etcd: %s; bring it back, for example by raising its restart", condition.Message)
	}
}
