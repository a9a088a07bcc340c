package packed

import (
	"iter"
	"slices"
	"unique"
)

// List is an immutable list of string maps, such as the attributes of each of a node's PCI devices. Lists with the same content share one
// copy in memory and are ==. Only the whole list is interned, since interning a small map takes more memory than the map. The zero List is
// empty.
//
// The type fields is a list of strings that is stored as one string. Each map is encoded as a fields, and a List is a fields of those.
type List struct{ shared unique.Handle[fields] }

// Item is an encoded map that is to be put in a List. Unlike a Map, it is never interned on its own.
type Item struct{ data fields }

// PackItem returns m as an Item. The function itself tells encode to store each value as it is.
func PackItem(m map[string]string) Item { return Item{encode(m, itself)} }

// PackList returns a List with one Item for each element.
func PackList[T any](elements []T, itemOf func(T) Item) List {
	all := make([]string, len(elements))
	for i, element := range elements {
		all[i] = string(itemOf(element).data)
	}
	return listOf(all)
}

// listOf joins encoded maps into one string, and interns that string.
func listOf(encoded []string) List {
	if len(encoded) == 0 {
		return List{}
	}
	return List{unique.Make(join(encoded))}
}

func (l List) isEmpty() bool { return l == List{} }

// All yields the maps in order.
func (l List) All() iter.Seq[Map] {
	return func(yield func(Map) bool) {
		if l.isEmpty() {
			return
		}
		all := l.shared.Value()
		for i := range all.len() {
			if !yield(Map{data: fields(all.at(i))}) {
				return
			}
		}
	}
}

// Concat returns a List with the maps of all the lists, in order.
func Concat(lists ...List) List {
	lists = slices.DeleteFunc(slices.Clone(lists), List.isEmpty)
	if len(lists) == 1 { // There is nothing to join, so spare the copy.
		return lists[0]
	}
	var all []string
	for _, list := range lists {
		for m := range list.All() {
			all = append(all, string(m.data))
		}
	}
	return listOf(all)
}
