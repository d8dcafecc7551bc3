package vm

import (
	"maps"
	"slices"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/step"
)

// Keep holds on to the claim of a removed node whose machine is out of reach, for a later run to delete.
func Keep(scope *step.Scope, past *step.Past, name string, after pulumi.Resource) {
	claim.Keep(scope, past, name, after)
}

// Names lists the nodes that have a claim in state.
func Names(past *step.Past) []string { return slices.Sorted(maps.Keys(claim.All(past))) }
