package config

import "github.com/proxk3s/pulumi-proxk3s/provider/spec"

// BuiltIns says which of the built-in add-ons are on.
func BuiltIns(c *spec.Cluster) map[string]bool {
	return map[string]bool{
		spec.AddonMetalLB: len(c.LoadBalancer.Addresses) > 0, spec.AddonProxmoxCCM: c.Cloud.Controller,
		spec.AddonProxmoxCSI: c.Cloud.CSI,
	}
}
