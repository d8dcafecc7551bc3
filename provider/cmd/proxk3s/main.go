// Command proxk3s does for a stack what Pulumi does not.
package main

import (
	"context"
	"os"
	"os/signal"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/cli"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	code := cli.Run(ctx, os.Args[1:], os.Stdin, os.Stdout, os.Stderr)
	stop()
	os.Exit(code)
}
