package migrate

import (
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/nodefit/nodefit/controller/cli/internal/helm"
	"github.com/nodefit/nodefit/internal/yamlfile"
)

// inNFDChart reads a program's section of NFD's own chart, which may be another chart's dependency.
func (r *recorder) inNFDChart(p *program, release *release) (found finds) {
	release.walk(func(at place) bool {
		if !release.isNFDSection(p, at) {
			return true
		}
		c := release.container(at)
		c.words = append(release.takeChartFlags(p, at.node), c.words...)
		r.completeContainer(&c, release, place{node: at.node})
		found.containers = append(found.containers, c)
		for _, document := range r.takeConfig(release, at.node) {
			found.files = append(found.files, &configFile{Document: document, configMap: release.id})
		}
		return false
	})
	return found
}

// isNFDSection tells a program's section from one of the same name in another chart, such as Redis's master.
func (r *release) isNFDSection(p *program, at place) bool {
	if at.key != p.section || at.Kind != yaml.MappingNode {
		return false
	}
	if r.isNamed(nfdNames) || isInNFDDependency(at) {
		return true
	}
	if config := helm.Member(at.node, "config"); config != nil && p.isConfig(r.Part(config)) {
		return true
	}
	for key := range p.chartFlags {
		if r.isBare() && hasAnyKey(at.node, key) {
			return true
		}
	}
	return false
}

// isInNFDDependency reports whether the mapping around a section is under one of NFD's names.
func isInNFDDependency(section place) bool {
	if len(section.around) < 2 {
		return false
	}
	chart, parent := section.around[0], section.around[1]
	for _, name := range nfdNames {
		if helm.Member(parent, name) == chart {
			return true
		}
	}
	return false
}

// takeChartFlags returns the flags that the chart makes of a section's values.
func (r *release) takeChartFlags(p *program, section *node) (flags []*setting) {
	for key, value := range helm.Members(section) {
		flag := p.chartFlags[key]
		if flag == "" {
			continue
		}
		r.read[value] = true
		// Skip an empty or false value: the chart passes no flag for it, so the config file's setting stays.
		if text := strings.Join(strings.Fields(allText(value)), ","); text != "" && text != "false" {
			flags = append(flags, r.setting("", "-"+flag+"="+text, value))
		}
	}
	return flags
}

// takeConfig returns a section's config file, which may be YAML or text.
func (r *recorder) takeConfig(release *release, section *node) []*yamlfile.Document {
	config := release.take(section, "config")
	switch {
	case config == nil:
		return nil
	case config.Kind == yaml.ScalarNode:
		return r.parse(*release.setting("", config.Value, config))
	}
	return []*yamlfile.Document{release.Part(config)}
}
