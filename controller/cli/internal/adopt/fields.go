package adopt

// fields is an object in a manifest. Manifests are edited in this untyped form so that they gain no field, and keep the
// fields that are newer than this program.
type fields map[string]any

// at returns the object that a path of keys leads to, or nil. For example, f.at("spec", "template") is .spec.template.
func (f fields) at(keys ...string) fields {
	for _, key := range keys {
		f, _ = f[key].(map[string]any)
	}
	return f
}

// ensure returns the object below a key, and creates that object if it is missing.
func (f fields) ensure(key string) fields {
	if f.at(key) == nil {
		f[key] = map[string]any{}
	}
	return f.at(key)
}

// items returns the objects in the list that has the key list, such as "volumes".
func (f fields) items(list string) (items []fields) {
	values, _ := f[list].([]any)
	for _, value := range values {
		item, _ := value.(map[string]any)
		items = append(items, item)
	}
	return items
}

func (f fields) add(list string, item fields) {
	values, _ := f[list].([]any)
	f[list] = append(values, map[string]any(item))
}

// find returns the list's first item with item[key] == value, or nil.
func (f fields) find(list, key, value string) fields {
	for _, item := range f.items(list) {
		if item[key] == value {
			return item
		}
	}
	return nil
}

// remove deletes the list's items with item[key] == value, and deletes the list too if no item is left.
func (f fields) remove(list, key, value string) {
	var kept []any
	for _, item := range f.items(list) {
		if item[key] != value {
			kept = append(kept, map[string]any(item))
		}
	}
	if len(kept) == 0 {
		delete(f, list)
	} else {
		f[list] = kept
	}
}
