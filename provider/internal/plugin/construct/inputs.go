package construct

import (
	"cmp"
	"fmt"
	"reflect"
	"regexp"
	"strings"

	pulumiresource "github.com/pulumi/pulumi/sdk/v3/go/common/resource"
	"github.com/pulumi/pulumi/sdk/v3/go/property"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/resource"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

var (
	// encryptedKeys match the keys that are not a spec.Secret, but are still stored only encrypted and never shown.
	encryptedKeys = regexp.MustCompile(`^(?:template\.scripts|machine\.(?:authorizedKeys|commands)|` +
		`(?:proxmox|cluster\..+)\.caCert|` +
		`cluster\.(?:ssh\.authorizedKeys|(?:pools\.[^.]+\.)?config\.vpn-auth|pools\.[^.]+\.setup|` +
		`registries\..+\.username|addons\.[^.]+\.(?:manifest|values\..+)))(?:\[\d+\])?$`)
	// plainSections match the sections that hold no login, and poolLogins the exception within a cluster.
	plainSections = regexp.MustCompile(`^(?:cluster|machine|templates?)\.`)
	poolLogins    = regexp.MustCompile(`^cluster\.pools\.[^.]+\.(?:machines|login)\.`)
)

// inputs are a component's arguments as plain values.
type inputs struct {
	values   map[string]any
	problems spec.Problems
	// unknown are the keys that the plan depends on, and that have no value yet.
	unknown []string
	// incomplete says that the last run had no value for one of them either.
	incomplete bool
}

// readInputs converts Pulumi's values to plain ones. If the plan needs an unknown value, it gets that of the last run.
func readInputs(given property.Map, args reflect.Type, last map[string]any) inputs {
	var in inputs
	in.values = in.read("", property.New(given), args, last, "").(map[string]any)
	return in
}

// read converts the value at path, for a field of type t.
// secret is the path, at or above this one, that Pulumi marked as a secret, or "".
func (in *inputs) read(path string, value property.Value, t reflect.Type, last any, secret string) any {
	if t == nil {
		// The decoder reports the unknown key. Its message might quote the value, which may be a secret.
		return spec.Unknown
	}
	if value.Secret() {
		secret = cmp.Or(secret, path)
	}
	switch {
	case value.IsNull():
		return nil
	case value.IsMap():
		entries := map[string]any{}
		before, _ := last.(map[string]any)
		for key, each := range value.AsMap().AllStable {
			entries[key] = in.read(strings.TrimPrefix(path+"."+key, "."), each, inner(t, key), before[key], secret)
		}
		return entries
	case value.IsArray():
		items := []any{}
		before, _ := last.([]any)
		before = append(before, make([]any, value.AsArray().Len())...)
		for i, each := range value.AsArray().All {
			items = append(items, in.read(fmt.Sprintf("%s[%d]", path, i), each, inner(t, ""), before[i], secret))
		}
		return items
	}

	staysSecret := t == reflect.TypeFor[spec.Secret]() || encryptedKeys.MatchString(path)
	// An unknown object may turn out to hold only secrets, so it is checked during the update.
	if secret != "" && !staysSecret && !value.IsComputed() {
		in.problems.Add(secret, "is a secret, but would be shown and stored in plain text; "+
			"pass it through unsecret if it is not a real secret, "+
			"and give tokens, passwords and private keys as secrets of their own")
	}
	neededToLogIn := !plainSections.MatchString(path) || poolLogins.MatchString(path)
	if value.IsComputed() && (!staysSecret || neededToLogIn) {
		in.unknown, in.incomplete = append(in.unknown, path), in.incomplete || last == nil
		return last
	}
	return resource.Plain(value)
}

// inner is the type of a key or an item of t. It is nil for a key that a struct does not have.
func inner(t reflect.Type, key string) reflect.Type {
	switch t.Kind() {
	case reflect.Pointer:
		return inner(t.Elem(), key)
	case reflect.Map, reflect.Slice:
		return t.Elem()
	case reflect.Struct:
		for field := range t.Fields() {
			if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name == key {
				return field.Type
			}
		}
		return nil
	}
	return t
}

// dependencies are the resources that any part of a value came from.
func dependencies(value property.Value) []pulumiresource.URN {
	found := value.Dependencies()
	switch {
	case value.IsMap():
		for _, each := range value.AsMap().AllStable {
			found = append(found, dependencies(each)...)
		}
	case value.IsArray():
		for _, each := range value.AsArray().All {
			found = append(found, dependencies(each)...)
		}
	}
	return found
}
