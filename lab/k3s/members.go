package k3s

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

const (
	controlPlaneRole = "node-role.kubernetes.io/control-plane"
	etcdRole         = "node-role.kubernetes.io/etcd"

	nameAnnotation    = "etcd.k3s.cattle.io/node-name"
	addressAnnotation = "etcd.k3s.cattle.io/node-address"
	removeAnnotation  = "etcd.k3s.cattle.io/remove"
	removedAnnotation = "etcd.k3s.cattle.io/removed-node-name"

	memberFinalizer = "wrangler.cattle.io/managed-etcd-controller"
)

var (
	errLastMember      = errors.New("etcdserver: re-configuration failed due to not enough started members")
	errLeadershipMoved = errors.New("leadership has moved, and the new leader carries on")
)

// startControllers keeps Nodes and etcd's members in sync. K3s elects a server for this work with a lease. Here
// etcd's leader does it.
func (s *server) startControllers(ctx context.Context) {
	go follow(ctx, s.api, nodesPath, func(nodes []node) error {
		s.nodes.Store(&nodes)
		return s.eachNode(s.describeSelf)(ctx)
	})
	go s.asLeader(ctx, 300*time.Millisecond, "Managed etcd member controller", s.eachNode(s.syncMember))
	go s.asLeader(ctx, time.Second, "Unable to set etcd status condition", s.eachNode(s.syncCondition))
	s.startPasswordControllers(ctx)
	if !s.config.on("disable-cloud-controller") {
		go s.asLeader(ctx, 300*time.Millisecond, "Cloud node controller", s.eachNode(s.initializeNode))
	}
	if !s.config.on("disable-helm-controller") {
		go s.runHelmController(ctx)
	}
}

func (s *server) eachNode(sync func(context.Context, node) error) func(context.Context) error {
	return func(ctx context.Context) (err error) {
		if nodes := s.nodes.Load(); nodes != nil {
			for _, n := range *nodes {
				err = errors.Join(err, sync(ctx, n))
			}
		}
		return err
	}
}

// describeSelf puts the roles and the member's identity on this server's Node, whenever they are missing.
func (s *server) describeSelf(ctx context.Context, n node) error {
	m := n.Metadata
	if m.Name != s.Name || m.Labels[controlPlaneRole] == "true" && m.Labels[etcdRole] == "true" &&
		m.Annotations[nameAnnotation] == s.memberName && m.Annotations[addressAnnotation] == s.IPs[0] {
		return nil
	}
	return s.api.patch(ctx, n.path(), object{"metadata": object{
		"labels":      object{controlPlaneRole: "true", etcdRole: "true"},
		"annotations": object{nameAnnotation: s.memberName, addressAnnotation: s.IPs[0]},
	}})
}

// syncMember removes the member of a Node that is being deleted or is annotated for removal.
func (s *server) syncMember(ctx context.Context, n node) error {
	m := n.Metadata
	_, isMember := m.Labels[etcdRole]
	guarded := slices.Contains(m.Finalizers, memberFinalizer)
	switch {
	case m.DeletionTimestamp == nil && !guarded:
		return s.api.patch(ctx, n.path(), object{"metadata": object{"finalizers": []string{memberFinalizer}}})
	case m.DeletionTimestamp != nil && guarded:
		if isMember && m.Annotations[removedAnnotation] == "" {
			if err := s.removeMember(ctx, n); err != nil {
				return err
			}
		}
		return n.update(ctx, s.api, object{"$deleteFromPrimitiveList/finalizers": []string{memberFinalizer}})
	case isMember:
		changes, err := answerRemoval(m.Annotations, func() error { return s.removeMember(ctx, n) })
		if changes == nil {
			return err
		}
		return n.update(ctx, s.api, object{"annotations": changes})
	}
	return nil
}

// answerRemoval acts on the remove annotation. It returns the annotations to change, with nil for those to delete.
func answerRemoval(annotations map[string]string, remove func() error) (object, error) {
	request, requested := annotations[removeAnnotation]
	if !requested {
		return nil, nil
	}
	name, _, err := memberOf(annotations)
	if err != nil {
		return nil, err
	}
	if removed, ok := annotations[removedAnnotation]; ok {
		if removed == name {
			return nil, nil
		}
		// The node has rejoined since it was last removed. The new request is dropped with the old answer.
		return object{removeAnnotation: nil, removedAnnotation: nil}, nil
	}
	if !strings.EqualFold(request, "true") {
		return nil, nil
	}
	if err := remove(); errorContains(err, errLastMember.Error()) {
		logf("error", "etcd member removal rejected, clearing remove annotation: %v", err)
		return object{removeAnnotation: nil}, nil
	} else if err != nil {
		return nil, err
	}
	return object{removedAnnotation: name, removeAnnotation: nil, nameAnnotation: nil, addressAnnotation: nil}, nil
}

func memberOf(annotations map[string]string) (name, address string, err error) {
	name, address = annotations[nameAnnotation], annotations[addressAnnotation]
	if name == "" || address == "" {
		err = errors.New("node name or address annotation not found")
	}
	return name, address, err
}

// removeMember succeeds also when no member has both the Node's member name and its address.
func (s *server) removeMember(ctx context.Context, n node) error {
	name, address, err := memberOf(n.Metadata.Annotations)
	if err != nil {
		return fmt.Errorf("%s: %w", n.Metadata.Name, err)
	}
	members, err := localEtcd.members(ctx)
	i := slices.IndexFunc(members, func(m member) bool {
		return m.Name == name && slices.Contains(m.PeerURLs, peerURL(address))
	})
	if i < 0 {
		return err
	}
	if name == s.memberName {
		return transferLeadership(ctx, slices.Delete(members, i, i+1))
	}
	logf("info", "Removing name=%s id=%s address=%s from etcd", name, members[i].ID, address)
	if err := localEtcd.call(ctx, "cluster/member/remove", object{"ID": members[i].ID}, nil); err != nil {
		return err
	}
	s.releaseLeases(ctx, n.Metadata.Name)
	return nil
}

// transferLeadership makes another voter the leader, because a leader cannot finish its own removal.
func transferLeadership(ctx context.Context, others []member) error {
	err := errLastMember
	for _, m := range others {
		if m.IsLearner || len(m.ClientURLs) == 0 {
			continue
		}
		_, err = etcd(m.ClientURLs[0]).status(ctx)
		if err != nil {
			continue
		}
		err = localEtcd.call(ctx, "maintenance/transfer-leadership", object{"targetID": m.ID}, nil)
		if err == nil {
			return errLeadershipMoved
		}
	}
	return err
}

// syncCondition reports a server's membership in etcd as its Node's condition EtcdIsVoter.
func (s *server) syncCondition(ctx context.Context, n node) error {
	if n.Metadata.Labels[etcdRole] != "true" {
		return nil
	}
	members, err := localEtcd.members(ctx)
	if err != nil {
		return err
	}
	status, reason, message := "False", "NotAMember", "Node is not a member of the etcd cluster"
	for _, m := range members {
		if m.Name != n.Metadata.Annotations[nameAnnotation] || len(m.ClientURLs) == 0 {
			continue
		}
		if _, err := etcd(m.ClientURLs[0]).status(ctx); err != nil {
			reason, message = "Unhealthy", "failed to check etcd member status: "+err.Error()
		} else if m.IsLearner {
			reason, message = "MemberIsLearner", "Node has not been promoted to voting member of the etcd cluster"
		} else {
			status, reason, message = "True", "MemberNotLearner", "Node is a voting member of the etcd cluster"
		}
	}
	for _, c := range n.Status.Conditions {
		if c.Type == "EtcdIsVoter" && c.Reason == reason {
			return nil
		}
	}
	now := time.Now().UTC().Format(time.RFC3339)
	return s.api.patch(ctx, n.path()+"/status", object{"status": object{"conditions": []object{{
		"type": "EtcdIsVoter", "status": status, "reason": reason, "message": message,
		"lastHeartbeatTime": now, "lastTransitionTime": now,
	}}}})
}
