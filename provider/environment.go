package provider

import (
	"os"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
)

type environmentKey struct{}

// WithEnvironment has the components take these variables before those of the process. An inline program
// of the Automation API needs it: Pulumi gives a workspace's variables to plugins, but not to the program.
func WithEnvironment(ctx *pulumi.Context, variables map[string]string) *pulumi.Context {
	return ctx.WithValue(environmentKey{}, variables)
}

func (r *run) getenv(name string) string {
	variables, _ := r.ctx.Value(environmentKey{}).(map[string]string)
	if value, set := variables[name]; set {
		return value
	}
	return os.Getenv(name)
}
