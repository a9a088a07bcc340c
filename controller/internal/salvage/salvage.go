// Package salvage decodes as much of an API object as fits its Go type. A CRD's schema may admit values that the type does not.
package salvage

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/nodefit/nodefit/api/policy"
	"github.com/nodefit/nodefit/internal/text"
)

const maxFaultReason = 256

// Decode decodes an unstructured object, and leaves out the values that do not fit the type O. The FieldError names the first such value,
// or is nil. Fields are tried in alphabetical order, so a bad value in the spec is named before one in the status. Bad values in the
// metadata are not named: only its timestamps can be bad, and no decision needs them.
func Decode[O any](content map[string]any) (*O, *policy.FieldError, error) {
	var p pruner[O]
	atRoot := func(whole any) any { return whole }
	sound, _ := p.prune("", content, atRoot) // If nothing can be decoded, sound is nil, which gives the zero object.
	object, err := recode[O](sound)
	return object, p.first, err
}

// pruner finds the values that do not fit O by trial: it decodes objects that contain just one field. It cannot go by the error, because
// the error of a type with its own decoder, such as a timestamp, names no field.
type pruner[O any] struct {
	first *policy.FieldError // the first value outside the metadata that was dropped
}

// A placer builds the object for a trial, which has only one field. The placer for .spec.count turns 3 into {"spec": {"count": 3}}.
type placer func(value any) (object any)

// prune returns the part of a field's value that can be decoded, or false if there is none. If a map or a list fails as a whole, but an
// empty one is accepted in its place, then the fault is in its parts, and they are tried one by one.
func (p *pruner[O]) prune(field string, value any, place placer) (sound any, ok bool) {
	_, err := recode[O](place(value))
	if err == nil {
		return value, true
	}
	if members, isObject := value.(map[string]any); isObject && p.accepts(place(map[string]any{})) {
		return p.pruneMembers(field, members, place), true
	}
	if items, isList := value.([]any); isList && p.accepts(place([]any{})) {
		return p.pruneItems(field, items, place), true
	}
	if p.first == nil && !strings.HasPrefix(field, ".metadata.") {
		p.first = &policy.FieldError{
			Field:  strings.TrimPrefix(field, "."),
			Reason: "cannot be decoded: " + text.Shorten(err.Error(), maxFaultReason),
		}
	}
	return nil, false
}

func (p *pruner[O]) accepts(object any) bool {
	_, err := recode[O](object)
	return err == nil
}

func (p *pruner[O]) pruneMembers(field string, members map[string]any, place placer) map[string]any {
	kept := map[string]any{}
	for _, key := range slices.Sorted(maps.Keys(members)) {
		placeMember := func(value any) any { return place(map[string]any{key: value}) }
		if member, ok := p.prune(field+"."+key, members[key], placeMember); ok {
			kept[key] = member
		}
	}
	return kept
}

func (p *pruner[O]) pruneItems(field string, items []any, place placer) (kept []any) {
	placeItem := func(value any) any { return place([]any{value}) }
	for i := range items {
		if item, ok := p.prune(fmt.Sprintf("%s[%d]", field, i), items[i], placeItem); ok {
			kept = append(kept, item)
		}
	}
	return kept
}

// recode converts unstructured content to an O, by way of JSON.
func recode[O any](content any) (*O, error) {
	data, err := json.Marshal(content)
	if err != nil {
		return nil, err
	}
	object := new(O)
	return object, json.Unmarshal(data, object)
}
