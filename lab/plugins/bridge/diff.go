package bridge

import (
	"fmt"
	"reflect"
	"slices"
)

// Diff compares state with inputs. It maps the path of each difference to whether it replaces the resource. An ignored
// path must match exactly, because the bridge does not support wildcards.
func (s Schema) Diff(state, inputs Object, ignored []string) map[string]bool {
	d := differ{ignored: ignored, found: map[string]bool{}}
	d.block("", s, state, s.WithDefaults(inputs), false)
	return d.found
}

type differ struct {
	ignored []string
	found   map[string]bool
}

func (d differ) block(prefix string, s Schema, olds, news Object, replace bool) {
	for name, field := range s {
		field.Replace = field.Replace || replace
		d.value(prefix+name, field, olds[name], news[name])
	}
}

func (d differ) value(path string, f Field, was, is any) {
	oldBlock, wasBlock := was.(Object)
	newBlock, isBlock := is.(Object)
	oldItems, wasList := was.([]any)
	newItems, isList := is.([]any)
	switch {
	case slices.Contains(d.ignored, path), f.Computed && is == nil, empty(was) && empty(is):
	case wasBlock && isBlock && f.Kind != Map:
		d.block(path+".", f.Fields, oldBlock, newBlock, f.Replace)
	case wasList && isList && len(oldItems) == len(newItems):
		for i := range newItems {
			d.value(fmt.Sprintf("%s[%d]", path, i), f, oldItems[i], newItems[i])
		}
	case !reflect.DeepEqual(was, is):
		d.found[path] = f.Replace
	}
}

// empty reports whether Terraform treats a value like an omitted one.
func empty(value any) bool {
	if items, ok := value.([]any); ok {
		return len(items) == 0
	}
	return value == nil || value == "" || value == 0.0 || value == false
}

// Refreshed returns inputs with the values that state now has for them. It adds no property and no list item.
func Refreshed(inputs, state any) any {
	switch in := inputs.(type) {
	case Object:
		if now, ok := state.(Object); ok {
			for name := range in {
				in[name] = Refreshed(in[name], now[name])
			}
			return in
		}
	case []any:
		if now, ok := state.([]any); ok {
			in = in[:min(len(in), len(now))]
			for i := range in {
				in[i] = Refreshed(in[i], now[i])
			}
			return in
		}
	}
	return state
}
