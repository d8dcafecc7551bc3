package k3s

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/plan"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/poll"
)

// Survey asks the given hosts how they are, and one of the servers among them how the cluster is. It changes nothing.
func Survey(ctx context.Context, hosts []Host, epoch int) (plan.Survey, error) {
	survey := plan.Survey{Running: map[string]bool{}, Ready: map[string]bool{}, Volumes: map[string][]plan.Volume{}}
	var mutex sync.Mutex
	var group errgroup.Group
	group.SetLimit(32)
	for _, host := range hosts {
		group.Go(func() error {
			if state, answered := probe(ctx, host); answered {
				mutex.Lock()
				defer mutex.Unlock()
				if survey.Running[host.Name] = state.working; state.epoch > epoch {
					return fmt.Errorf("%s was reset to a snapshot, and the other nodes have yet to follow; run `%s=%[1]s pulumi up`", host.Name, RestoredVariable)
				}
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil { // Silence is an answer, not an error.
		return survey, err
	}

	working := slices.DeleteFunc(slices.Clone(hosts), func(h Host) bool { return !h.Server || !survey.Running[h.Name] })
	if survey.Quorum = len(working) > 0; !survey.Quorum {
		return survey, nil
	}
	api := Servers(working).api()
	defer api.close()
	return survey, poll.Until(ctx, commandTimeout, func(ctx context.Context) error {
		nodes, err := list[kubeNode](ctx, api, nodesPath)
		if err != nil {
			return err
		}
		for _, node := range nodes {
			survey.Ready[node.Metadata.Name] = node.ready()
		}
		volumes, err := list[volume](ctx, api, volumesPath)
		for _, volume := range volumes {
			for _, node := range volume.localTo() {
				survey.Volumes[node] = append(survey.Volumes[node], plan.Volume{Name: volume.name(), Path: cmp.Or(volume.Spec.Local.Path, volume.Spec.HostPath.Path)})
			}
		}
		return err
	})
}

// probe asks twice before it takes a node for dead, since a dead one is not drained.
func probe(ctx context.Context, host Host) (state localState, answered bool) {
	session := host.open()
	defer session.Close()
	for range 2 {
		now, err := session.state(ctx)
		if err == nil {
			state, answered = now, true
		}
		if state.working {
			break
		}
	}
	return state, answered
}

// volume is as much of a PersistentVolume as is needed here.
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

// localTo gives the one value that the volume is pinned to, if there is just one. For local-path,
// local volumes and node-local CSI drivers alike, whatever their key, that is a node's name.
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
