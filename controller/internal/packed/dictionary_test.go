package packed

import (
	"fmt"
	"maps"
	"strings"
	"testing"
)

func numbered(prefix string, n int) map[string]string {
	m := map[string]string{}
	for i := range n {
		m[fmt.Sprint(prefix, i)] = []string{"", "x"}[i%2]
	}
	return m
}

func TestMapsKeepTheirKeysWhenTheDictionaryIsFull(t *testing.T) {
	defer func(usual *dictionary) { knownKeys = usual }(knownKeys)
	for limit, padding := range map[string]string{"keys": "", "text": strings.Repeat("k", 100)} {
		knownKeys = newDictionary()
		early := numbered("early", 10)
		packedEarly := Pack(early)
		for i := range 70 {
			want := numbered(fmt.Sprint(padding, i, "-"), maxKeysToCode-len(early))
			maps.Copy(want, early)
			got := Pack(want)
			if got != Pack(want) || !maps.Equal(maps.Collect(got.All()), want) || got.Get(fmt.Sprint(padding, i, "-1")) != "x" {
				t.Fatalf("%s: map %d came back changed", limit, i)
			}
		}
		if packedEarly != Pack(early) {
			t.Errorf("%s: a map is encoded in another way than before", limit)
		}
		if keys := len(*knownKeys.keys.Load()) - 1; keys > maxDictionaryKeys || knownKeys.textSize > maxDictionaryText {
			t.Errorf("%s: the dictionary has %d keys of %d bytes", limit, keys, knownKeys.textSize)
		}
	}
}

func TestASetTakesTwoBytesForEachKey(t *testing.T) {
	defer func(usual *dictionary) { knownKeys = usual }(knownKeys)
	knownKeys = newDictionary()
	Pack(map[string]string{strings.Repeat("k", maxDictionaryText): "a key that would leave no room"})
	if size := len(PackKeys(numbered("module_", 300)).data); size > 610 {
		t.Errorf("300 keys take %d bytes", size)
	}
}

func TestLongTextsAreNotMixedUp(t *testing.T) {
	for _, last := range []string{"1", "2", "1"} {
		var m Map
		err := m.UnmarshalJSON(fmt.Appendf(nil, `{"a":%q,"z":%q}`, strings.Repeat("x", longText), last))
		if err != nil || m.Get("z") != last {
			t.Errorf("z is %q, not %q: %v", m.Get("z"), last, err)
		}
	}
}
