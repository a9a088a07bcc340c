package compat

import (
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"
)

// breaks lists the ways in which the working tree breaks what the release offered.
type breaks []string

func (b *breaks) add(path, format string, args ...any) {
	*b = append(*b, path+": "+fmt.Sprintf(format, args...))
}

// err returns the breaks that are not among acceptedBreaks, or nil.
func (b breaks) err() error {
	left := b.without(acceptedBreaks)
	if len(left) == 0 {
		return nil
	}
	return errors.New(strings.Join(left, "\n"))
}

func (b breaks) report(t *testing.T) {
	t.Helper()
	if err := b.err(); err != nil {
		t.Error(err)
	}
}

// expect is for tests of the comparisons. It wants one break that contains a text, or none if the text is empty.
func (b breaks) expect(t *testing.T, text string) {
	t.Helper()
	if text == "" && len(b) > 0 || text != "" && (len(b) != 1 || !strings.Contains(b[0], text)) {
		t.Errorf("the breaks are %q, want %q", b, text)
	}
}

// An offer maps each name that a version offers, such as a flag, to what must stay the same about it.
type offer map[string]string

func compareOffers(old, now offer) (b breaks) {
	if len(old) == 0 {
		b.add("the release", "nothing was found to compare")
	}
	for _, name := range slices.Sorted(maps.Keys(old)) {
		switch value, found := now[name]; {
		case !found:
			b.add(name, "is gone")
		case value != old[name]:
			b.add(name, "was %q, and is %q", old[name], value)
		}
	}
	return b
}

type object = map[string]any

// compareJSON allows objects to gain fields and lists to gain items. A string with a space in it is taken to be a
// message for people, which may be reworded.
func compareJSON(path string, old, now any) (b breaks) {
	if reflect.TypeOf(old) != reflect.TypeOf(now) {
		b.add(path, "was %#v, and is %#v", old, now)
		return b
	}
	switch old := old.(type) {
	case object:
		for _, key := range slices.Sorted(maps.Keys(old)) {
			if value, found := now.(object)[key]; found {
				b = append(b, compareJSON(path+"."+key, old[key], value)...)
			} else {
				b.add(path+"."+key, "is gone")
			}
		}
	case []any:
		return compareLists(path, old, now.([]any))
	default:
		if text, _ := old.(string); old != now && !strings.Contains(text, " ") {
			b.add(path, "was %#v, and is %#v", old, now)
		}
	}
	return b
}

// compareLists pairs each old item with the closest new one that is left.
func compareLists(path string, old, now []any) (b breaks) {
	left := slices.Clone(now)
	for i, item := range old {
		path := fmt.Sprintf("%s[%d]", path, i)
		if len(left) == 0 {
			b.add(path, "is gone")
			continue
		}
		closest, fewest := 0, compareJSON(path, item, left[0])
		for j := 1; j < len(left) && len(fewest) > 0; j++ {
			if found := compareJSON(path, item, left[j]); len(found) < len(fewest) {
				closest, fewest = j, found
			}
		}
		b, left = append(b, fewest...), slices.Delete(left, closest, closest+1)
	}
	return b
}

func TestCompareOffers(t *testing.T) {
	compareOffers(offer{"a": "1"}, offer{"a": "1", "b": "2"}).expect(t, "")
	compareOffers(offer{"a": ""}, offer{"b": ""}).expect(t, "a: is gone")
	compareOffers(offer{"a": "1"}, offer{"a": "2"}).expect(t, `a: was "1"`)
	compareOffers(offer{}, offer{}).expect(t, "nothing was found")
}

func TestCompareJSON(t *testing.T) {
	for _, tc := range []struct{ old, now, want string }{
		{`{a: 1}`, `{a: 1, b: 2}`, ""},
		{`[{id: a}]`, `[{id: b}, {id: a, more: 1}]`, ""},
		{`{why: it is gone}`, `{why: it was unplugged}`, ""},
		{`{a: null}`, `{b: null}`, ".a: is gone"},
		{`{a: 1}`, `{a: "1"}`, ".a: was 1"},
		{`{a: []}`, `{a: null}`, ".a: was"},
		{`[{id: a}]`, `[{id: b}]`, "[0].id: was"},
		{`[a, a]`, `[a]`, "[1]: is gone"},
	} {
		compareJSON("", decode[any](t, tc.old), decode[any](t, tc.now)).expect(t, tc.want)
	}
}
