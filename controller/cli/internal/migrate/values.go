package migrate

import (
	"slices"

	"go.yaml.in/yaml/v3"

	"github.com/nodefit/nodefit/controller/cli/internal/helm"
	"github.com/nodefit/nodefit/internal/yamlfile"
)

// This file finds an old tool's config files in a Helm release's values. The chart may be anybody's, so a file is recognised by its
// content: the keys at its top (program.keys), and one more word that other files are unlikely to have (program.marker).

// inValues looks for a program's containers and config files in a release's values. If it finds any, it sets release.hasToolSettings.
func (r *importer) inValues(p *program, release *release) (found searchResult) {
	if p.nfdSection != "" { // The program is part of Node Feature Discovery (NFD).
		found = r.inNFDChart(p, release)
	}
	if len(found.containers) == 0 { // The chart is not NFD's own, so search by shape.
		// Look for containers first, so that their arguments are not taken for config files.
		found.containers = r.containersInValues(p, release)
		found.files = r.filesInValues(p, release)
	}
	// A device plugin's chart runs the plugin even if the values do not name its image. That does not apply to NFD's programs,
	// which share one chart, nor to the search for NFD's rule files, which uses a program with no names.
	isDevicePlugin := p.nfdSection == "" && len(p.names) > 0
	isItsRelease := len(found.files) > 0 || release.isNamed(p.names)
	if len(found.containers) == 0 && isDevicePlugin && isItsRelease {
		found.containers = r.impliedContainer(release)
	}
	if len(found.containers)+len(found.files) > 0 {
		release.hasToolSettings = true
	}
	return found
}

// filesInValues returns the program's config files, wherever they are in the values.
func (r *importer) filesInValues(p *program, release *release) (files []*configFile) {
	release.walk(func(value nestedValue) (descend bool) {
		for _, document := range r.configsAt(p, release, value) {
			files = append(files, &configFile{Document: document, foundIn: release.id, key: value.key})
		}
		return true
	})
	return files
}

// configsAt returns the config files that one value holds, as text or as YAML, and marks them as read.
func (r *importer) configsAt(p *program, release *release, value nestedValue) []*yamlfile.Document {
	if p.marker == "" && !containsAny(value.key, p.names) {
		return nil // With no marker, only the key's name can tell the program's file from others.
	}
	switch {
	case value.node.Kind == yaml.ScalarNode && p.looksLikeConfig(value.node.Value): // config: "devices: [{groups: ...}]"
		return r.configsInText(p, release, value.node)
	case p.isList && p.isMarkedList(value.node): // config: [{devicematch: ...}], for a program whose whole file is a list
		release.read[value.node] = true
		return []*yamlfile.Document{release.Part(value.node)}
	case p.hasMarkedList(value.node): // {image: ..., devices: [{groups: ...}]}
		return []*yamlfile.Document{release.readKeys(value.node, p.keys)}
	}
	return nil
}

// configsInText parses a text value as YAML, and returns the documents in it that are the program's config files.
func (r *importer) configsInText(p *program, release *release, text *yamlNode) (configs []*yamlfile.Document) {
	documents, err := release.Part(text).Embedded("", text.Value)
	if release.isNamed(p.names) || release.hasToolSettings { // Ignore errors in another chart's text, which need not be YAML.
		r.fail(err) // A nil error is no failure.
	}
	for _, document := range documents {
		if p.isConfig(document) {
			configs = append(configs, document)
			release.read[text] = true
		}
	}
	return configs
}

// readKeys makes a document of some of a mapping's keys, since a config file's keys may stand among the chart's own.
func (r *release) readKeys(mapping *yamlNode, keys []string) *yamlfile.Document {
	config := &yamlNode{Kind: yaml.MappingNode, Line: mapping.Line}
	for pair := range slices.Chunk(mapping.Content, 2) {
		key, value := pair[0], pair[1]
		if slices.Contains(keys, key.Value) {
			config.Content = append(config.Content, key, value)
			r.read[value] = true
		}
	}
	return r.Part(config)
}

// hasMarkedList reports whether one of the config file's keys is in a mapping, and holds a list whose first item has the marker.
func (p *program) hasMarkedList(mapping *yamlNode) bool {
	for _, key := range p.keys {
		if p.isMarkedList(helm.Member(mapping, key)) {
			return true
		}
	}
	return false
}

// isMarkedList reports whether a value is a list whose first item has the program's marker as a key.
func (p *program) isMarkedList(value *yamlNode) bool {
	items := helm.Items(value)
	return p.marker != "" && len(items) > 0 && helm.Member(items[0], p.marker) != nil
}

func hasAnyKey(mapping *yamlNode, keys ...string) bool {
	return slices.ContainsFunc(keys, func(key string) bool { return helm.Member(mapping, key) != nil })
}
