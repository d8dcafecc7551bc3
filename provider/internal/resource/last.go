package resource

import "github.com/pulumi/pulumi/sdk/v3/go/pulumi"

// AfterAll makes a resource depend on every resource that these scopes have registered so far.
func AfterAll(scopes ...*Scope) pulumi.ResourceOption {
	var all []pulumi.Resource
	for _, scope := range scopes {
		all = append(all, scope.tracked...)
	}
	return After(all...)
}
