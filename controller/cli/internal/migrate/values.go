package migrate

import (
	"slices"

	"go.yaml.in/yaml/v3"

	"github.com/nodefit/nodefit/controller/cli/internal/helm"
	"github.com/nodefit/nodefit/internal/yamlfile"
)

// inValues looks for a program's containers and config files in a release's values. If it finds any, it marks the release as used.
func (r *recorder) inValues(p *program, release *release) (found finds) {
	if p.section != "" { // It is one of NFD's programs.
		found = r.inNFDChart(p, release)
	}
	if len(found.containers) == 0 {
		// Look for containers first, so that their arguments are not taken for config files.
		found.containers = r.containersInValues(p, release)
		found.files = r.filesInValues(p, release)
	}
	// A device plugin has a chart of its own, which runs its container even if the values do not describe one.
	// NFD's programs have a section of one chart instead, and the rule files in custom.d have no name to go by.
	hasOwnChart := p.section == "" && len(p.names) > 0
	isItsRelease := len(found.files) > 0 || release.isNamed(p.names)
	if len(found.containers) == 0 && hasOwnChart && isItsRelease {
		found.containers = r.impliedContainer(release)
	}
	if len(found.containers)+len(found.files) > 0 {
		release.hasToolSettings = true
	}
	return found
}

func (r *recorder) filesInValues(p *program, release *release) (files []*configFile) {
	release.walk(func(at place) bool {
		for _, document := range r.configsAt(p, release, at) {
			files = append(files, &configFile{Document: document, configMap: release.id, key: at.key})
		}
		return true
	})
	return files
}

// configsAt returns the config files that one value holds, as text or as YAML, and marks them as read.
// It recognises them by the program's marker, a word that other programs' files are unlikely to have.
func (r *recorder) configsAt(p *program, release *release, at place) []*yamlfile.Document {
	if p.marker == "" && !containsAny(at.key, p.names) {
		return nil // With no marker, only the key's name can tell the program's file from others.
	}
	switch {
	case at.Kind == yaml.ScalarNode && p.looksLikeConfig(at.Value): // config: "devices: [{groups: ...}]"
		return r.configsInText(p, release, at.yamlNode)
	case p.isList && p.isMarkedList(at.yamlNode):
		release.taken[at.yamlNode] = true
		return []*yamlfile.Document{release.Part(at.yamlNode)}
	case p.hasMarkedList(at.yamlNode):
		return []*yamlfile.Document{release.takeKeys(at.yamlNode, p.keys)}
	}
	return nil
}

func (r *recorder) configsInText(p *program, release *release, text *yamlNode) (configs []*yamlfile.Document) {
	documents, err := release.Part(text).Embedded("", text.Value)
	if release.isNamed(p.names) || release.hasToolSettings { // Ignore errors in another chart's text, which need not be YAML.
		r.fail(err)
	}
	for _, document := range documents {
		if p.isConfig(document) {
			configs = append(configs, document)
			release.taken[text] = true
		}
	}
	return configs
}

// takeKeys makes a document of some of a mapping's keys, since a config file's keys may stand among the chart's own.
func (r *release) takeKeys(mapping *yamlNode, keys []string) *yamlfile.Document {
	config := &yamlNode{Kind: yaml.MappingNode, Line: mapping.Line}
	for pair := range slices.Chunk(mapping.Content, 2) {
		key, value := pair[0], pair[1]
		if slices.Contains(keys, key.Value) {
			config.Content = append(config.Content, key, value)
			r.taken[value] = true
		}
	}
	return r.Part(config)
}

// hasMarkedList reports whether a mapping has, under a key of the program's config file, a list that starts with the marker.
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
