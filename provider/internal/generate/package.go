package main

import (
	"encoding/json"
	"reflect"

	"github.com/pulumi/pulumi/pkg/v3/codegen/schema"

	"github.com/proxk3s/pulumi-proxk3s/provider"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/plugin"
)

const module = "github.com/proxk3s/pulumi-proxk3s"

// packageSchema builds the schema of the Pulumi package. Defaults appear only in descriptions, because an SDK sends a
// schema's default as if the user had set it. That can be invalid: a template with both a release and an image is
// refused.
func (m *model) packageSchema() schema.PackageSpec {
	pkg := schema.PackageSpec{
		Name:              "proxk3s",
		Version:           provider.Version,
		Description:       "Highly available K3s clusters on Proxmox VE, from nothing but an API token.",
		Keywords:          []string{"pulumi", "proxmox", "k3s", "kubernetes", "kind/component"},
		Repository:        "https://" + module,
		PluginDownloadURL: plugin.DownloadURL,
		Types:             map[string]schema.ComplexTypeSpec{},
		Resources:         map[string]schema.ResourceSpec{},
		Language: map[string]schema.RawMessage{
			"go": options(map[string]any{"importBasePath": module + "/sdk/go/proxk3s", "omitExtraInputTypes": true}),
			"nodejs": options(map[string]any{
				"packageName": "@proxk3s/proxk3s", "typescriptVersion": "^5.9.0",
				"devDependencies": map[string]string{"@types/node": "^20"},
			}),
			"python": options(map[string]any{"pyproject": map[string]any{"enabled": true}}),
		},
	}
	for _, c := range components {
		inputs := m.object(c.args, pkg.Types)
		pkg.Resources[typeToken(c.resource)] = schema.ResourceSpec{
			IsComponent: true, ObjectTypeSpec: m.object(c.resource, pkg.Types),
			InputProperties: inputs.Properties, RequiredInputs: inputs.Required,
		}
	}
	return pkg
}

func options(language map[string]any) schema.RawMessage {
	language["respectSchemaVersion"] = true
	text, _ := json.Marshal(language) // Maps of strings and booleans always marshal.
	return text
}

func typeToken(t reflect.Type) string { return "proxk3s:index:" + schemaName(t) }

// object describes a struct, and adds the types that it refers to.
func (m *model) object(t reflect.Type, types map[string]schema.ComplexTypeSpec) schema.ObjectTypeSpec {
	object := schema.ObjectTypeSpec{
		Type: "object", Description: m.comments[t.String()], Properties: map[string]schema.PropertySpec{},
	}
	for _, f := range m.fields(t) {
		object.Properties[f.key] = schema.PropertySpec{
			TypeSpec: m.typeSpec(f.kind, types), Description: f.text, Secret: f.secret,
		}
		if f.required {
			object.Required = append(object.Required, f.key)
		}
	}
	return object
}

func (m *model) typeSpec(t reflect.Type, types map[string]schema.ComplexTypeSpec) schema.TypeSpec {
	switch choices := m.choices[t.String()]; {
	case choices != nil:
		enum := schema.ComplexTypeSpec{
			ObjectTypeSpec: schema.ObjectTypeSpec{Type: "string", Description: m.comments[t.String()]},
		}
		for _, choice := range choices {
			enum.Enum = append(enum.Enum, schema.EnumValueSpec{Value: choice})
		}
		types[typeToken(t)] = enum
	case t.Kind() == reflect.Struct:
		types[typeToken(t)] = schema.ComplexTypeSpec{ObjectTypeSpec: m.object(t, types)}
	case t.Kind() == reflect.Slice:
		return schema.TypeSpec{Type: "array", Items: new(m.typeSpec(unwrap(t.Elem()), types))}
	case t.Kind() == reflect.Map:
		return schema.TypeSpec{Type: "object", AdditionalProperties: new(m.typeSpec(unwrap(t.Elem()), types))}
	case t.Kind() == reflect.Interface:
		return schema.TypeSpec{Ref: "pulumi.json#/Any"}
	case t.Kind() == reflect.Bool:
		return schema.TypeSpec{Type: "boolean"}
	case t.Kind() == reflect.Int && unit(t) == "":
		return schema.TypeSpec{Type: "integer"}
	default:
		return schema.TypeSpec{Type: "string"}
	}
	return schema.TypeSpec{Ref: "#/types/" + typeToken(t)}
}
