// Command pulumi-resource-proxk3s is the Pulumi plugin of proxk3s. The engine starts it.
package main

import (
	"context"
	_ "embed"
	"fmt"
	"os"

	"github.com/proxk3s/pulumi-proxk3s/provider"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/plugin"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/plugin/construct"
)

//go:embed schema.json
var schema string

func main() {
	server := construct.Wrap(plugin.Provider(), schema)
	if err := server.Run(context.Background(), "proxk3s", provider.Version); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}
