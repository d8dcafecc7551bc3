// Command proxk3s does the work on a stack that Pulumi does not, such as checks, backups and restores.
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
