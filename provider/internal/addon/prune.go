package addon

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/poll"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/resource"
)

// Sync makes the cluster's add-ons those of the set, as far as manages says that a name is the set's concern.
// Objects are deleted last, so that one can move from add-on to add-on.
func (s Set) Sync(ctx context.Context, k Kubectl, manages func(name string) bool) error {
	if err := s.Install(ctx, k); err != nil {
		return err
	}
	inventories, err := k.inventories(ctx)
	if err != nil {
		return err
	}
	p, own := pruning{k: k, set: s}, map[string][]ref{}
	for _, a := range s {
		own[a.Name] = a.refs()
		p.wanted = append(p.wanted, own[a.Name]...)
	}
	for _, r := range slices.SortedFunc(maps.Values(inventories), func(a, b inventory) int {
		return cmp.Or(b.Order-a.Order, cmp.Compare(a.Name, b.Name))
	}) {
		refs, stays := own[r.Name]
		if !manages(r.Name) || stays && slices.Equal(r.Objects, refs) {
			continue
		}
		err := p.prune(ctx, r)
		r.Objects, r.Borrowed = refs, slices.DeleteFunc(r.Borrowed, func(each ref) bool {
			return !slices.Contains(refs, each)
		})
		if err == nil && stays {
			err = k.apply(ctx, noteTimeout, r.object())
		} else if err == nil {
			err = p.prune(ctx, inventory{Objects: refsTo([]string{r.object()})})
		}
		if err != nil {
			return fmt.Errorf("add-on %s: %w", r.Name, err)
		}
	}
	return nil
}

type pruning struct {
	k      Kubectl
	set    Set
	wanted []ref
}

// prune deletes a manifest's objects before the chart that may serve them, a chart before its values, and namespaces
// last.
func (p pruning) prune(ctx context.Context, from inventory) error {
	stage := func(r ref) int {
		return slices.Index([]bool{
			r.Kind == "HelmChart", strings.HasPrefix(r.Metadata.Name, valuesPrefix), r.resource() == "Namespace",
		}, true)
	}
	objects := slices.Clone(from.Objects)
	slices.Reverse(objects)
	slices.SortStableFunc(objects, func(a, b ref) int { return stage(a) - stage(b) })
	for _, r := range objects {
		if slices.Contains(p.wanted, r) {
			continue
		}
		resource.Progress(ctx, "deleting %s %s", r.Kind, r.Metadata.Name)
		if err := poll.Until(ctx, noteTimeout, func(ctx context.Context) error {
			return p.delete(ctx, r, slices.Contains(from.Borrowed, r))
		}); err != nil {
			return fmt.Errorf("deleting %s %s: %w", r.Kind, r.Metadata.Name, err)
		}
	}
	return nil
}

// delete fails for as long as an object that is to go is there.
func (p pruning) delete(ctx context.Context, r ref, borrowed bool) error {
	var live liveObject
	if err := p.k.find(ctx, r, &live); err != nil || live.Kind == "" ||
		slices.ContainsFunc(p.wanted, func(w ref) bool { return w.covers(live.ref()) }) {
		return err
	}
	reason, err := p.reasonToSpare(ctx, live)
	if borrowed {
		reason = "it was there before"
	}
	if err != nil {
		return err
	}
	if reason != "" {
		resource.Warn(ctx, "%s %s was not deleted, as %s", r.Kind, r.Metadata.Name, reason)
		// Applying nothing gives up the fields that were ours, unless the object needs them.
		if err := p.k.apply(ctx, noteTimeout, toJSON(live.ref())); err != nil && !refused.MatchString(err.Error()) {
			return err
		}
		return nil
	}
	if r.resource() == "HelmChart.helm.cattle.io" {
		return p.k.uninstall(ctx, live)
	}
	return p.k.delete(ctx, r)
}

func (k Kubectl) delete(ctx context.Context, r ref) error {
	if _, err := k(ctx, "",
		append([]string{"delete", "--ignore-not-found", "--timeout=20s"}, r.arguments()...)...); err != nil {
		return errors.Join(err, errors.New("see whether a finalizer holds it"))
	}
	return nil
}

// reasonToSpare is for the objects that would take others with them.
func (p pruning) reasonToSpare(ctx context.Context, live liveObject) (string, error) {
	switch name := live.Metadata.Name; {
	case live.Metadata.Annotations["meta.helm.sh/release-name"] != "":
		return "a chart has it now", nil
	case live.Kind == "CustomResourceDefinition":
		var defined struct {
			Group string
			Names struct{ Kind string }
		}
		err := json.Unmarshal(live.Spec, &defined)
		if err != nil || !slices.ContainsFunc(p.wanted, func(w ref) bool {
			return w.resource() == defined.Names.Kind+"."+defined.Group
		}) {
			return "", err
		}
		return "an add-on has objects of its kind", nil
	case live.ref().resource() != "Namespace":
		return "", nil
	case slices.ContainsFunc(p.set, func(a Addon) bool { return a.Namespace == name }) ||
		slices.ContainsFunc(p.wanted, func(w ref) bool { return w.Metadata.Namespace == name }):
		return "an add-on is in it", nil
	}
	claims, err := p.k.run(ctx, "get", "persistentvolumeclaims", "--output=name", "--namespace="+live.Metadata.Name)
	if claims == "" {
		return "", err
	}
	return "it holds volumes", nil
}

// find leaves live empty if there is no such object, or no such kind.
func (k Kubectl) find(ctx context.Context, r ref, live *liveObject) error {
	err := k.get(ctx, live, r.arguments()...)
	if err != nil && strings.Contains(err.Error(), "doesn't have a resource type") {
		return nil
	}
	return err
}

func (r ref) arguments() []string {
	return []string{"--namespace=" + r.Metadata.Namespace, r.resource() + "/" + r.Metadata.Name}
}
