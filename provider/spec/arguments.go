package spec

import "reflect"

// DecodeArguments reads a struct of this package's types as Decode reads a stack, but adds no defaults
// and checks no values.
func DecodeArguments[T any](entries map[string]any) (arguments T, err error) {
	var unreadable Problems
	decode(&unreadable, "", entries, reflect.ValueOf(&arguments).Elem())
	return arguments, unreadable.Err()
}
