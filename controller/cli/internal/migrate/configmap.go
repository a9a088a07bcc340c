package migrate

import (
	"maps"
	"slices"
	"strings"

	"github.com/nodefit/nodefit/internal/yamlfile"
)

type configMap struct {
	Data       map[string]string `json:"data"`
	BinaryData map[string]string `json:"binaryData"`
}

// openConfigMap returns a ConfigMap's data. It records all the keys as unread, so that a note can name those that the import
// never passes to markKeyRead.
func (in *inputs) openConfigMap(document *yamlfile.Document) (map[string]string, error) {
	var c configMap
	if _, err := document.DecodeForeign(&c); err != nil {
		return nil, err
	}
	if _, opened := in.unreadKeys[document]; !opened {
		in.unreadKeys[document] = slices.Concat(slices.Sorted(maps.Keys(c.Data)), slices.Sorted(maps.Keys(c.BinaryData)))
	}
	return c.Data, nil
}

// markKeyRead records that the import has used one key of a ConfigMap, and therefore the ConfigMap itself.
func (in *inputs) markKeyRead(document *yamlfile.Document, key string) {
	in.read[document] = true
	in.unreadKeys[document] = slices.DeleteFunc(in.unreadKeys[document], func(other string) bool { return other == key })
}

// withEmbeddedManifests returns the documents together with the manifests that ConfigMaps among them hold as text, as those of
// Cluster API's ClusterResourceSets do. It does not look for ConfigMaps within ConfigMaps.
func (in *inputs) withEmbeddedManifests(documents []*yamlfile.Document) (all []*yamlfile.Document) {
	for _, document := range documents {
		all = append(all, document)
		if document.Text("kind") != "ConfigMap" {
			continue
		}
		texts, _ := in.openConfigMap(document) // filesIn reports the faults of the ConfigMap and of its texts.
		for _, key := range slices.Sorted(maps.Keys(texts)) {
			inner, _ := document.Embedded("data."+key, texts[key])
			if len(inner) > 0 && isManifest(inner[0]) {
				all = append(all, inner...)
				in.markKeyRead(document, key)
			}
		}
	}
	return all
}

func isManifest(document *yamlfile.Document) bool {
	return document.Text("apiVersion") != "" && document.Text("kind") != "" && document.HasKey("metadata")
}

// filesIn returns the config files of the old tool p that a ConfigMap holds.
func (r *importer) filesIn(p *program, document *yamlfile.Document) (files []*configFile) {
	texts, err := r.inputs.openConfigMap(document)
	r.fail(err)
	for _, key := range slices.Sorted(maps.Keys(texts)) {
		inner, err := document.Embedded("data."+key, texts[key])
		if p.looksLikeConfig(texts[key]) { // Ignore errors in another program's file, which need not be YAML.
			r.fail(err)
		}
		for _, file := range inner {
			if p.isConfig(file) {
				name := document.Text("metadata", "name")
				files = append(files, &configFile{Document: file, foundIn: name, key: key, configMapObject: document})
				r.inputs.markKeyRead(document, key)
			}
		}
	}
	return files
}

// looksLikeConfig reports whether a text has one of the keys that identify the program's config file, and also its marker, a further word
// that such a file contains. Unlike isConfig, it works on invalid YAML.
func (p *program) looksLikeConfig(text string) bool {
	return containsAny(text, p.keys) && strings.Contains(text, p.marker)
}
