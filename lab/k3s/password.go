package k3s

import (
	"context"
	"errors"
	"net/http"
	"time"
)

const (
	secretsPath    = "/api/v1/namespaces/kube-system/secrets"
	passwordSuffix = ".node-password.k3s"
	passwordType   = "k3s.cattle.io/node-password"
)

var errWrongPassword = &statusError{http.StatusForbidden, "unable to verify password for node: hash does not match"}

// ensurePassword gives a node name to the first machine that asks, and refuses it to any other.
func (s *server) ensurePassword(ctx context.Context, id identity) error {
	hash := digest([]byte(id.Name + ":" + id.Password))
	var secret struct{ Data struct{ Hash []byte } }
	err := s.api.get(ctx, secretsPath+"/"+id.Name+passwordSuffix, &secret)
	if hasStatus(err, http.StatusNotFound) {
		return s.api.post(ctx, secretsPath, object{
			"metadata": object{"name": id.Name + passwordSuffix},
			"type":     passwordType, "immutable": true, "stringData": object{"hash": hash},
		}, nil)
	}
	if err == nil && string(secret.Data.Hash) != hash {
		return errWrongPassword
	}
	return err
}

func (s *server) startPasswordControllers(ctx context.Context) {
	// A server is already in the cluster when its own password can be checked, so a mismatch is only reported.
	go retry(ctx, "Failed to ensure node-password secret", func() error { //nolint:errcheck // fails only when k3s stops
		err := s.ensurePassword(ctx, s.identity)
		if errors.Is(err, errWrongPassword) {
			logf("warning", "Deferred node password secret validation failed: %v", err)
			return nil
		}
		return err
	})

	// Kubernetes' garbage collector deletes a Secret some time after the Node that owns it.
	owners := map[string]bool{}
	go s.asLeader(ctx, 300*time.Millisecond, "Adding node OwnerReference to node-password secret",
		s.eachNode(func(ctx context.Context, n node) error {
			m := n.Metadata
			if owners[m.UID] {
				return nil
			}
			err := s.api.patch(ctx, secretsPath+"/"+m.Name+passwordSuffix, object{"metadata": object{
				"ownerReferences": []object{{"apiVersion": "v1", "kind": "Node", "name": m.Name, "uid": m.UID}},
			}})
			owners[m.UID] = err == nil
			return err
		}))
	go s.asLeader(ctx, time.Minute, "Failed to delete orphaned node-password secret", s.deleteOrphanedPasswords)
}

// deleteOrphanedPasswords frees, after ten minutes, the names of machines that never became Nodes.
func (s *server) deleteOrphanedPasswords(ctx context.Context) error {
	var secrets struct{ Items []struct{ Metadata metadata } }
	err := s.api.get(ctx, secretsPath+"?fieldSelector=type="+passwordType, &secrets)
	for _, secret := range secrets.Items {
		if m := secret.Metadata; len(m.OwnerReferences) == 0 && time.Since(m.CreationTimestamp) > 10*time.Minute {
			err = errors.Join(err, s.api.delete(ctx, secretsPath+"/"+m.Name))
		}
	}
	return err
}
