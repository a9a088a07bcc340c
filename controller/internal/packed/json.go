package packed

import (
	"crypto/sha256"
	"encoding/json"
	"strings"
	"unicode/utf8"

	"k8s.io/utils/lru"
)

// This file decodes JSON objects straight into packed maps, in most cases without making a Go map first.

// longText is the size from which the result of decoding a JSON object is cached. The kernel's config options make up most of a
// NodeFeature, and most nodes have the same options.
const longText = 8 << 10

// recentMaps caches the Maps that were last decoded from long texts, by the hash of the text.
var recentMaps = lru.New(32)

// UnmarshalJSON packs an object of strings.
func (m *Map) UnmarshalJSON(data []byte) error {
	if len(data) < longText {
		return m.decode(data)
	}
	hash := sha256.Sum256(data)
	if recent, ok := recentMaps.Get(hash); ok {
		*m = recent.(Map)
		return nil
	}
	if err := m.decode(data); err != nil {
		return err
	}
	recentMaps.Add(hash, *m)
	return nil
}

func (m *Map) decode(data []byte) error {
	decoded, err := decodeStrings(data)
	*m = share(decoded) // share wraps the encoding in a Map, and interns a large one.
	return err
}

// UnmarshalJSON packs an object of strings. An Item is a map within a List, and is not interned on its own.
func (i *Item) UnmarshalJSON(data []byte) (err error) {
	i.data, err = decodeStrings(data)
	return err
}

// Keys is a set of strings, stored as a Map with empty values. Its JSON has the form {"AVX":{},"SSE4":{}}.
type Keys struct{ Map }

// UnmarshalJSON packs the keys of an object of objects.
func (k *Keys) UnmarshalJSON(data []byte) error {
	if entries, ok := splitPlain(data, cutEmptyObject); ok {
		k.Map = share(encodeEntries(entries))
		return nil
	}
	var decoded map[string]struct{}
	err := json.Unmarshal(data, &decoded)
	k.Map = PackKeys(decoded)
	return err
}

// decodeStrings turns a JSON object of strings into the encoding of a map. It falls back on encoding/json if the fast path does not apply.
func decodeStrings(data []byte) (fields, error) {
	if entries, ok := splitPlain(data, cutString); ok {
		return encodeEntries(entries), nil
	}
	var decoded map[string]string
	err := json.Unmarshal(data, &decoded)
	return encode(decoded, itself), err // The values are strings already, so they need no conversion.
}

// splitPlain is the fast path. It returns the entries of a valid JSON object that is written as an API server nearly always writes it:
// with sorted keys, and without spaces or escapes. For any other text it returns false. This takes a tenth of the time of making a map and
// sorting it. cutValue cuts one value off the start of a text.
func splitPlain(data []byte, cutValue func(string) (value, rest string, ok bool)) (entries []entry, ok bool) {
	rest := string(data)
	if strings.Contains(rest, `\`) || !utf8.ValidString(rest) {
		return nil, false
	}
	entries = make([]entry, 0, strings.Count(rest, ",")+1)
	separator := byte('{') // the byte that must come before the next key
	for rest != "}" {
		if rest == "" || rest[0] != separator {
			return nil, false
		}
		separator = ','

		var e entry
		e.key, rest, ok = cutString(rest[1:])
		inOrder := len(entries) == 0 || entries[len(entries)-1].key < e.key
		if !ok || !inOrder || !strings.HasPrefix(rest, ":") {
			return nil, false
		}
		e.value, rest, ok = cutValue(rest[1:])
		if !ok {
			return nil, false
		}
		entries = append(entries, e)
	}
	return entries, true
}

// cutString cuts a quoted string without escapes off the start of text. For `"ab":1` it returns `ab` and `:1`.
func cutString(text string) (value, rest string, ok bool) {
	if !strings.HasPrefix(text, `"`) {
		return "", "", false
	}
	length := strings.IndexByte(text[1:], '"')
	if length < 0 {
		return "", "", false
	}
	return text[1 : 1+length], text[2+length:], true
}

func cutEmptyObject(text string) (value, rest string, ok bool) {
	rest, ok = strings.CutPrefix(text, "{}")
	return "", rest, ok
}
