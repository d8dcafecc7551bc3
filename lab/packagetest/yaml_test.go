package packagetest

import (
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"gopkg.in/yaml.v3"
)

// shape is a component, a type or a property in the package's schema.
type shape struct {
	Type                        string
	Ref                         string `json:"$ref"`
	Items, AdditionalProperties *shape
	Properties, InputProperties map[string]shape
	Required, RequiredInputs    []string
	Enum                        []struct{ Value any }
}

type yamlExample struct {
	t       *testing.T
	schema  struct{ Resources, Types map[string]shape }
	program struct {
		Config    map[string]struct{ Type string }
		Variables map[string]any
		Resources map[string]struct {
			Type       string
			Properties map[string]any
		}
		Outputs map[string]string
	}
}

// TestYAMLFitsSchema checks the YAML example without a language host. The tests in install_test.go run it.
func TestYAMLFitsSchema(t *testing.T) {
	e := yamlExample{t: t}
	text, err := os.ReadFile(filepath.Join(checkout, "provider/cmd/pulumi-resource-proxk3s/schema.json"))
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(text, &e.schema))
	text, err = os.ReadFile(filepath.Join(checkout, "examples/yaml/Pulumi.yaml"))
	require.NoError(t, err)
	require.NoError(t, yaml.Unmarshal(text, &e.program))

	require.NotEmpty(t, e.program.Resources)
	for name, resource := range e.program.Resources {
		component := e.component(name)
		e.check(name, resource.Properties, shape{
			Properties: component.InputProperties, Required: component.RequiredInputs,
		})
	}
	for _, reference := range e.program.Outputs {
		e.output(strings.Trim(reference, "${}"))
	}
}

func (e yamlExample) component(name string) shape {
	component, found := e.schema.Resources[strings.Replace(e.program.Resources[name].Type, ":", ":index:", 1)]
	require.True(e.t, found, "%s is no component", name)
	return component
}

func (e yamlExample) output(reference string) shape {
	name, property, _ := strings.Cut(reference, ".")
	output, found := e.component(name).Properties[property]
	require.True(e.t, found, "%s is no output", reference)
	return output
}

func (e yamlExample) check(path string, value any, want shape) {
	if want.Ref != "" {
		want = e.schema.Types[strings.TrimPrefix(want.Ref, "#/types/")]
	}
	switch value := value.(type) {
	case map[string]any:
		require.Subset(e.t, slices.Collect(maps.Keys(value)), want.Required, path)
		for key, each := range value {
			property, found := want.Properties[key]
			if !found {
				require.NotNil(e.t, want.AdditionalProperties, "%s has no key %s", path, key)
				property = *want.AdditionalProperties
			}
			e.check(path+"."+key, each, property)
		}
	case []any:
		require.Equal(e.t, want.Type, "array", path)
		for _, each := range value {
			e.check(path, each, *want.Items)
		}
	case int:
		require.Equal(e.t, want.Type, "integer", path)
	case string:
		name := strings.Trim(value, "${}")
		switch {
		case name == value:
			require.Equal(e.t, want.Type, "string", path)
			if want.Enum != nil {
				require.Contains(e.t, want.Enum, struct{ Value any }{value}, path)
			}
		case e.program.Variables[name] != nil:
			e.check(path, e.program.Variables[name], want)
		case e.program.Config[name].Type != "":
			require.Equal(e.t, want.Type, e.program.Config[name].Type, path)
		default:
			require.Equal(e.t, want.Type, e.output(name).Type, path)
		}
	default:
		require.Failf(e.t, "cannot check", "%s is a %T", path, value)
	}
}
