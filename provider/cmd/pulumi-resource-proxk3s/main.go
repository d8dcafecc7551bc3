// Command pulumi-resource-proxk3s is the Pulumi plugin of proxk3s. The engine starts it.
package main

import (
	_ "embed"
	"fmt"
	"os"

	p "github.com/pulumi/pulumi-go-provider"
	host "github.com/pulumi/pulumi/sdk/v3/go/pulumi/provider"
	rpc "github.com/pulumi/pulumi/sdk/v3/proto/go"

	"github.com/proxk3s/pulumi-proxk3s/provider"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/plugin"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/plugin/construct"
)

//go:embed schema.json
var schema string

func main() {
	newServer := p.RawServer("proxk3s", provider.Version, construct.Wrap(plugin.Provider(), schema))
	err := host.Main("proxk3s", func(engine *host.HostClient) (rpc.ResourceProviderServer, error) {
		server, err := newServer(engine)
		return construct.KeepAliases(server), err
	})
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}
