package k3s

import (
	"context"
	"fmt"
	"os"
	"strings"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/kube"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/plan"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/poll"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/resource"
)

const definitionsPath = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"

// replicated is the part of a Longhorn or Rook object that tells whether replicas are missing.
type replicated struct {
	Metadata struct{ Namespace, Name string }
	Status   struct {
		// Robustness is set on a Longhorn volume.
		Robustness string
		// Ceph is set on a Rook cluster. The keys of Details are the names of Ceph's health checks.
		Ceph struct{ Details map[string]any }
	}
}

// replicaKinds has the API path of those objects, by the name of their CustomResourceDefinition.
var replicaKinds = map[string]string{
	"volumes.longhorn.io":       "/apis/longhorn.io/v1beta2/volumes",
	"cephclusters.ceph.rook.io": "/apis/ceph.rook.io/v1/cephclusters",
}

func (r replicated) degraded() bool {
	return r.Status.Robustness == "degraded" || r.Status.Ceph.Details["PG_DEGRADED"] != nil ||
		r.Status.Ceph.Details["OSD_DOWN"] != nil
}

// awaitReplicas waits until no volume lacks replicas, because the node that is about to be erased may have the last
// one.
func (l Leave) awaitReplicas(ctx context.Context, servers Servers) error {
	name, api := l.Host.Name, servers.api()
	defer api.close()
	if plan.ListsNode(os.Getenv(plan.EraseVariable), name) {
		return nil
	}
	err := poll.Until(ctx, l.Timeout, func(ctx context.Context) error {
		degraded, err := api.degradedVolumes(ctx)
		if err == nil && len(degraded) > 0 {
			resource.Progress(ctx, "waiting for replicas before %s is erased", name)
			err = fmt.Errorf("%s is degraded", strings.Join(degraded, ", "))
		}
		return err
	})
	if err != nil {
		return fmt.Errorf("%s stays in service, as it may hold the last replica of a volume: %w; "+
			"run again once the replicas are back, or raise readyTimeout to wait longer. "+
			"If that data may go, run once with %s=%[1]s", name, err, plan.EraseVariable)
	}
	return nil
}

func (a *api) degradedVolumes(ctx context.Context) (degraded []string, err error) {
	for definition, path := range replicaKinds {
		var all []replicated
		installed, err := kube.Get[struct{}](ctx, a, definitionsPath, definition)
		if installed != nil {
			all, err = kube.List[replicated](ctx, a, path)
		}
		if err != nil {
			return nil, err
		}
		for _, each := range all {
			if each.degraded() {
				degraded = append(degraded, each.Metadata.Namespace+"/"+each.Metadata.Name)
			}
		}
	}
	return degraded, nil
}
