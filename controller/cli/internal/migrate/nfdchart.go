package migrate

import (
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/nodefit/nodefit/controller/cli/internal/helm"
	"github.com/nodefit/nodefit/internal/yamlfile"
)

// inNFDChart finds a program in the values of NFD's own chart, which may be another chart's dependency.
// That chart has a section for each program: the mapping under a key such as master or worker.
func (r *recorder) inNFDChart(p *program, release *release) (found finds) {
	release.walk(func(at place) bool {
		if !release.isNFDSection(p, at) {
			return true
		}
		c := release.container(at)
		c.words = append(release.takeChartFlags(p, at.yamlNode), c.words...)
		sectionAlone := place{yamlNode: at.yamlNode} // Pod settings in the mappings around the section are not this program's.
		r.completeContainer(&c, release, sectionAlone)
		found.containers = append(found.containers, c)
		for _, document := range r.takeConfig(release, at.yamlNode) {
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
	if config := helm.Member(at.yamlNode, "config"); config != nil && p.isConfig(r.Part(config)) {
		return true
	}
	if !r.isBare() {
		return false
	}
	// A values file of its own names no chart, so go by the keys that NFD's chart turns into flags.
	for key := range p.chartFlags {
		if hasAnyKey(at.yamlNode, key) {
			return true
		}
	}
	return false
}

// isInNFDDependency reports whether a section is directly under one of NFD's names, as master is in {nfd: {master: ...}}.
func isInNFDDependency(section place) bool {
	if len(section.around) < 2 {
		return false
	}
	parent, grandparent := section.around[0], section.around[1]
	for _, name := range nfdNames {
		if helm.Member(grandparent, name) == parent {
			return true
		}
	}
	return false
}

// takeChartFlags returns the flags that the chart makes of a section's values. denyLabelNs: [a, b] gives -deny-label-ns=a,b.
func (r *release) takeChartFlags(p *program, section *yamlNode) (flags []*setting) {
	for key, value := range helm.Members(section) {
		flag := p.chartFlags[key]
		if flag == "" {
			continue
		}
		r.taken[value] = true
		text := strings.Join(strings.Fields(allText(value)), ",")
		// Skip an empty or false value: the chart passes no flag for it, so the config file's setting stays.
		if text != "" && text != "false" {
			flags = append(flags, r.setting("", "-"+flag+"="+text, value))
		}
	}
	return flags
}

// takeConfig returns a section's config file, which may be YAML or text.
func (r *recorder) takeConfig(release *release, section *yamlNode) []*yamlfile.Document {
	config := release.take(section, "config")
	switch {
	case config == nil:
		return nil
	case config.Kind == yaml.ScalarNode:
		return r.parse(*release.setting("", config.Value, config))
	}
	return []*yamlfile.Document{release.Part(config)}
}
