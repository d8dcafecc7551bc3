package state

import (
	"encoding/json"
	"fmt"
)

// Convert converts a value to type T, by encoding it as JSON and decoding that.
func Convert[T any](value any) (converted T, err error) {
	text, err := json.Marshal(value)
	if err == nil {
		err = json.Unmarshal(text, &converted)
	}
	return converted, err
}

// Generic converts a value to the plain maps and lists that Pulumi takes. It panics if the value has no JSON form.
func Generic(value any) any {
	converted, err := Convert[any](value)
	if err != nil {
		panic(fmt.Sprintf("%T has no JSON form: %v", value, err))
	}
	return converted
}

// dig follows keys into stored JSON. It gives nil where there is nothing.
func dig(value any, keys ...string) any {
	for _, key := range keys {
		entries, _ := value.(map[string]any)
		value = entries[key]
	}
	return value
}

func text(value any, keys ...string) string {
	found, _ := dig(value, keys...).(string)
	return found
}
