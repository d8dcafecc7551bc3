package addon

import (
	"cmp"
	"maps"
	"path"
	"strings"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/config"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

// builtIn is a chart that a key of the cluster turns on. config.BuiltIns says which key.
type builtIn struct {
	// chart has the version that a new install gets. A release may raise it, because a cluster keeps its pinned
	// versions.
	chart chart
	// settings returns the add-on's namespace, values and objects.
	settings func(*spec.Cluster, spec.Proxmox) spec.Addon
}

// builtIns has the built-in add-ons by name. Each adds itself, in its own file.
var builtIns = map[string]builtIn{}

// withBuiltIns gives the declared add-ons, and those that other keys turn on. It gives the values of those apart,
// since the user's files of values go between them and the user's own.
func withBuiltIns(
	stack spec.Stack, login spec.Proxmox, pins Pins,
) (all map[string]spec.Addon, defaults map[string]object) {
	cluster := stack.Cluster
	all, defaults = map[string]spec.Addon{}, map[string]object{}
	maps.Copy(all, cluster.Addons)
	for name, each := range builtIns {
		if config.BuiltIns(cluster)[name] {
			pinned := each.chart
			pinned.Version = pins[name]
			base := each.settings(cluster, login)
			all[name], defaults[name] = amend(base, pinned, all[name]), base.Values
		}
	}
	return all, defaults
}

// amend merges the user's entry into a built-in add-on. The user's settings win.
func amend(base spec.Addon, pinned chart, own spec.Addon) spec.Addon {
	if own.Chart == "" && own.Repo != "" {
		own.Chart = path.Base(pinned.Name) // In a Helm repository, a chart's name has no registry address.
	}
	own.Chart = cmp.Or(own.Chart, pinned.Name)
	if own.Chart == pinned.Name {
		own.Repo = cmp.Or(own.Repo, pinned.Repo)
	}
	if !strings.HasSuffix(own.Chart, ".tgz") && !config.LocalChart(own) {
		own.Version = cmp.Or(own.Version, pinned.Version)
	}
	own.Namespace, own.Bootstrap = cmp.Or(own.Namespace, base.Namespace), own.Bootstrap || base.Bootstrap
	if own.Manifest != spec.Unknown {
		own.Manifest = base.Manifest + "\n---\n" + own.Manifest
	}
	secrets := map[string]spec.Secret{}
	maps.Copy(secrets, base.Secrets)
	maps.Copy(secrets, own.Secrets)
	own.Secrets = secrets
	return own
}

var tolerateAll = []object{{"operator": "Exists"}}
