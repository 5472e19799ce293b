package kube

import "fairway/internal/source"

// Documents are the YAML documents or JSON values of a file, whatever their kind.
// With an error, which is a *SyntaxError, come those that stood before the fault.
func Documents(f *source.File) ([]Value, error) {
	var values []Value
	err := documents(f, func(v Value) error {
		values = append(values, v)
		return nil
	})
	return values, err
}
