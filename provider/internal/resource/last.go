package resource

import "github.com/pulumi/pulumi/sdk/v3/go/pulumi"

// AfterAll orders a resource behind all the steps that these scopes have so far.
func AfterAll(scopes ...*Scope) pulumi.ResourceOption {
	var all []pulumi.Resource
	for _, scope := range scopes {
		all = append(all, scope.kept...)
	}
	return After(all...)
}
