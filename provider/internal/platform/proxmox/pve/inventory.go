package pve

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/luthermonson/go-proxmox"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/config"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

// Inventory is what a Proxmox cluster holds at one moment, as far as the login can see.
type Inventory struct {
	// Online says for every host whether it is online.
	Online   map[string]bool
	VMs      map[int]VM
	storages map[[2]string]Storage
}

// Connection is a client, with the inventory that a run read at its start.
type Connection struct {
	Client    *Client
	Inventory *Inventory
}

// Connect logs in, and reads the inventory.
func Connect(ctx context.Context, login spec.Proxmox) (conn Connection, err error) {
	conn.Client = NewClient(login)
	conn.Inventory, err = conn.Client.Inventory(ctx)
	return conn, err
}

// Storage is a storage as one host has it.
type Storage struct {
	Type    string
	Content []string
	Shared  bool
}

// Inventory lists hosts, VMs and storages in one request.
func (c *Client) Inventory(ctx context.Context) (*Inventory, error) {
	var resources []proxmox.ClusterResource
	if err := c.get(ctx, "/cluster/resources", nil, &resources); err != nil {
		return nil, err
	}
	inventory := &Inventory{Online: map[string]bool{}, VMs: map[int]VM{}, storages: map[[2]string]Storage{}}
	for _, r := range resources {
		switch r.Type {
		case "node":
			// A host whose statistics are late has the status "unknown", but it still answers.
			inventory.Online[r.Node] = r.Status != "offline"
		case "storage":
			inventory.storages[[2]string{r.Node, r.Storage}] = Storage{
				Type: r.PluginType, Content: strings.Split(r.Content, ","), Shared: r.Shared == 1,
			}
		case "qemu", "lxc":
			inventory.VMs[int(r.VMID)] = VM{
				client: c, container: r.Type == "lxc",
				ID: int(r.VMID), Host: r.Node, Name: r.Name, Pool: r.Pool, Stopped: r.Status != "running",
				Template: r.Template == 1,
			}
		}
	}
	return inventory, nil
}

// Storage finds a storage on a host.
func (i *Inventory) Storage(host, name string) (Storage, bool) {
	storage, found := i.storages[[2]string{host, name}]
	return storage, found
}

// CheckHost fails unless a host can take a new VM.
func (i *Inventory) CheckHost(host string) error {
	online, known := i.Online[host]
	switch {
	case !known:
		return fmt.Errorf("there is no Proxmox host %s; %s", host,
			config.Suggest(host, slices.Sorted(maps.Keys(i.Online))))
	case !online:
		return fmt.Errorf("host %s is offline; bring it back, or choose another", host)
	}
	return nil
}

// CheckStorage fails unless a host has a storage that takes this type of content.
func (i *Inventory) CheckStorage(host, name, content string) error {
	storage, found := i.Storage(host, name)
	if !found {
		var names []string
		for key := range i.storages {
			if key[0] == host {
				names = append(names, key[1])
			}
		}
		slices.Sort(names)
		return fmt.Errorf("host %s has no storage %s that this login may audit; %s", host, name,
			config.Suggest(name, names))
	}
	if !slices.Contains(storage.Content, content) {
		return fmt.Errorf("storage %s does not take the content type %s; "+
			"choose another, or run `pvesm set %s --content %s,%s` on a host",
			name, content, name, strings.Join(storage.Content, ","), content)
	}
	return nil
}

// free says whether nothing has this VMID. Unlike the inventory, it sees VMs that the login may not audit.
func (c *Client) free(ctx context.Context, id int) (bool, error) {
	err := c.get(ctx, "/cluster/nextid", Params{"vmid": id}, nil)
	if refusal, ok := errors.AsType[*proxmox.APIError](err); ok && refusal.StatusCode == http.StatusBadRequest &&
		strings.Contains(refusal.Errors["vmid"], "already exists") {
		return false, nil
	}
	return err == nil, err
}
