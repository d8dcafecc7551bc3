package bridge

// Number returns a numeric property, or 0 if it is absent or unknown.
func Number(o Object, name string) int {
	n, _ := o[name].(float64)
	return int(n)
}

// Text returns a string property, or "" if it is absent.
func Text(o Object, name string) string {
	s, _ := o[name].(string)
	return s
}

// Child returns the object at the end of a path of names, or nil if it is absent or unknown.
func Child(o Object, path ...string) Object {
	for _, name := range path {
		o, _ = o[name].(Object)
	}
	return o
}

// List returns those items of a list property that are a T.
func List[T any](o Object, name string) (list []T) {
	items, _ := o[name].([]any)
	for _, item := range items {
		if t, ok := item.(T); ok {
			list = append(list, t)
		}
	}
	return list
}
