// Package template builds a Proxmox template from a cloud image, and copies it to other hosts.
package template

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumix"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/plan"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/pve"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/step"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/vm"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

// Steps are the kinds of step that the plugin serves for this package.
var Steps = []step.Served{imageClaim, claim, build, duplicate}

// claim is recorded before a template VM exists, and is what deletes it.
var claim = step.Kind[pve.Title, step.None, step.None]{
	Name: "TemplateClaim",
	Delete: func(ctx context.Context, last step.Record[pve.Title, step.None]) error {
		return vm.Release(ctx, last.Want)
	},
}

// Plan is what a run will do to one template.
type Plan struct {
	using buildUsing
	// editions start with the original.
	editions []edition
	// Deeds say so in plain words.
	Deeds []string
}

// NewPlan looks at what Proxmox has of a template that the stack builds, and adds what stands in the way to problems.
func NewPlan(ctx context.Context, site pve.Site, past *step.Past, stack spec.Stack, name string, problems *spec.Problems) (*Plan, error) {
	t, path := stack.Templates[name], "templates."+name
	// Without a host of its own it stays where it was built, however proxmox.hosts is reordered.
	last := build.Last(past, strconv.Itoa(t.VMID))
	if t.Host == "" && last != nil {
		t.Host = last.Want.Host
	}
	t.Host = cmp.Or(t.Host, site.Inventory.VMs[t.VMID].Host, stack.Proxmox.Hosts[0])
	if _, twice := t.Copies[t.Host]; twice {
		problems.Add(path+".copies."+t.Host, "%s holds the template itself; remove this copy", t.Host)
	}

	p := &Plan{using: buildUsing{
		Name: name, Template: t, Network: stack.Networks[t.Network],
		Shelf: shelf{Store: pve.Store{Host: t.Host, Datastore: stack.Proxmox.ImageDatastore}},
	}}
	planner := planner{Plan: p, site: site, past: past, problems: problems, path: path}
	if err := planner.add(ctx, path+".vmId", t.VMID, t.Host, recipe(t), last); err != nil {
		return nil, err
	}
	for _, host := range slices.Sorted(maps.Keys(t.Copies)) {
		id := t.Copies[host]
		if err := planner.add(ctx, path+".copies."+host, id, host, recipe(t), duplicate.Last(past, strconv.Itoa(id))); err != nil {
			return nil, err
		}
	}
	return p, nil
}

// recipe leaves out where things are fetched from and how the builder is reached, which do not change the result.
func recipe(t spec.Template) string {
	t.VMID, t.Host, t.Copies, t.Mirror, t.BuildAddress, t.Network, t.Proxy = 0, "", nil, "", "", "", nil
	if t.K3s != nil {
		t.K3s = &spec.BakedK3s{Version: t.K3s.Version, Images: t.K3s.Images}
	}
	return plan.Digest(t)
}

type planner struct {
	*Plan
	site     pve.Site
	past     *step.Past
	problems *spec.Problems
	path     string
}

func (p planner) add(ctx context.Context, path string, id int, host, recipe string, last *step.Record[edition, step.None]) error {
	want := edition{Title: pve.Title{Owner: step.LastOwner(p.past), VMID: id}, Host: host, Recipe: recipe}
	held, err := p.site.Client.Look(ctx, p.site.Inventory, want.Title)
	if err != nil {
		return err
	}
	if last != nil {
		want.Attempt = last.Want.Attempt
		whole := held.Config.IsTemplate() && strings.Contains(held.Config["description"], last.Want.Recipe)
		if held.Standing != pve.Offline && !whole {
			want.Attempt++
		}
	}
	p.editions = append(p.editions, want)
	// A record that is lost or old is no reason to build again.
	if last != nil && last.Want == want || want.is(held) {
		return nil
	}

	switch {
	case held.Hidden:
		p.problems.Add(path, "%s, is in the way; let the login see it, or choose a free VMID if it is not this stack's", held.Occupant())
	case held.Standing == pve.Foreign || held.Standing == pve.Busy && !claims(p.past, id):
		p.problems.Add(path, "%s is not this stack's, and will not be touched; use it through existingVmId, or choose a free VMID", held.Occupant())
	case held.Standing == pve.Offline:
		p.problems.Add(path, "%s cannot be made anew while that host is offline; bring it back, or choose another VMID and host", held.Occupant())
	case held.Standing == pve.Ours:
		clones, err := p.site.Client.LinkedClones(ctx, held)
		if err != nil {
			return err
		}
		if len(clones) > 0 {
			p.problems.Add(p.path, "template %d cannot be rebuilt while VMs %v are linked clones of it; put this one back as it was, "+
				"and add the new recipe as another template, for the nodes that are made from now on", id, clones)
		}
	}
	p.checkRoom(path, host)
	p.Deeds = append(p.Deeds, fmt.Sprintf("template %s: build VM %d on %s; no node is touched", p.using.Name, id, host))
	return nil
}

func (p planner) checkRoom(path, host string) {
	inventory, t := p.site.Inventory, p.using.Template
	if host == t.Host {
		path = p.path + ".host"
	}
	if err := inventory.CheckHost(host); err != nil {
		p.problems.Add(path, "%v", err)
		return
	}
	if err := inventory.CheckStorage(host, t.Datastore, "images"); err != nil {
		p.problems.Add(p.path+".datastore", "%v", err)
	}
	if err := inventory.CheckStorage(host, p.using.Shelf.Store.Datastore, "import"); err != nil && host == t.Host {
		p.problems.Add("proxmox.imageDatastore", "%v", err)
	}
}

// Register registers the template and its copies, and returns the resources that make them.
func (p *Plan) Register(scope *step.Scope) (made []pulumi.Resource) {
	none := pulumix.Val(step.None{})
	using := p.using
	using.Shelf.Owner = scope.Owner()
	store := using.Shelf.Store
	shelved := imageClaim.Register(scope, store.Host+"-"+store.Datastore, using.Shelf, none, scope.Prerequisites).Resource

	// Each is named after its VMID, so that a new VMID is built before the old one is deleted.
	for i, want := range p.editions {
		want.Title.Owner = using.Shelf.Owner
		name := strconv.Itoa(want.Title.VMID)
		claimed := claim.Register(scope, name, want.Title, none, scope.Prerequisites).Resource
		if i == 0 {
			made = append(made, build.Register(scope, name, want, pulumix.Val(using), step.After(claimed, shelved)).Resource)
			continue
		}
		from := copyUsing{Name: using.Name, Original: pve.Title{Owner: want.Title.Owner, VMID: using.Template.VMID}}
		made = append(made, duplicate.Register(scope, name, want, pulumix.Val(from), step.After(claimed, made[0])).Resource)
	}
	return made
}

// claims says whether earlier runs built a template under this VMID.
func claims(past *step.Past, id int) bool { return claim.Last(past, strconv.Itoa(id)) != nil }
