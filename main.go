// This is the Pulumi program. It reads the stack file, and deploys its templates, cluster and machines.
package main

import (
	"cmp"
	"encoding/json"
	"os"
	"path/filepath"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/proxk3s/pulumi-proxk3s/provider"
)

func main() {
	pulumi.Run(func(ctx *pulumi.Context) error {
		// The SDK only looks config keys up by name, so a misspelled key would go unnoticed. Read all of them instead.
		var config map[string]string
		if err := json.Unmarshal([]byte(os.Getenv(pulumi.EnvConfig)), &config); err != nil {
			return err
		}
		stack, err := provider.StackFromConfig(config)
		// With --config-file the stack may have no file here, and then only its config is checked.
		text, _ := os.ReadFile(filepath.Join(ctx.RootDirectory(), "stacks", "Pulumi."+ctx.Stack()+".yaml"))
		if err := cmp.Or(provider.CheckStackFile(text), err); err != nil {
			return err
		}
		return provider.Deploy(ctx, stack)
	})
}
