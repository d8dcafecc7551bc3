package addon

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/config"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/poll"
)

// inventory is the cluster's own note of an add-on.
type inventory struct {
	Name string `json:"name"`
	// Applied is the digest of what was last applied whole.
	Applied string `json:"applied"`
	// Order is its place among the add-ons, which are removed last first.
	Order int `json:"order"`
	// Objects has all that may exist, since each is noted before it is made.
	Objects []ref `json:"objects"`
	// Borrowed are those of them that were there before, and so are never deleted.
	Borrowed []ref `json:"borrowed,omitempty"`
}

const (
	inventoryLabel  = "proxk3s/addon"
	inventoryPrefix = "proxk3s-addon-"
	noteTimeout     = time.Duration(config.DefaultTimeout)
)

func (k Kubectl) inventories(ctx context.Context) (map[string]inventory, error) {
	var notes struct {
		Items []struct{ Data struct{ Receipt string } }
	}
	err := poll.Until(ctx, noteTimeout, func(ctx context.Context) error {
		return k.get(ctx, &notes, "configmaps", "--namespace=kube-system", "--selector="+inventoryLabel)
	})
	all := map[string]inventory{}
	for _, note := range notes.Items {
		var r inventory
		err = errors.Join(err, json.Unmarshal([]byte(note.Data.Receipt), &r))
		all[r.Name] = r
	}
	if err != nil {
		err = fmt.Errorf("reading which add-ons the cluster has: %w", err)
	}
	return all, err
}

func (r inventory) object() string {
	return toJSON(object{
		"apiVersion": "v1", "kind": "ConfigMap", "data": object{"receipt": toJSON(r)},
		"metadata": object{
			"name": inventoryPrefix + r.Name, "namespace": "kube-system", "labels": object{inventoryLabel: r.Name},
		},
	})
}

// note adds the objects that are about to be applied.
func (r *inventory) note(ctx context.Context, k Kubectl, objects []ref, all map[string]inventory) error {
	r.Applied = ""
	for _, each := range objects {
		if slices.Contains(r.Objects, each) {
			continue
		}
		var live liveObject
		if err := poll.Until(ctx, noteTimeout, func(ctx context.Context) error {
			err := k.find(ctx, each, &live)
			if err != nil && strings.Contains(err.Error(), "invalid") {
				return poll.Final(err)
			}
			return err
		}); err != nil {
			return fmt.Errorf("looking for %s %s: %w", each.Kind, each.Metadata.Name, err)
		}
		ours := func(other inventory) bool {
			return slices.ContainsFunc(other.Objects, func(o ref) bool {
				return o.covers(live.ref()) && !slices.Contains(other.Borrowed, o)
			})
		}
		if live.Kind != "" && !slices.ContainsFunc(slices.Collect(maps.Values(all)), ours) {
			r.Borrowed = append(r.Borrowed, each)
		}
		r.Objects = append(r.Objects, each)
	}
	return nil
}
