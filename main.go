// The Pulumi program: the stack file in, templates and a cluster out.
package main

import (
	"encoding/json"
	"os"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/proxk3s/pulumi-proxk3s/provider"
)

func main() {
	pulumi.Run(func(ctx *pulumi.Context) error {
		// The SDK gives keys only by name, which would let a misspelt one pass.
		var config map[string]string
		if err := json.Unmarshal([]byte(os.Getenv(pulumi.EnvConfig)), &config); err != nil {
			return err
		}
		stack, err := provider.StackFromConfig(config)
		if err != nil {
			return err
		}
		return provider.Deploy(ctx, stack)
	})
}
