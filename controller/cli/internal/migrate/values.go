package migrate

import (
	"slices"

	"go.yaml.in/yaml/v3"

	"github.com/nodefit/nodefit/controller/cli/internal/helm"
	"github.com/nodefit/nodefit/internal/yamlfile"
)

// This file finds an old tool's config files in a Helm release's values. The chart may be anybody's, so a file is recognised by its
// content: the keys at its top (program.keys), and one more word that other files are unlikely to have (program.marker).

// inValues looks for a program's containers and config files in a release's values. If it finds any, it sets release.hasToolSettings,
// which marks the release as the old tool's.
//
// Each step marks the values that it uses as read. Later steps skip those, and a note tells the user of the values that stay unread.
func (r *importer) inValues(p *program, release *release) (found searchResult) {
	if p.nfdSection != "" { // The program is part of Node Feature Discovery (NFD), whose own chart has a known layout.
		found = r.inNFDChart(p, release)
	}
	if len(found.containers) == 0 { // The layout is not known, so search by shape.
		// Containers go first. Their arguments are then read already, and cannot be taken for config files.
		found.containers = r.containersInValues(p, release)
		found.files = r.filesInValues(p, release)
	}
	// A device plugin's chart may supply the image itself, so that no value names it. Assume a container if the release has the plugin's
	// config file or its name.
	isPluginsRelease := p.isDevicePlugin() && (len(found.files) > 0 || release.isNamed(p.names))
	if len(found.containers) == 0 && isPluginsRelease {
		found.containers = r.impliedContainer(release)
	}
	if len(found.containers)+len(found.files) > 0 {
		release.hasToolSettings = true
	}
	return found
}

// isDevicePlugin is false for NFD's programs, and for the nameless stand-in with which the import searches for NFD's rule files.
func (p *program) isDevicePlugin() bool { return p.nfdSection == "" && len(p.names) > 0 }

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
	// Text that is not YAML is an error only in the old tool's own release. Another chart's text may be anything.
	if release.isNamed(p.names) || release.hasToolSettings {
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
