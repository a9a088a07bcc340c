package helm

import (
	"cmp"
	"encoding/base64"

	"go.yaml.in/yaml/v3"

	"github.com/nodefit/nodefit/internal/yamlfile"
)

// readFlux merges the values of a Flux HelmRelease in Flux's order: the ConfigMaps and Secrets of valuesFrom, then the inline values,
// and last the valuesFrom entries with a targetPath, each of which sets one value. inputs are all of the user's documents.
func (r *Release) readFlux(spec *yaml.Node, inputs []*yamlfile.Document) {
	r.Chart = cmp.Or(Text(spec, "chart", "spec", "chart"), Text(spec, "chartRef", "name"))
	references := Items(Member(spec, "valuesFrom"))
	for _, reference := range references {
		if Text(reference, "targetPath") == "" {
			text := r.referencedText(reference, inputs)
			// The text is in another document, so its faults are reported at the line of the reference.
			values := r.parseText(quoted(text, reference.Line))
			r.Values = merge(r.Values, values)
		}
	}
	r.Values = merge(r.Values, Member(spec, "values"))
	for _, reference := range references {
		if target := Text(reference, "targetPath"); target != "" {
			if text := r.referencedText(reference, inputs); text != "" {
				r.set(target, parameter(text, false /* forceString */, reference.Line))
			}
		}
	}
	// Flux also uses these two sources, which cannot be followed here.
	if patches := Member(spec, "postRenderers"); len(Items(patches)) > 0 {
		r.noteMissing(patches, "postRenderers are not applied")
	}
	for _, file := range Items(Member(spec, "chart", "spec", "valuesFiles")) {
		r.noteMissing(file, "the chart's file %.80s is not read", file.Value)
	}
}

// referencedText returns the text in the ConfigMap or Secret that an entry of valuesFrom names.
// If the text cannot be read, it records why and returns "".
func (r *Release) referencedText(reference *yaml.Node, inputs []*yamlfile.Document) string {
	kind, name := Text(reference, "kind"), Text(reference, "name")
	key := cmp.Or(Text(reference, "valuesKey"), "values.yaml")
	for _, source := range inputs {
		if !Refers(r.Document, kind, name, source) { // The source has another kind, name or namespace.
			continue
		}
		text := source.Text("data", key)
		if kind == "Secret" {
			decoded, err := base64.StdEncoding.DecodeString(text)
			if err != nil || source.HasKey("sops") { // SOPS adds that key to a file that it encrypts.
				r.noteMissing(reference, "%.80s of the Secret %.80s is encrypted, or is not base64", key, name)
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
		r.noteIgnored(reference, "its optional values in the %.20s %.80s are not among the files", kind, name)
	} else {
		r.noteMissing(reference, "its values in %.80s of the %.20s %.80s are not among the files", key, kind, name)
	}
	return ""
}
