// Package packed stores string maps compactly. A fleet's nodes mostly report the
// same things, so equal maps share one copy for as long as any is in use, and
// maps that differ share the text of their keys.
package packed

import (
	"iter"
	"maps"
	"slices"
	"unique"
)

// Map is an immutable map of strings, ordered by key. Maps that were packed from the
// same content are ==. The zero Map stands for a nil map, and differs from an empty one.
type Map struct {
	data fields // The keys and values, encoded in one string. A [table] reads them.
	// shared keeps data interned, so that equal maps can reuse it.
	shared unique.Handle[fields]
}

// worthSharing is the size from which a map is shared. Interning a map itself takes about this much memory.
const worthSharing = 256

// Pack returns m as a Map.
func Pack(m map[string]string) Map { return share(encode(m, itself)) }

// PackKeys returns a Map of m's keys, with empty values.
func PackKeys[V any](m map[string]V) Map { return share(encode(m, func(V) string { return "" })) }

func itself(value string) string { return value }

// encode returns the encoding of m, which is empty only for a nil map. text turns a value into the string to store.
func encode[V any](m map[string]V, text func(V) string) fields {
	if m == nil {
		return ""
	}
	keys := slices.AppendSeq(make([]string, 0, len(m)), maps.Keys(m))
	slices.Sort(keys)
	entries := make([]entry, len(keys))
	for i, key := range keys {
		entries[i] = entry{key, text(m[key])}
	}
	return encodeEntries(entries)
}

// share returns the Map of an encoding, and interns the encoding if it is large enough.
func share(data fields) Map {
	if len(data) < worthSharing {
		return Map{data: data}
	}
	shared := unique.Make(data)
	return Map{shared.Value(), shared}
}

// IsNil reports whether m was packed from a nil map.
func (m Map) IsNil() bool { return m.data == "" }

// Len returns the number of keys.
func (m Map) Len() int {
	t := tableOf(m.data)
	return t.len()
}

// Lookup returns the value of key, and whether it is there.
func (m Map) Lookup(key string) (string, bool) {
	t := tableOf(m.data)
	return t.lookup(key)
}

// Get returns the value of key, which is empty if it is not there.
func (m Map) Get(key string) string {
	value, _ := m.Lookup(key)
	return value
}

// Has reports whether key is there.
func (m Map) Has(key string) bool {
	_, ok := m.Lookup(key)
	return ok
}

// All yields keys and values, ordered by key.
func (m Map) All() iter.Seq2[string, string] {
	return func(yield func(string, string) bool) {
		t := tableOf(m.data)
		for i := range t.len() {
			if !yield(t.key(i), t.value(i)) {
				return
			}
		}
	}
}

// Union returns the keys of all the maps. Where several have a key, the last wins.
func Union(all ...Map) Map {
	all = slices.DeleteFunc(slices.Clone(all), Map.IsNil)
	switch len(all) {
	case 0:
		return Map{}
	case 1:
		return all[0]
	}
	union := map[string]string{}
	for _, m := range all {
		maps.Insert(union, m.All())
	}
	return Pack(union)
}
