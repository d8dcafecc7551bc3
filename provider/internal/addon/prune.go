package addon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/poll"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/step"
)

// Sync makes the cluster's add-ons those of the set, as far as manages says that a name is the set's concern.
// Objects are deleted last, so that one can move from add-on to add-on.
func (s Set) Sync(ctx context.Context, k Kubectl, manages func(name string) bool) error {
	if err := s.Install(ctx, k); err != nil {
		return err
	}
	receipts, err := k.receipts(ctx)
	if err != nil {
		return err
	}
	var wanted []ref
	own := map[string][]ref{}
	for _, a := range s {
		own[a.Name] = a.refs()
		wanted = append(wanted, own[a.Name]...)
	}
	for _, r := range slices.SortedFunc(maps.Values(receipts), func(a, b receipt) int { return cmp.Or(b.Order-a.Order, cmp.Compare(a.Name, b.Name)) }) {
		refs, stays := own[r.Name]
		if !manages(r.Name) || stays && slices.Equal(r.Objects, refs) {
			continue
		}
		err := k.prune(ctx, r.Objects, wanted)
		if r.Objects = refs; err == nil && stays {
			err = k.apply(ctx, noteTimeout, r.object())
		} else if err == nil {
			err = k.prune(ctx, refsTo([]string{r.object()}), nil)
		}
		if err != nil {
			return fmt.Errorf("add-on %s: %w", r.Name, err)
		}
	}
	return nil
}

// prune deletes a manifest's objects before the chart that may serve them, and a chart before its values.
func (k Kubectl) prune(ctx context.Context, objects, wanted []ref) error {
	stage := func(r ref) int {
		return slices.Index([]bool{r.Kind == "HelmChart", strings.HasPrefix(r.Metadata.Name, valuesPrefix)}, true)
	}
	objects = slices.Clone(objects)
	slices.Reverse(objects)
	slices.SortStableFunc(objects, func(a, b ref) int { return stage(a) - stage(b) })
	for _, r := range objects {
		if slices.Contains(wanted, r) {
			continue
		}
		step.Status(ctx, "deleting %s %s", r.Kind, r.Metadata.Name)
		if err := poll.Until(ctx, noteTimeout, func(ctx context.Context) error { return k.delete(ctx, r, wanted) }); err != nil {
			return fmt.Errorf("deleting %s %s: %w", r.Kind, r.Metadata.Name, err)
		}
	}
	return nil
}

// delete fails for as long as the object is there.
func (k Kubectl) delete(ctx context.Context, r ref, wanted []ref) error {
	name := []string{"--namespace=" + r.Metadata.Namespace, r.resource() + "/" + r.Metadata.Name}
	var live ref
	err := k.get(ctx, &live, name...)
	switch {
	case err != nil && strings.Contains(err.Error(), "doesn't have a resource type"):
		return nil // It went with its definition.
	case err != nil || live.Kind == "" || slices.ContainsFunc(wanted, func(w ref) bool { return w.covers(live) }):
		return err
	}
	_, err = k(ctx, "", append([]string{"delete", "--ignore-not-found", "--timeout=20s"}, name...)...)
	switch {
	case err != nil && strings.Contains(err.Error(), "may not be deleted"):
		return nil // It is one of Kubernetes' own namespaces.
	case err != nil:
		return errors.Join(err, errors.New("see whether a finalizer holds it"))
	}
	return nil
}
