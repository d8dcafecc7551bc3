package compattest

import (
	"encoding/json"
	"fmt"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// schema holds the fields of a JSON Schema or a Pulumi package schema that a surface is built from.
type schema struct {
	Ref                         string `json:"$ref"`
	Type                        any
	Enum                        []any
	Secret                      bool
	AnyOf, AllOf                []schema
	Items, AdditionalProperties *schema
	Properties, InputProperties map[string]schema
	Required, RequiredInputs    []string

	Definitions, Types, Resources map[string]schema
}

// UnmarshalJSON also accepts the boolean schemas true and false.
func (s *schema) UnmarshalJSON(text []byte) error {
	type plain schema
	s.Type = map[string]any{"true": "anything", "false": "nothing"}[string(text)]
	if s.Type != nil {
		return nil
	}
	return json.Unmarshal(text, (*plain)(s))
}

func readSchema(t *testing.T, path string) (s schema) {
	require.NoError(t, json.Unmarshal(read(t, path), &s))
	return s
}

func surfaceOf(pkg, stack schema) surface {
	all := surface{}
	for token, component := range pkg.Resources {
		all.addType(pkg, "input", token, schema{
			Type: "component", Properties: component.InputProperties, Required: component.RequiredInputs,
		})
		all.addType(pkg, "output", token, component)
	}
	for key, section := range stack.Properties["config"].Properties {
		if strings.Contains(key, ":") { // Skip the duplicates that lack the project prefix.
			all.addKey(stack, "stack/"+key, section)
		}
	}
	return all
}

// addType adds a type of the package under its name, because the SDKs name their types after it.
func (s surface) addType(pkg schema, side, token string, t schema) {
	name := side + "/" + strings.TrimPrefix(token, "proxk3s:index:")
	s.add(name, fmt.Sprint(t.Type))
	for _, choice := range t.Enum {
		s.add(name, fmt.Sprint("=", choice.(map[string]any)["value"]))
	}
	for key, property := range t.Properties {
		s.add(name+"."+key, s.typeName(pkg, side, property))
		if property.Secret {
			s.add(name+"."+key, "secret")
		}
		if slices.Contains(t.Required, key) {
			s.add(name+"."+key, map[string]string{"input": required, "output": "promised"}[side])
		}
	}
}

// typeName returns a property's type as one word, and adds the types that it refers to.
func (s surface) typeName(pkg schema, side string, property schema) string {
	switch token, own := strings.CutPrefix(property.Ref, "#/types/"); {
	case own:
		s.addType(pkg, side, token, pkg.Types[token])
		return strings.TrimPrefix(token, "proxk3s:index:")
	case property.Ref != "":
		return path.Base(property.Ref)
	case property.Items != nil:
		return "[]" + s.typeName(pkg, side, *property.Items)
	case property.AdditionalProperties != nil:
		return "map[]" + s.typeName(pkg, side, *property.AdditionalProperties)
	}
	return fmt.Sprint(property.Type)
}

// addKey adds a key of the stack file under its path, because a stack file names no types. The words are all the forms
// that the key accepts.
func (s surface) addKey(stack schema, name string, value schema) {
	if definition := path.Base(value.Ref); value.Ref != "" {
		value = stack.Definitions[definition]
		if value.Properties == nil || definition == "secure" { // Each scalar type is described only once.
			s.add(name, definition)
			name = "scalar/" + definition
		}
	}
	switch kinds := value.Type.(type) {
	case string:
		s.add(name, kinds)
	case []any:
		for _, kind := range kinds {
			s.add(name, kind.(string))
		}
	}
	for _, choice := range value.Enum {
		s.add(name, fmt.Sprint("=", choice))
	}
	for _, form := range value.AnyOf {
		s.addKey(stack, name, form)
	}
	if value.Items != nil {
		s.addKey(stack, name, *value.Items)
	}
	if entries := value.AdditionalProperties; entries != nil && entries.Type != "nothing" {
		s.addKey(stack, name+".*", *entries)
	}
	for key, property := range value.Properties {
		s.addKey(stack, name+"."+key, property)
	}
	for _, key := range value.Required {
		s.add(name+"."+key, required)
	}
	for _, either := range value.AllOf {
		s.add(name+"."+either.AnyOf[0].Required[0], required+"-unless-"+either.AnyOf[1].Required[0])
	}
}
