// Command automation makes a throw-away cluster for a CI job, runs a command against it, and removes it,
// also when the job is cancelled.
//
//	PROXMOX_VE_API_TOKEN=... go run . ci-1234 kubectl get nodes
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
	"time"

	"github.com/pulumi/pulumi/sdk/v3/go/auto"
	"github.com/pulumi/pulumi/sdk/v3/go/auto/optdestroy"
	"github.com/pulumi/pulumi/sdk/v3/go/auto/optup"

	"github.com/proxk3s/pulumi-proxk3s/provider/automation"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

// describe returns one job's cluster. Jobs that run at the same time need their own addresses and VMIDs.
func describe(name string) spec.Stack {
	return spec.Stack{
		Proxmox: spec.Proxmox{
			Endpoints: []string{"https://192.168.1.11:8006"}, Hosts: []string{"pve1"}, Datastore: "local-lvm",
		},
		Networks: map[string]spec.Network{"lan": {CIDR: "192.168.1.0/24", Gateway: "192.168.1.1"}},
		// The template of examples/environments.
		Templates: map[string]spec.Template{"ubuntu": {ExistingVMID: 9000}},
		Cluster: &spec.Cluster{
			Name:    name,
			Version: "v1.36.4+k3s1",
			Mirror:  "https://github.com/k3s-io/k3s/releases/download",
			Pools: map[string]spec.Pool{
				"server": {Role: spec.RoleServer, Count: 1, FirstAddress: "192.168.1.81", FirstVMID: 181},
			},
		},
	}
}

func main() {
	if len(os.Args) < 3 {
		log.Fatal("usage: automation NAME COMMAND...")
	}
	if err := job(os.Args[1], os.Args[2:]); err != nil {
		log.Fatal(err)
	}
}

func job(name string, command []string) (err error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()

	stack, err := automation.Upsert(ctx, name, describe(name))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, remove(ctx, stack)) }()

	result, err := stack.Up(ctx, optup.ProgressStreams(os.Stderr))
	if err != nil {
		return err
	}
	outputs, err := automation.ReadOutputs(result.Outputs)
	if err != nil {
		return err
	}
	log.Printf("the cluster is at %s", outputs.APIEndpoint)
	return run(ctx, outputs.Kubeconfig, command)
}

func run(ctx context.Context, kubeconfig spec.Secret, command []string) error {
	file, err := os.CreateTemp("", "kubeconfig")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	_, err = file.WriteString(string(kubeconfig))
	if err := errors.Join(err, file.Close()); err != nil {
		return err
	}
	cmd := exec.CommandContext(ctx, command[0], command[1:]...)
	cmd.Env, cmd.Stdout, cmd.Stderr = append(os.Environ(), "KUBECONFIG="+file.Name()), os.Stdout, os.Stderr
	return cmd.Run()
}

// remove destroys the cluster and removes the stack, even if the job's context is cancelled.
func remove(job context.Context, stack auto.Stack) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(job), 15*time.Minute)
	defer cancel()
	if job.Err() != nil {
		// An update that takes over ten seconds to stop is killed, and leaves the stack locked. The error is ignored,
		// because there may be no lock.
		_ = stack.Cancel(ctx)
	}
	if _, err := stack.Destroy(ctx, optdestroy.ProgressStreams(os.Stderr)); err != nil {
		return fmt.Errorf("the cluster is still there; run this job again to remove it: %w", err)
	}
	return stack.Workspace().RemoveStack(ctx, stack.Name())
}
