// Package machine lays a plain VM out as Pulumi resources: its intent, the VM of its platform, and its setup.
package machine

import (
	"cmp"
	"maps"
	"slices"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumix"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/guest"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/plan"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/shell"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/step"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

// Steps are the kinds of step that the plugin serves for this package.
var Steps = []step.Served{intent}

// intent does for a machine what a turn does for a node, but has nothing to drain.
var intent = step.Kind[plan.Turn, step.None, step.None]{Name: "Intent", Sealed: []string{"setup"}}

// Register registers a machine that key logs in to, and the public keys in also.
func Register(scope *step.Scope, n *plan.Node, maker guest.Maker, key spec.Secret, also ...string) pulumix.Output[guest.Booted] {
	intended := intent.Register(scope, n.Name, n.Turn, pulumix.Val(step.None{}), scope.Prerequisites)
	login := guest.Login(n.Node, key)
	booted := maker(scope, n, login, intended.Resource)
	if n.ISO != "" {
		return booted
	}
	host := pulumix.Apply(booted, func(b guest.Booted) shell.Host { return b.Complete(login) })
	ready := guest.Setup(scope, n, host, guest.Outfit{Keys: append([]string{shell.PublicKey(key)}, also...)})
	return pulumix.Apply2(booted, ready.Got, func(b guest.Booted, _ step.None) guest.Booted { return b })
}

// Recall gives what earlier runs intended, by name.
func Recall(past *step.Past) map[string]plan.Applied {
	all := map[string]plan.Applied{}
	for name, last := range intent.All(past) {
		all[name] = plan.Applied{Turn: &last.Want}
	}
	return all
}

// FirstName is the name that the one machine of a component was made under, or "".
func FirstName(past *step.Past) string { return cmp.Or(slices.Sorted(maps.Keys(Recall(past)))...) }

// Key is the key that earlier runs gave out for the machines, or "". They let it in even if its seed is lost.
func Key(past *step.Past) spec.Secret { return spec.Secret(past.Exported("sshPrivateKey")) }
