// Command program registers the resources that resources.json lists, without any provider's SDK.
//
// Among their properties, {"$secret": V} is a secret and {"$output": "NAME.PROPERTY"} an earlier resource's output.
package main

import (
	"encoding/json"
	"os"
	"strings"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
)

type declaration struct {
	Type, Name, Trigger             string
	Properties                      map[string]any
	IgnoreChanges, ReplaceOnChanges []string
	DeleteFirst, Retain             bool
}

type customResource struct {
	pulumi.CustomResourceState
	Outputs pulumi.MapOutput `pulumi:""`
}

var outputs = map[string]pulumi.MapOutput{}

func main() {
	pulumi.Run(func(ctx *pulumi.Context) error {
		text, err := os.ReadFile("resources.json")
		if err != nil {
			return err
		}
		var declarations []declaration
		if err := json.Unmarshal(text, &declarations); err != nil {
			return err
		}
		var providers []pulumi.ResourceOption
		for _, d := range declarations {
			properties := input(d.Properties).(pulumi.Map)
			if strings.HasPrefix(d.Type, "pulumi:providers:") {
				var provider pulumi.ProviderResourceState
				if err := ctx.RegisterResource(d.Type, d.Name, properties, &provider); err != nil {
					return err
				}
				providers = append(providers, pulumi.Providers(&provider))
				continue
			}
			var r customResource
			options := append(d.options(), providers...)
			if err := ctx.RegisterResource(d.Type, d.Name, properties, &r, options...); err != nil {
				return err
			}
			outputs[d.Name] = r.Outputs
		}
		return nil
	})
}

func (d declaration) options() []pulumi.ResourceOption {
	options := []pulumi.ResourceOption{
		pulumi.IgnoreChanges(d.IgnoreChanges), pulumi.ReplaceOnChanges(d.ReplaceOnChanges),
		pulumi.RetainOnDelete(d.Retain),
	}
	if d.DeleteFirst {
		options = append(options, pulumi.DeleteBeforeReplace(true))
	}
	if d.Trigger != "" {
		options = append(options, pulumi.ReplacementTrigger(pulumi.String(d.Trigger)))
	}
	return options
}

func input(value any) pulumi.Input {
	switch v := value.(type) {
	case []any:
		items := pulumi.Array{}
		for _, item := range v {
			items = append(items, input(item))
		}
		return items
	case map[string]any:
		if secret, ok := v["$secret"]; ok {
			return pulumi.ToSecret(input(secret))
		}
		if reference, ok := v["$output"].(string); ok {
			name, property, _ := strings.Cut(reference, ".")
			return outputs[name].MapIndex(pulumi.String(property))
		}
		properties := pulumi.Map{}
		for name, item := range v {
			properties[name] = input(item)
		}
		return properties
	}
	return pulumi.Any(value)
}
