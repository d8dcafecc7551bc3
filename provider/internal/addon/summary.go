package addon

import (
	"maps"
	"slices"
	"strings"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/state"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

// Summary is what state keeps of an add-on, to say what an edit changes.
type Summary struct {
	Digest string `json:"digest"`
	// ChartNamespace is the namespace of its chart, if it has one.
	ChartNamespace string `json:"release,omitempty"`
}

// Summaries returns the Summary of each add-on, by name.
func (s Set) Summaries() map[string]Summary {
	all := map[string]Summary{}
	for _, a := range s {
		all[a.Name] = Summary{Digest: a.digest(), ChartNamespace: a.chartNamespace()}
	}
	return all
}

// Digest returns a digest of all the add-ons, or "" if there are none.
func (s Set) Digest() string {
	if len(s) == 0 {
		return ""
	}
	return state.Digest(s.Summaries())
}

func (a Addon) digest() string {
	a.Awaited, a.Timeout, a.Pin = false, 0, ""
	return state.Digest(a)
}

func (a Addon) chartNamespace() string {
	if a.Chart == nil {
		return ""
	}
	return a.Namespace
}

// Parts has a digest of each key of each add-on, so that a plan can name the one that was edited.
type Parts map[string]map[string]string

// NextParts returns the Parts to store. An add-on that is as it was keeps those that it has, even if it has none, so
// that an upgrade of proxk3s changes nothing.
func (s Set) NextParts(was map[string]Summary, wasParts Parts) Parts {
	all := Parts{}
	for _, a := range s {
		if was[a.Name].Digest != a.digest() {
			all[a.Name] = a.parts()
		} else if wasParts[a.Name] != nil {
			all[a.Name] = wasParts[a.Name]
		}
	}
	return all
}

func (a Addon) parts() map[string]string {
	parts := map[string]string{
		"manifest": state.Digest(a.Objects), "namespace": state.Digest(a.Namespace), "generate": state.Digest(a.Generate),
		"bootstrap": state.Digest(a.Bootstrap),
	}
	if c := a.Chart; c != nil {
		parts["chart"], parts["version"] = state.Digest([]string{c.Name, c.Repo, c.Content}), state.Digest(c.Version)
		parts["values"] = state.Digest(c.Values)
	}
	for name, secret := range a.Secrets {
		parts["secrets."+name] = state.Digest(secret)
	}
	return parts
}

// Describe says in plain words how the set differs from an earlier one, and refuses to move a chart.
func (s Set) Describe(was map[string]Summary, wasParts Parts, problems *spec.Problems) (lines []string) {
	now := s.Summaries()
	for _, a := range s {
		before, had := was[a.Name]
		switch {
		case !had:
			lines = append(lines, "add-on "+a.Name+": install")
		case before.ChartNamespace != "" && a.chartNamespace() != "" && before.ChartNamespace != a.chartNamespace():
			problems.Add("cluster.addons."+a.Name+".namespace",
				"a chart cannot move; put it back to %s, or remove the add-on in a run of its own",
				before.ChartNamespace)
		case before != now[a.Name]:
			line := "add-on " + a.Name + ": update, and delete the objects that it no longer has"
			if edited := state.ChangedKeys(wasParts[a.Name], a.parts()); wasParts[a.Name] != nil && len(edited) > 0 {
				line += " (" + strings.Join(edited, "; ") + ")"
			}
			lines = append(lines, line)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(was)) {
		if _, kept := now[name]; !kept {
			lines = append(lines, DescribeRemoval(name))
		}
	}
	return lines
}

// DescribeRemoval is the plan's line for an add-on that is no longer declared.
func DescribeRemoval(name string) string { return "add-on " + name + ": delete its objects" }
