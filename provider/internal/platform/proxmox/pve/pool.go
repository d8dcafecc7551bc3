package pve

import (
	"context"
	"fmt"
	"net/http"
)

// DefaultPool returns the resource pool of the VMs that name none. That is OwnPool for a login that may create VMs only
// there, as SetupCommands makes it. For any other login it is empty.
func (c *Client) DefaultPool(ctx context.Context) (string, error) {
	c.mutex.Lock()
	known := c.defaultPool
	c.mutex.Unlock()
	if known != nil {
		return *known, nil
	}
	pool := ""
	anywhere, err := c.May(ctx, "/vms", "VM.Allocate")
	if err == nil && !anywhere {
		var inPool bool
		inPool, err = c.May(ctx, "/pool/"+OwnPool, "VM.Allocate")
		if inPool {
			pool = OwnPool
		}
	}
	if err != nil {
		return "", err
	}
	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.defaultPool = &pool
	return pool, nil
}

func (c *Client) addDefaultPool(ctx context.Context, params Params) error {
	pool, err := c.DefaultPool(ctx)
	if pool != "" && params["pool"] == nil {
		params["pool"] = pool
	}
	return err
}

// MoveToPool puts the VM in a resource pool. An empty name means the default pool, or else none.
func (v VM) MoveToPool(ctx context.Context, pool string) (err error) {
	if pool == "" {
		pool, err = v.client.DefaultPool(ctx)
	}
	switch {
	case err != nil || pool == v.Pool:
		return err
	case pool == "":
		return v.client.do(ctx, http.MethodPut, "/pools", Params{
			"poolid": v.Pool, "vms": fmt.Sprint(v.ID), "delete": 1,
		})
	}
	return v.client.do(ctx, http.MethodPut, "/pools", Params{"poolid": pool, "vms": fmt.Sprint(v.ID), "allow-move": 1})
}
