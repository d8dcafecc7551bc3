package plugin

import (
	"cmp"
	"encoding"
	"fmt"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// The saved states cover only the resources of the shipped stacks. This test covers the shape of every resource type.
func TestRecordsKeepTheirStoredShape(t *testing.T) {
	t.Parallel()
	text, err := os.ReadFile("testdata/records.txt")
	require.NoError(t, err)
	stored := strings.Split(strings.TrimSpace(string(text)), "\n")

	var current []string
	for _, typ := range resourceTypes() {
		value := reflect.ValueOf(typ)
		current = append(current,
			shape(value.FieldByName("Name").String(), value.FieldByName("Delete").Type().In(1), "")...)
	}
	without := func(all, some []string) string {
		return strings.Join(slices.DeleteFunc(slices.Clone(all), func(line string) bool {
			return slices.Contains(some, line)
		}), "\n")
	}
	assert.Empty(t, without(stored, current), "users' state has these, so they must stay")
	assert.Empty(t, without(current, stored),
		"add these to the file; a new key of a spec must be left out while it is empty, or its resource runs again")
}

// shape has a line for each key in a type's JSON.
func shape(path string, t reflect.Type, option string) (lines []string) {
	switch kind := t.Kind(); {
	case t.Implements(reflect.TypeFor[encoding.TextMarshaler]()):
		return []string{strings.TrimSpace(path + " text " + option)}
	case kind == reflect.Pointer:
		return shape(path, t.Elem(), option)
	case kind == reflect.Slice || kind == reflect.Map:
		lines = shape(path+".*", t.Elem(), "")
	case kind == reflect.Struct:
		for field := range t.Fields() {
			name, option, _ := strings.Cut(field.Tag.Get("json"), ",")
			if field.Anonymous && name == "" {
				lines = append(lines, shape(path, field.Type, "")[1:]...)
			} else if field.IsExported() && name != "-" {
				lines = append(lines, shape(path+"."+cmp.Or(name, field.Name), field.Type, option)...)
			}
		}
	}
	return append([]string{strings.TrimSpace(fmt.Sprint(path, " ", t.Kind(), " ", option))}, lines...)
}
