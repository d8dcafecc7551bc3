package proxmox

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/config"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/plan"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/platform/proxmox/pve"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/state"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

// preflight adds to problems whatever would keep the plan's VMs from being made or changed. If it is early,
// a template that is not there passes as one that is yet to be built.
func preflight(
	ctx context.Context, conn pve.Connection, stack spec.Stack, nodes []*plan.Node, early bool, problems *spec.Problems,
) {

	asked := map[string]bool{}
	for _, n := range nodes {
		order := requestFor(n, stack.Proxmox.ImageDatastore)
		if erases(n) {
			if err := preflightRebuild(ctx, conn, n, order); err != nil {
				problems.Add(n.Path(n.Own.Rebuild > 0, "rebuild", "rebuild"), "%s cannot be rebuilt: %v", n.Name, err)
			}
		}
		key := state.Digest([]any{n.Path(false, "", ""), order, n.NeedsDisk()})
		if !n.NeedsRollout() || asked[key] {
			continue
		}
		asked[key] = true
		if online, known := conn.Inventory.Online[n.Host]; !online {
			if !known { // The plan has refused a host that is only offline.
				problems.Add(hostPath(n, stack), "%v", conn.Inventory.CheckHost(n.Host))
			}
			continue
		}
		for _, name := range slices.Sorted(maps.Keys(n.Disks)) {
			if err := conn.Inventory.CheckStorage(n.Host, n.Disks[name].Datastore, "images"); err != nil &&
				n.Disks[name].Datastore != n.Datastore {
				problems.Add(n.Path(false, "", "disks."+name+".datastore"), "%v", err)
			}
		}
		if n.NeedsDisk() {
			checkRequest(ctx, conn, stack, n, order, early, problems)
		}
	}
	checkDevices(ctx, conn.Client, nodes, problems)
}

func checkRequest(
	ctx context.Context,
	conn pve.Connection,
	stack spec.Stack,
	n *plan.Node,
	order Request,
	early bool,
	problems *spec.Problems,
) {
	note := func(path string, err error) {
		if err != nil {
			problems.Add(path, "%v", err)
		}
	}
	path := n.Path(n.Own.Datastore != "", "datastore", "datastore")
	if n.Datastore == stack.Proxmox.Datastore {
		path = "proxmox.datastore"
	}
	note(path, conn.Inventory.CheckStorage(n.Host, n.Datastore, "images"))
	switch _, there := conn.Inventory.VMs[order.Template]; {
	case order.ISO != "":
		note(n.Path(false, "", "iso"), checkISO(ctx, conn, order))
	case order.Image != nil:
		note("proxmox.imageDatastore", conn.Inventory.CheckStorage(n.Host, order.ImageStore.Datastore, "import"))
	case there || !early:
		note(n.Path(false, "", "template"), checkSource(ctx, conn.Inventory, n.Template, order, stack.Proxmox.Hosts[0]))
	}
}

func checkISO(ctx context.Context, conn pve.Connection, order Request) error {
	datastore, _, _ := strings.Cut(order.ISO, ":")
	if err := conn.Inventory.CheckStorage(order.Host, datastore, "iso"); err != nil {
		return err
	}
	volumes, err := conn.Client.Volumes(ctx, pve.Store{Host: order.Host, Datastore: datastore}, "iso")
	var names []string
	for _, volume := range volumes {
		names = append(names, volume.ID)
	}
	if err == nil && !slices.Contains(names, order.ISO) {
		err = fmt.Errorf("%s has no %s; upload it, or %s", order.Host, order.ISO, config.Suggest(order.ISO, names))
	}
	return err
}

// checkDevices comes before a node goes down for a device that it could not start with.
func checkDevices(ctx context.Context, client *pve.Client, nodes []*plan.Node, problems *spec.Problems) {
	free := map[string]map[string]int{}
	if !slices.ContainsFunc(nodes, func(n *plan.Node) bool { return n.NeedsRollout() && len(n.Pool.PCI) > 0 }) {
		return
	}
	for _, n := range nodes {
		for _, mapping := range n.Pool.PCI {
			path := n.Path(false, "", "pci")
			if free[mapping] == nil {
				devices, err := client.PCIDevices(ctx, mapping)
				if err != nil {
					problems.Add(path, "%v; check the mapping under Datacenter, Resource Mappings", err)
					continue
				}
				free[mapping] = devices
			}
			free[mapping][n.Host]--
			if free[mapping][n.Host] < 0 {
				problems.Add(path,
					"mapping %s has no device left on %s for %s; "+
						"add one to it, or keep the pool to hosts that have one", mapping, n.Host, n.Name)
			}
		}
	}
}

func hostPath(n *plan.Node, stack spec.Stack) string {
	if n.Own.Host == "" && slices.Equal(n.Pool.Hosts, stack.Proxmox.Hosts) {
		return "proxmox.hosts"
	}
	return n.Path(n.Own.Host != "", "host", "hosts")
}

// checkSource goes by the stack where the template may be yet to be built.
func checkSource(
	ctx context.Context, inventory *pve.Inventory, template spec.Template, order Request, firstHost string,
) error {
	home := cmp.Or(template.Host, inventory.VMs[template.VMID].Host, firstHost)
	if online, known := inventory.Online[home]; !template.Built() || known && !online {
		_, err := findSource(ctx, inventory, order)
		return err
	}
	if _, copied := template.Copies[order.Host]; copied || !inventory.Online[home] {
		return nil
	}
	return checkCrossHostClone(inventory, template.VMID, home, template.Datastore, order)
}
