// Command pair brings up two clusters at once, each with variables of its own, and prints their outputs.
package main

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"os"
	"sync"

	"github.com/pulumi/pulumi/sdk/v3/go/auto"

	"github.com/proxk3s/pulumi-proxk3s/provider/automation"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

func main() {
	var outputs [2]automation.Outputs
	var running sync.WaitGroup
	for i, name := range []string{"left", "right"} {
		running.Go(func() {
			var err error
			outputs[i], err = up(context.Background(), name, i)
			if err != nil {
				log.Fatalf("%s: %v", name, err)
			}
		})
	}
	running.Wait()
	if err := json.NewEncoder(os.Stdout).Encode(outputs); err != nil {
		log.Fatal(err)
	}
}

func up(ctx context.Context, name string, i int) (automation.Outputs, error) {
	stack, err := automation.Upsert(ctx, name, spec.Stack{
		Proxmox:   spec.Proxmox{Hosts: []string{"pve1"}, Datastore: "local-lvm"},
		Networks:  map[string]spec.Network{"lan": {CIDR: "192.168.1.0/24", Gateway: "192.168.1.1"}},
		Templates: map[string]spec.Template{"ubuntu": {ExistingVMID: 9000}},
		Cluster: &spec.Cluster{
			Name: name, Version: "v1.36.4+k3s1", Mirror: "https://github.com/k3s-io/k3s/releases/download",
			Pools: map[string]spec.Pool{
				"server": {
					Role: spec.RoleServer, Count: 1, FirstAddress: fmt.Sprint("192.168.1.", 91+i), FirstVMID: 191 + i,
				},
			},
		},
	}, auto.EnvVars(map[string]string{
		"PROXMOX_VE_ENDPOINT":  fmt.Sprintf("https://192.168.1.%d:8006", 11+i),
		"PROXMOX_VE_API_TOKEN": os.Getenv("LAB_API_TOKEN"),
	}))
	if err != nil {
		return automation.Outputs{}, err
	}
	result, err := stack.Up(ctx)
	if err != nil {
		return automation.Outputs{}, err
	}
	outputs, err := automation.ReadOutputs(result.Outputs)
	if err == nil {
		_, err = stack.Destroy(ctx)
	}
	return outputs, err
}
