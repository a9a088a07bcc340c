package migrate

import (
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/nodefit/nodefit/controller/cli/internal/helm"
	"github.com/nodefit/nodefit/internal/yamlfile"
)

// inNFDChart finds one of Node Feature Discovery's (NFD's) programs in the values of NFD's own chart, which may be another chart's
// dependency. NFD's chart has a section for each program: the mapping under a key such as master or worker. The section gives
// the program's container and its config file. The values that are used are marked as read, since a note names all the others.
func (r *importer) inNFDChart(p *program, release *release) (found searchResult) {
	// walk visits the values from the top down, and descends into a value only if the function returns true.
	release.walk(func(value nestedValue) bool {
		if !release.isNFDSection(p, value) {
			return true
		}
		c := release.newContainer(value)
		c.commandLine = append(release.readChartFlags(p, value.node), c.commandLine...)
		// Leave out the section's parents: a nodeSelector or an affinity further up in the values is not this program's.
		sectionAlone := nestedValue{node: value.node}
		r.completeContainer(&c, release, sectionAlone) // This adds the pod's node selection and ConfigMaps.
		found.containers = append(found.containers, c)
		for _, document := range r.readConfig(release, value.node) {
			found.files = append(found.files, &configFile{Document: document, foundIn: release.id})
		}
		return false
	})
	return found
}

// isNFDSection reports whether a value is the program's section in NFD's chart. The key alone does not tell, because other charts
// have such keys too, as Redis's has master.
func (r *release) isNFDSection(p *program, value nestedValue) bool {
	if value.key != p.nfdSection || value.node.Kind != yaml.MappingNode {
		return false
	}
	if r.isNamed(nfdNames) || isInNFDDependency(value) { // The release or the enclosing key has one of NFD's names.
		return true
	}
	if config := helm.Member(value.node, "config"); config != nil && p.isConfig(r.Part(config)) { // Its config has the program's own keys.
		return true
	}
	if !r.isValuesFile() {
		return false
	}
	// A plain values file names no chart, so go by the keys that NFD's chart turns into flags.
	for key := range p.chartFlags {
		if hasAnyKey(value.node, key) {
			return true
		}
	}
	return false
}

// isInNFDDependency reports whether a section is directly under one of NFD's names, as master is in {nfd: {master: ...}}.
func isInNFDDependency(section nestedValue) bool {
	if len(section.parents) < 2 {
		return false
	}
	parent, grandparent := section.parents[0], section.parents[1] // The nearest comes first.
	for _, name := range nfdNames {
		if helm.Member(grandparent, name) == parent {
			return true
		}
	}
	return false
}

// readChartFlags returns the flags that the chart makes of a section's values. denyLabelNs: [a, b] gives -deny-label-ns=a,b.
func (r *release) readChartFlags(p *program, section *yamlNode) (flags []*setting) {
	for key, value := range helm.Members(section) {
		flag := p.chartFlags[key]
		if flag == "" {
			continue
		}
		r.read[value] = true
		text := strings.Join(strings.Fields(allText(value)), ",")
		// Skip an empty or false value: the chart passes no flag for it, so the config file's setting stays.
		if text != "" && text != "false" {
			flags = append(flags, r.newSetting("", "-"+flag+"="+text, value)) // With no name, a setting is an argument.
		}
	}
	return flags
}

// readConfig returns a section's config file, which may be YAML or text.
func (r *importer) readConfig(release *release, section *yamlNode) []*yamlfile.Document {
	config := release.readMember(section, "config")
	switch {
	case config == nil:
		return nil
	case config.Kind == yaml.ScalarNode: // The file is text, so parse it.
		return r.parse(*release.newSetting("", config.Value, config))
	}
	return []*yamlfile.Document{release.Part(config)}
}
