package packed

import "sort"

// entry is one key of a map, with its value.
type entry struct{ key, value string }

// table reads an encoded map. The encoding is a list of strings, called [fields]. Most keys are stored as a two-byte code, which is the
// key's number in the process-wide dictionary knownKeys. A map with n entries, sorted by key, has these fields:
//
//   - field 0: the n codes, with noCode for a key that is not in the dictionary;
//   - fields 1 to n: the values;
//   - fields n+1 to 2n: the text of each key that has no code, and an empty string for each that has one.
//
// Empty fields at the end are left out. So a map with only empty values, whose keys all have codes, is a single field.
type table struct {
	data  fields
	codes codes
	// stored is the number of fields in data.
	stored int
}

// encodeEntries encodes entries that are sorted by key.
func encodeEntries(entries []entry) fields {
	coded := knownKeys.encode(entries)
	all := make([]string, 1+2*len(entries))
	all[0] = string(coded)
	values, keys := all[1:], all[1+len(entries):]
	for i, e := range entries {
		values[i] = e.value
		if coded.at(i) == noCode {
			keys[i] = e.key
		}
	}
	for len(all) > 1 && all[len(all)-1] == "" {
		all = all[:len(all)-1]
	}
	return join(all)
}

func tableOf(data fields) table {
	if data == "" {
		return table{}
	}
	return table{data: data, codes: codes(data.at(0)), stored: data.len()}
}

func (t *table) len() int { return t.codes.len() }

func (t *table) key(i int) string {
	if code := t.codes.at(i); code != noCode {
		return knownKeys.key(code)
	}
	return t.field(1 + t.len() + i)
}

func (t *table) value(i int) string { return t.field(1 + i) }

func (t *table) field(i int) string {
	if i >= t.stored {
		return ""
	}
	return t.data.at(i)
}

func (t *table) lookup(key string) (string, bool) {
	i := sort.Search(t.len(), func(i int) bool { return t.key(i) >= key })
	if i == t.len() || t.key(i) != key {
		return "", false
	}
	return t.value(i), true
}
