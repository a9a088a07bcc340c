package migrate

import (
	"encoding/json"
	"errors"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/nodefit/nodefit/controller/internal/config"
	"github.com/nodefit/nodefit/internal/discovery"
	"github.com/nodefit/nodefit/internal/yamlfile"
)

// Each of NFD's programs takes its settings in layers: its config file, and then its flags. This file turns each layer into
// a document, so that a note on a setting can name the place that it came from.

// An override is a flag that overrides a config key. write formats its value as YAML, and is nil for a boolean flag.
type override struct {
	flag, key string
	write     func(value string) string
}

// asConfig returns the config file that has the same effect as the flag's value, such as {core: {noPublish: true}}.
func (o override) asConfig(value string) string {
	if o.write != nil {
		value = o.write(value)
	}
	for _, key := range slices.Backward(strings.Split(o.key, ".")) {
		value = "{" + key + ": " + value + "}"
	}
	return value
}

func asList(value string) string {
	items := strings.FieldsFunc(value, func(r rune) bool { return r == ',' })
	for i, item := range items {
		items[i] = strconv.Quote(item)
	}
	return "[" + strings.Join(items, ",") + "]"
}

// layers returns a setup's settings in increasing precedence: the file, -options, and the other flags.
func (m *nfdImport) layers(s setup, overrides []override) (layers []*yamlfile.Document) {
	if s.config != nil {
		layers = append(layers, s.config)
	}
	if options := lastOf(s.flag("options")); options.value != "" {
		layers = append(layers, m.parse(options)...)
	}
	for _, o := range overrides {
		isBoolean := o.write == nil
		for _, given := range s.flagValues(o.flag, isBoolean) {
			given.value = o.asConfig(given.value)
			layers = append(layers, m.parse(given)...)
		}
	}
	return layers
}

// origin returns where a field was last set.
func origin(layers []*yamlfile.Document, field string) (_ location, set bool) {
	for _, layer := range slices.Backward(layers) {
		if layer.Has(field) {
			return location{layer, field}, true
		}
	}
	return location{}, false
}

// noteIneffective takes fields that nodefit has no use for, and notes each one that a layer sets.
func (m *nfdImport) noteIneffective(layers []*yamlfile.Document, fields ...string) {
	for _, field := range fields {
		if at, set := origin(layers, field); set {
			m.noteDifference(at, "is dropped: it would have no effect")
		}
	}
}

// validateConfig validates a translated config with nodefit's own decoder, and reports each error at its location
// in the old settings.
func validateConfig[Config any](m *nfdImport, layers []*yamlfile.Document, c Component, decode func(*yamlfile.Document) (Config, error)) {
	if len(m.errs) > 0 || c.Config == nil {
		return
	}
	document, err := c.document()
	if err == nil {
		_, err = decode(document)
	}
	for _, fault := range yamlfile.Faults(err) {
		at, set := origin(layers, fault.Field)
		if !set {
			at = location{layers[0], fault.Field}
		}
		m.refuse(at, "%s", fault.Reason)
	}
}

// document returns the config file that the chart would write.
func (c Component) document() (*yamlfile.Document, error) {
	data, err := json.Marshal(c.Config)
	if err != nil {
		return nil, err
	}
	documents, err := yamlfile.Parse("", data)
	if err != nil {
		return nil, err
	}
	return documents[0], nil
}

// treeOf returns a program's settings as nested maps.
func treeOf[Config config.Config | discovery.Config](settings *Config) (tree map[string]any) {
	data, err := json.Marshal(settings)
	if err := errors.Join(err, json.Unmarshal(data, &tree)); err != nil {
		panic(err) // Both types are plain data.
	}
	return tree
}

// withoutDefaults removes from tree every value that equals its default, and returns the rest, or nil.
func withoutDefaults(tree, defaults map[string]any) map[string]any {
	for key, value := range tree {
		branch, isBranch := value.(map[string]any)
		defaultBranch, defaultIsBranch := defaults[key].(map[string]any)
		isDefault := reflect.DeepEqual(value, defaults[key])
		if !isDefault && isBranch && defaultIsBranch {
			rest := withoutDefaults(branch, defaultBranch) // This edits the branch in place.
			isDefault = rest == nil
		}
		if isDefault {
			delete(tree, key)
		}
	}
	if len(tree) == 0 {
		return nil
	}
	return tree
}
