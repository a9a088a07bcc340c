package helm

import (
	"cmp"
	"encoding/base64"

	"go.yaml.in/yaml/v3"

	"github.com/nodefit/nodefit/internal/yamlfile"
)

// flux merges valuesFrom in order and then values. An entry with a targetPath overrides both.
func (r *Release) flux(spec *yaml.Node, all []*yamlfile.Document) {
	r.Chart = cmp.Or(Text(spec, "chart", "spec", "chart"), Text(spec, "chartRef", "name"))
	references := Items(Member(spec, "valuesFrom"))
	for _, reference := range references {
		if Text(reference, "targetPath") == "" {
			values := r.parse(quoted(r.referenced(reference, all), reference.Line))
			r.Values = merge(r.Values, values)
		}
	}
	r.Values = merge(r.Values, Member(spec, "values"))
	for _, reference := range references {
		if target := Text(reference, "targetPath"); target != "" {
			if text := r.referenced(reference, all); text != "" {
				r.set(target, parameter(text, false, reference.Line))
			}
		}
	}
	if patches := Member(spec, "postRenderers"); len(Items(patches)) > 0 {
		r.miss(patches, "postRenderers are not applied")
	}
	for _, file := range Items(Member(spec, "chart", "spec", "valuesFiles")) {
		r.miss(file, "the chart's file %.80s is not read", file.Value)
	}
}

// referenced returns the text that an entry of valuesFrom names, or "".
func (r *Release) referenced(reference *yaml.Node, all []*yamlfile.Document) string {
	kind, name := Text(reference, "kind"), Text(reference, "name")
	key := cmp.Or(Text(reference, "valuesKey"), "values.yaml")
	for _, source := range all {
		if !Refers(r.Document, kind, name, source) {
			continue
		}
		text := source.Text("data", key)
		if kind == "Secret" {
			decoded, err := base64.StdEncoding.DecodeString(text)
			if err != nil || source.HasKey("sops") {
				r.miss(reference, "%.80s of the Secret %.80s is encrypted, or is not base64", key, name)
				return ""
			}
			text = cmp.Or(source.Text("stringData", key), string(decoded))
		}
		if text != "" {
			r.Sources = append(r.Sources, Source{source, key})
			return text
		}
	}
	if Text(reference, "optional") == "true" {
		r.ignore(reference, "its optional values in the %.20s %.80s are not among the files", kind, name)
	} else {
		r.miss(reference, "its values in %.80s of the %.20s %.80s are not among the files", key, kind, name)
	}
	return ""
}
