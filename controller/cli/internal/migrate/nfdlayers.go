package migrate

import (
	"encoding/json"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/nodefit/nodefit/controller/internal/config"
	"github.com/nodefit/nodefit/internal/discovery"
	"github.com/nodefit/nodefit/internal/yamlfile"
)

// Each of Node Feature Discovery's programs takes its settings in layers: its config file, and then its flags. This file turns
// each layer into a YAML document in the config file's format, so that a note on a setting can name the place that it came from.

// An override is a flag that overrides a key of the config file, as -no-publish overrides core.noPublish.
type override struct {
	flag, key string
	// toYAML formats the flag's value as YAML. It is nil for a boolean flag.
	toYAML func(value string) string
}

// layers returns a program's settings from the weakest to the strongest: its config file, the YAML in its -options flag,
// and then each flag that overrides a key.
func (m *nfdImport) layers(instance programInstance, overrides []override) (layers []*yamlfile.Document) {
	if instance.config != nil {
		layers = append(layers, instance.config)
	}
	if options := lastOf(instance.container.flag("options")); options.value != "" {
		layers = append(layers, m.parse(options)...)
	}
	for _, o := range overrides {
		isBoolean := o.toYAML == nil
		for _, given := range instance.container.flagValues(o.flag, isBoolean) {
			given.value = o.asConfig(given.value)
			layers = append(layers, m.parse(given)...)
		}
	}
	return layers
}

// asConfig returns the config file that has the same effect as the flag's value, such as {core: {noPublish: true}}.
func (o override) asConfig(value string) string {
	if o.toYAML != nil {
		value = o.toYAML(value)
	}
	for _, key := range slices.Backward(strings.Split(o.key, ".")) {
		value = "{" + key + ": " + value + "}"
	}
	return value
}

// asList turns a,b into ["a","b"].
func asList(value string) string {
	items := strings.FieldsFunc(value, func(r rune) bool { return r == ',' })
	for i, item := range items {
		items[i] = strconv.Quote(item)
	}
	return "[" + strings.Join(items, ",") + "]"
}

// origin returns the location of a field in the strongest layer that sets it, or false if no layer does.
func origin(layers []*yamlfile.Document, field string) (_ location, set bool) {
	for _, layer := range slices.Backward(layers) {
		if layer.Has(field) {
			return location{layer, field}, true
		}
	}
	return location{}, false
}

// noteIneffective notes each of the given fields that a layer sets. They are fields that have no effect in nodefit.
func (m *nfdImport) noteIneffective(layers []*yamlfile.Document, fields ...string) {
	for _, field := range fields {
		if at, set := origin(layers, field); set {
			m.noteDifference(at, "is dropped: it would have no effect")
		}
	}
}

// validateConfig checks a translated config file with decode, which is the decoder of the nodefit program that will read the file.
// It reports each error at the place in the old settings that caused it.
func validateConfig[Config any](m *nfdImport, layers []*yamlfile.Document, c Component, decode func(*yamlfile.Document) (Config, error)) {
	if m.hasFailed() || c.Config == nil { // Config is nil if every setting has its default.
		return
	}
	document, err := c.document()
	if err == nil {
		_, err = decode(document)
	}
	for _, fault := range yamlfile.Faults(err) {
		at, set := origin(layers, fault.Field)
		if !set { // Blame the weakest layer. There is one, since some setting differs from its default.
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

// treeOf returns the config of the controller or of the plugin as nested maps.
func treeOf[Config config.Config | discovery.Config](settings *Config) (tree map[string]any) {
	data, err := json.Marshal(settings)
	if err == nil {
		err = json.Unmarshal(data, &tree)
	}
	if err != nil {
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
