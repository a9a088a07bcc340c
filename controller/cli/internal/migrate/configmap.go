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

// openConfigMap returns a ConfigMap's texts by key. Its keys count as unread until markKeyRead.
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

func (in *inputs) markKeyRead(document *yamlfile.Document, key string) {
	in.read[document] = true
	in.unreadKeys[document] = slices.DeleteFunc(in.unreadKeys[document], func(other string) bool { return other == key })
}

// withEmbeddedManifests adds the manifests that ConfigMaps hold, as those of a ClusterResourceSet do. It goes one level deep.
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

// filesIn returns a program's config files in a ConfigMap.
func (r *recorder) filesIn(p *program, document *yamlfile.Document) (files []*configFile) {
	texts, err := r.openConfigMap(document)
	r.fail(err)
	for _, key := range slices.Sorted(maps.Keys(texts)) {
		inner, err := document.Embedded("data."+key, texts[key])
		if p.looksLikeConfig(texts[key]) { // Ignore errors in another program's file, which need not be YAML.
			r.fail(err)
		}
		for _, file := range inner {
			if p.isConfig(file) {
				files = append(files, &configFile{Document: file, configMap: document.Text("metadata", "name"), key: key, configMapObject: document})
				r.markKeyRead(document, key)
			}
		}
	}
	return files
}

// looksLikeConfig reports whether a text has the words of the program's config file, whether or not it is valid.
func (p *program) looksLikeConfig(text string) bool {
	return containsAny(text, p.keys) && strings.Contains(text, p.marker)
}
