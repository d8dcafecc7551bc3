package k3s

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/kube"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/plan"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/poll"
)

// ClusterHealth reads the Nodes, the local volumes and the bare pods through one of the servers that work. It changes
// nothing.
func ClusterHealth(ctx context.Context, working Servers) (plan.ClusterHealth, error) {
	health := plan.ClusterHealth{Quorum: len(working) > 0}
	if !health.Quorum {
		return health, nil
	}
	api := working.api()
	defer api.close()
	err := poll.Until(ctx, commandTimeout, func(ctx context.Context) error {
		health.Ready, health.Servers, health.Volumes = map[string]bool{}, nil, map[string][]plan.Volume{}
		nodes, err := kube.List[*kube.Node](ctx, api, kube.NodesPath)
		if err != nil {
			return err
		}
		for _, node := range nodes {
			health.Ready[node.Metadata.Name] = node.Ready()
			if isServer(node) && !leftEtcd(node) {
				health.Servers = append(health.Servers, node.Metadata.Name)
			}
		}
		volumes, err := kube.List[volume](ctx, api, kube.VolumesPath)
		for _, volume := range volumes {
			for _, node := range volume.localTo() {
				health.Volumes[node] = append(health.Volumes[node], plan.Volume{
					Name: volume.name(), Path: cmp.Or(volume.Spec.Local.Path, volume.Spec.HostPath.Path),
				})
			}
		}
		if err == nil {
			health.BarePods, err = api.barePods(ctx)
		}
		return err
	})
	return health, err
}

// barePods returns the pods that have no controller, by node. kubectl filters them on the server, because the pods of a
// large cluster are too many to fetch.
func (a *api) barePods(ctx context.Context) (map[string][]string, error) {
	const template = `{{range .items}}{{if not .metadata.ownerReferences}}` +
		`{{.spec.nodeName}} {{.metadata.namespace}}/{{.metadata.name}}{{"\n"}}{{end}}{{end}}`
	output, err := a.kubectl(ctx, "get", "pods", "--all-namespaces", "--output=go-template="+template,
		"--field-selector=spec.nodeName!=,status.phase!=Succeeded,status.phase!=Failed")
	pods := map[string][]string{}
	for line := range strings.Lines(output) {
		node, pod, _ := strings.Cut(strings.TrimSpace(line), " ")
		pods[node] = append(pods[node], pod)
	}
	return pods, err
}

// volume is the part of a PersistentVolume that is read here.
type volume struct {
	Metadata struct{ Name string }
	Spec     struct {
		ClaimRef        *struct{ Namespace, Name string }
		Local, HostPath struct{ Path string }
		NodeAffinity    struct {
			Required struct {
				NodeSelectorTerms []struct {
					MatchExpressions, MatchFields []struct {
						Operator string
						Values   []string
					}
				}
			}
		}
	}
}

// localTo returns the values that the volume's node affinity allows as the only choice. For local-path, local volumes
// and node-local CSI drivers, such a value is a node's name, whatever key they use.
func (v volume) localTo() (values []string) {
	terms := v.Spec.NodeAffinity.Required.NodeSelectorTerms
	if len(terms) != 1 {
		return nil
	}
	for _, match := range slices.Concat(terms[0].MatchExpressions, terms[0].MatchFields) {
		if match.Operator == "In" && len(match.Values) == 1 && !slices.Contains(values, match.Values[0]) {
			values = append(values, match.Values[0])
		}
	}
	return values
}

func (v volume) name() string {
	if claim := v.Spec.ClaimRef; claim != nil {
		return claim.Namespace + "/" + claim.Name + " (" + v.Metadata.Name + ")"
	}
	return v.Metadata.Name
}
