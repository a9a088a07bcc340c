// Package literal lets a test write an object in a line of YAML.
package literal

import (
	"testing"

	"sigs.k8s.io/yaml"
)

// Parse takes the inside of a YAML map, such as "metadata: {name: a}". An unknown field fails the test.
func Parse[T any](tb testing.TB, fields string) *T {
	tb.Helper()
	object := new(T)
	if err := yaml.UnmarshalStrict([]byte("{"+fields+"}"), object); err != nil {
		tb.Fatal(err)
	}
	return object
}
