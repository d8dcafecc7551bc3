package main

import (
	"context"
	"fmt"
	"os"

	"github.com/proxk3s/pulumi-proxk3s/lab"
)

// demoSteps are shown as they are run, so that they can be repeated under `lab run -- bash`.
var demoSteps = []string{
	`pulumi up --yes --skip-preview`,
	`pulumi stack output kubeconfig --show-secrets >"$KUBECONFIG"`,
	`kubectl get nodes --output wide`,
	`kubectl wait --for=create serviceaccount/default`,
	`kubectl run hello --image=busybox:lab --image-pull-policy=Never --restart=Never -- ` +
		`sh -c 'echo "Hello from $(hostname) at $(hostname -i)"'`,
	`kubectl wait --for=jsonpath={.status.phase}=Succeeded pod/hello --timeout=2m`,
	`kubectl logs hello`,
	`pulumi destroy --yes --skip-preview`,
}

func demo(ctx context.Context, l *lab.Lab) error {
	before := l.PVE.Snapshot()
	for _, step := range demoSteps {
		fmt.Printf("\n$ %s\n", step)
		if err := run(ctx, l, []string{"sh", "-c", "exec " + step}); err != nil {
			fmt.Fprintln(os.Stderr, "\nlab: the demo stops here")
			return err
		}
	}
	if after := l.PVE.Snapshot(); after != before {
		return fmt.Errorf("destroy left this on Proxmox:\n%s", after)
	}
	fmt.Println("\nThe cluster is gone, and Proxmox is as it was. To look around yourself: bin/lab run -- bash")
	return nil
}
