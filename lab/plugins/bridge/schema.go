package bridge

import (
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"

	rpc "github.com/pulumi/pulumi/sdk/v3/proto/go"
)

// Object is a set of properties, as encoding/json would decode them.
type Object = map[string]any

// Kind is the type of a property, named for error messages.
type Kind string

// The kinds of property.
const (
	String  Kind = "a string"
	Int     Kind = "a whole number"
	Bool    Kind = "a bool"
	Strings Kind = "a list of strings"
	Map     Kind = "a map"
	Block   Kind = "an object"
	Blocks  Kind = "a list of objects"
)

// Field describes one property.
type Field struct {
	Kind     Kind
	Required bool
	Default  any
	Valid    *regexp.Regexp // what a given string must match; a default need not
	Replace  bool           // whether a change, at any depth, replaces the resource
	Computed bool           // whether the provider chooses the value when it is omitted
	Fields   Schema         // of a Block, or of each of Blocks
}

// Schema lists the properties that a stand-in models.
type Schema map[string]Field

// Check reports every property that is missing, of the wrong type or not modelled.
func (s Schema) Check(inputs Object) []*rpc.CheckFailure {
	return s.check("", inputs)
}

func (s Schema) check(prefix string, inputs Object) (failures []*rpc.CheckFailure) {
	fail := func(name, reason string) {
		failures = append(failures, &rpc.CheckFailure{Reason: fmt.Sprintf(reason, prefix+name)})
	}
	for _, name := range slices.Sorted(maps.Keys(s)) {
		if s[name].Required && inputs[name] == nil {
			fail(name, "Missing required property '%s'")
		}
	}
	for _, name := range slices.Sorted(maps.Keys(inputs)) {
		value := inputs[name]
		field, modelled := s[name]
		switch {
		case value == nil:
		case !modelled:
			fail(name, NotModelled("the property '%s'").Error())
		case !field.Kind.accepts(value):
			fail(name, "'%s' must be "+string(field.Kind))
		case value == Unknown:
		case field.Valid != nil && !field.Valid.MatchString(value.(string)):
			fail(name, "invalid value. Examine values at '%s'.")
		case field.Kind == Block:
			failures = append(failures, field.Fields.check(prefix+name+".", value.(Object))...)
		case field.Kind == Blocks:
			for i, item := range value.([]any) {
				if block, known := item.(Object); known {
					failures = append(failures, field.Fields.check(fmt.Sprintf("%s%s[%d].", prefix, name, i), block)...)
				}
			}
		}
	}
	return failures
}

func (k Kind) accepts(value any) bool {
	switch v := value.(type) {
	case string:
		return k == String || v == Unknown
	case float64:
		return k == Int && v == math.Trunc(v)
	case bool:
		return k == Bool
	case Object:
		return k == Map || k == Block
	case []any:
		item, isList := map[Kind]Kind{Strings: String, Blocks: Block}[k]
		return isList && !slices.ContainsFunc(v, func(e any) bool { return !item.accepts(e) })
	}
	return false
}

// WithDefaults returns a copy of inputs in which every omitted property has its default, at any depth.
func (s Schema) WithDefaults(inputs Object) Object {
	filled := Object{}
	for name, field := range s {
		value := inputs[name]
		if value == nil {
			value = field.Default
		}
		if value != nil {
			filled[name] = field.fill(value)
		}
	}
	return filled
}

func (f Field) fill(value any) any {
	switch v := value.(type) {
	case int:
		return float64(v)
	case Object:
		if f.Kind != Map {
			return f.Fields.WithDefaults(v)
		}
	case []any:
		items := make([]any, len(v))
		for i, item := range v {
			items[i] = f.fill(item)
		}
		return items
	}
	return value
}
