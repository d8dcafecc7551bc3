// Command k3s is the lab's stand-in for the K3s binary. It runs only inside lab guests.
package main

import (
	"os"

	"github.com/proxk3s/pulumi-proxk3s/lab/k3s"
)

func main() {
	os.Exit(k3s.Main(os.Args))
}
