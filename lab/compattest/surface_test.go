package compattest

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// surface describes each type, property and key of the package and the stack file with a list of words. A word that
// starts with "required" is a requirement: a new release may drop it, but not add it. Any other word is a promise: a
// new release may add it, but not drop it.
type surface map[string][]string

const (
	required    = "required"
	surfaceFile = "surface.txt"
)

func (s surface) add(name string, words ...string) {
	s[name] = slices.Compact(slices.Sorted(slices.Values(append(s[name], words...))))
}

func (s surface) text() (text []byte) {
	for _, name := range slices.Sorted(maps.Keys(s)) {
		text = fmt.Appendln(text, name, strings.Join(s[name], " "))
	}
	return text
}

func parseSurface(text []byte) surface {
	s := surface{}
	for line := range strings.Lines(string(text)) {
		words := strings.Fields(line)
		s.add(words[0], words[1:]...)
	}
	return s
}

// breaks lists the changes that would break a user of the old surface.
func (s surface) breaks(old surface) (found []string) {
	for name, words := range old {
		for _, word := range words {
			if s[name] == nil {
				found = append(found, name+" is gone")
			} else if !strings.HasPrefix(word, required) && !slices.Contains(s[name], word) {
				found = append(found, name+" has lost "+word)
			}
		}
	}
	for name, words := range s {
		parent := name[:max(0, strings.LastIndex(name, "."))]
		for _, word := range words {
			// A new object may have required keys.
			if strings.HasPrefix(word, required) && old[parent] != nil && !slices.Contains(old[name], word) &&
				!slices.Contains(old[name], required) {
				found = append(found, name+" is now "+word)
			}
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(found)))
}

func TestSchemasStayCompatibleWithEachRelease(t *testing.T) {
	current := surfaceOf(readSchema(t, packageSchema), readSchema(t, stackSchema))
	if *record {
		write(t, filepath.Join(currentRelease(t), surfaceFile), current.text())
	}
	for _, path := range saved(t, surfaceFile) {
		assert.Empty(t, current.breaks(parseSurface(read(t, path))), "since %s", path)
	}
}

func TestEveryKindOfBreakIsFound(t *testing.T) {
	var pkg, stack schema
	load := func() surface {
		pkg, stack = readSchema(t, packageSchema), readSchema(t, stackSchema)
		return parseSurface(surfaceOf(pkg, stack).text())
	}
	const network, role, cluster = "proxk3s:index:Network", "proxk3s:index:Role", "proxk3s:index:K3sCluster"
	edit := func(in map[string]schema, name string, change func(*schema)) {
		each := in[name]
		change(&each)
		in[name] = each
	}
	addRequired := func(key string) func(*schema) {
		return func(s *schema) { s.Properties[key], s.Required = schema{Type: "string"}, append(s.Required, key) }
	}
	for want, change := range map[string]func(){
		"input/Network.gateway is gone": func() { delete(pkg.Types[network].Properties, "gateway") },
		"input/Network.vlan has lost integer": func() {
			pkg.Types[network].Properties["vlan"] = schema{Type: "string"}
		},
		"input/Network.gateway is now required": func() { edit(pkg.Types, network, addRequired("gateway")) },
		"input/Network.novel is now required":   func() { edit(pkg.Types, network, addRequired("novel")) },
		"input/Role has lost =agent": func() {
			edit(pkg.Types, role, func(s *schema) { s.Enum = s.Enum[:1] })
		},
		"output/K3sCluster.kubeconfig has lost promised": func() {
			edit(pkg.Resources, cluster, func(s *schema) { s.Required = nil })
		},
		"output/K3sCluster.kubeconfig has lost secret": func() {
			pkg.Resources[cluster].Properties["kubeconfig"] = schema{Type: "string"}
		},
		"stack/k3s:networks.*.gateway is gone": func() {
			delete(stack.Definitions["Network"].Properties, "gateway")
		},
		"stack/k3s:networks.*.dns has lost array": func() {
			stack.Definitions["Network"].Properties["dns"] = schema{Ref: "#/definitions/text"}
		},
		"stack/k3s:networks.*.novel is now required": func() {
			edit(stack.Definitions, "Network", addRequired("novel"))
		},
		"stack/k3s:cluster.pools.*.role has lost =agent": func() {
			stack.Definitions["Pool"].Properties["role"] = schema{Enum: []any{"server"}}
		},
	} {
		old := load()
		change()
		require.Contains(t, surfaceOf(pkg, stack).breaks(old), want)
	}

	old := load()
	stack.Definitions["Network"].Properties["novel"] = schema{
		Type: "object", Properties: map[string]schema{"key": {Type: "string"}}, Required: []string{"key"},
	}
	edit(pkg.Resources, cluster, addRequired("novelOutput"))
	edit(pkg.Resources, cluster, func(s *schema) { s.RequiredInputs = nil })
	require.Empty(t, surfaceOf(pkg, stack).breaks(old), "additions and fewer requirements break nothing")
}
