package k3s

import (
	"context"
	_ "embed"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/poll"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/resource"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/ssh"
)

// A node that was removed while its host was offline still has its token, and starts when the host comes back. So an
// admission policy makes Kubernetes refuse its Node. A server joins etcd before it registers a Node, so the other
// servers also block its address.

//go:embed scripts/block.sh
var blockScript ssh.Script

const blockPolicy = `
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: proxk3s-removed-nodes}
spec:
  matchConstraints:
    resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [nodes]}]
  validations:
    - expression: "!(object.metadata.name in ['%s']) || '` +
	removalAnnotation + `' in object.metadata.?annotations.orValue({})"
      message: this node was removed from its stack, and the next pulumi up erases it
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: proxk3s-removed-nodes}
spec: {policyName: proxk3s-removed-nodes, validationActions: [Deny]}
`

// Block keeps exactly these nodes from joining again, and unblocks all others. removed has the nodes by name, with the
// address of each server.
func (s Servers) Block(ctx context.Context, removed map[string]string) error {
	names := slices.Sorted(maps.Keys(removed))
	values := ssh.Values{
		"names": strings.Join(names, " "), "addresses": strings.Join(slices.Sorted(maps.Values(removed)), " "),
	}
	if len(names) == 0 && !s.anyBlocked(ctx) {
		return nil
	}
	// The policy is deleted first and applied last, because only the unit files on the servers tell a later run that it
	// may exist.
	if len(names) == 0 {
		if err := s.applyPolicy(ctx, "delete", "--ignore-not-found", names); err != nil {
			return err
		}
	}
	for _, server := range s.Without(names...) {
		session := server.open()
		_, err := session.Try(ctx, blockScript, values)
		session.Close()
		if ssh.Failed(err) {
			return fmt.Errorf("%s: keeping removed nodes out: %w", server.Name, err)
		}
		if err != nil && len(names) > 0 {
			resource.Warn(ctx, "%s could not be told to keep %s out: %v", server.Name, values["names"], err)
		}
	}
	if len(names) == 0 {
		return nil
	}
	return s.applyPolicy(ctx, "apply", "--server-side", names)
}

func (s Servers) anyBlocked(ctx context.Context) bool {
	api := s.api()
	defer api.close()
	// An error is ignored, because the next run asks again.
	answer, _ := api.try(ctx, `[[ ! -e /etc/systemd/system/proxk3s-barred.service ]] || echo barred`, nil)
	return answer == "barred"
}

func (s Servers) applyPolicy(ctx context.Context, verb, flag string, names []string) error {
	api := s.api()
	defer api.close()
	return poll.Until(ctx, commandTimeout, func(ctx context.Context) error {
		_, err := api.kubectlWith(ctx, fmt.Sprintf(blockPolicy, strings.Join(names, "', '")), verb, flag,
			"--request-timeout=20s", "--filename=-")
		if err != nil && strings.Contains(err.Error(), "no matches for kind") {
			resource.Warn(ctx, "Kubernetes before 1.30 cannot be told to keep a removed agent out")
			return nil
		}
		return err
	})
}
