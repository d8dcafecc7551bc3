package provider_test

import (
	"fmt"
	"strings"

	"github.com/proxk3s/pulumi-proxk3s/provider"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

func ExampleReadStack() {
	stack, err := provider.ReadStack(strings.NewReader(`
config:
  k3s:cluster:
    name: edge
    version: 1.36.4
    pools:
      pi: {role: server, machines: {pi: {address: pi.home.arpa, user: pi, password: {secure: "v1:abc"}}}}
`))
	version := stack.Cluster.Version
	fmt.Println(err, version, version.Minor(), version.Patch(),
		stack.Cluster.Pools["pi"].Machines["pi"].Password == spec.Unknown)
	// Output: <nil> v1.36.4+k3s1 36 4 true
}

func ExampleCheckStack() {
	fmt.Println(provider.CheckStack(spec.Stack{Networks: map[string]spec.Network{"lan": {CIDR: "192.168.1.7/24"}}}))
	// Output:
	// 1 problem:
	//   networks.lan.cidr: 192.168.1.7/24 is an address inside a network; write 192.168.1.0/24
}
