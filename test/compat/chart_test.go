package compat

import (
	"maps"
	"reflect"
	"slices"
	"testing"
)

func TestChartValues(t *testing.T) {
	release, working := trees(t)
	load := func(tr tree, name string) object { return decode[object](t, read(t, tr.path(chartDir, name))) }
	schema := load(release, "values.schema.json")
	compareSchemas("values", schema, load(working, "values.schema.json"), nil).report(t)
	compareDefaults("values", schema, load(release, "values.yaml"), load(working, "values.yaml")).report(t)
}

// compareDefaults lets a section, whose keys the release's schema lists, gain keys. Any other value must stay just as
// it was: one more key in a node selector changes its meaning.
func compareDefaults(path string, schema object, old, now any) (b breaks) {
	keys := child(schema, "properties")
	oldSection, wasSection := old.(object)
	nowSection, isSection := now.(object)
	if keys != nil && wasSection && isSection {
		for _, key := range slices.Sorted(maps.Keys(keys)) {
			b = append(b, compareDefaults(path+"."+key, child(keys, key), oldSection[key], nowSection[key])...)
		}
	} else if !reflect.DeepEqual(old, now) {
		b.add(path, "the default was %v, and is %v", old, now)
	}
	return b
}

func TestCompareDefaults(t *testing.T) {
	schema, old := decode[object](t, `{properties: {port: {}, selector: {}}}`), decode[any](t, `{port: 1, selector: {a: b}}`)
	for now, want := range map[string]string{
		`{port: 1, selector: {a: b}, more: 1}`: "",
		`{port: 2, selector: {a: b}}`:          ".port",
		`{selector: {a: b}}`:                   ".port",
		`{port: 1, selector: {a: b, c: d}}`:    ".selector",
	} {
		compareDefaults("", schema, old, decode[any](t, now)).expect(t, want)
	}
}
