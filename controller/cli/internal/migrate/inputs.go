package migrate

import (
	"fmt"
	"slices"
	"strings"

	"github.com/nodefit/nodefit/controller/cli/internal/helm"
	"github.com/nodefit/nodefit/internal/yamlfile"
)

// inputs are the documents of one import. They also record what the import has read, which means that it has taken settings of the old
// tool, such as Node Feature Discovery, from there. At the end, noteUnread tells the user about everything else.
type inputs struct {
	// documents include the objects that are inside a ConfigMap or a chart's values.
	documents []*yamlfile.Document
	// releases are the Helm releases that the documents declare, and the documents that may be values files.
	releases []*release
	// sources are the ConfigMaps, Secrets and files from which the releases take their values.
	sources []helm.Source

	// read marks the documents that the import has taken settings from.
	read map[*yamlfile.Document]bool
	// unreadKeys maps a ConfigMap to those of its keys that the import has not read.
	unreadKeys map[*yamlfile.Document][]string
	// containers are the old tool's containers, each of which marks its own settings as read.
	containers []container
}

// newInputs unpacks the manifests that ConfigMaps and values hold, and sorts the user's documents by their role:
//   - A document such as a HelmRelease declares releases.
//   - A source, such as a ConfigMap that a HelmRelease names, has been merged into that release's values. It does not count again.
//   - Any other document without a kind may be a values file, and gets a release of its own.
func newInputs(documents []*yamlfile.Document) inputs {
	in := inputs{read: map[*yamlfile.Document]bool{}, unreadKeys: map[*yamlfile.Document][]string{}}
	documents = in.withEmbeddedManifests(documents)
	var declared []*helm.Release
	for _, document := range documents {
		declared = append(declared, helm.Releases(document, documents)...)
	}
	isSource := map[*yamlfile.Document]bool{}
	for _, release := range declared {
		in.sources = append(in.sources, release.Sources...)
		for _, source := range release.Sources {
			isSource[source.Document] = true
		}
	}

	var mayBeValues []*yamlfile.Document
	for _, document := range documents {
		if isSource[document] {
			continue
		}
		in.documents = append(in.documents, document)
		if document.Text("kind") == "" {
			mayBeValues = append(mayBeValues, document)
		}
	}
	for _, release := range declared {
		if !isSource[release.Document] { // A k3s HelmChartConfig declares a release, but is also a source if its HelmChart is given.
			in.addRelease(release)
		}
	}
	for _, document := range mayBeValues {
		in.addRelease(helm.ValuesFile(document))
	}
	return in
}

// addRelease adds a release, and the objects in its values as further documents.
func (in *inputs) addRelease(declared *helm.Release) {
	r := &release{Release: declared, id: fmt.Sprint("release ", len(in.releases)), read: map[*yamlNode]bool{}}
	r.objects = r.readObjects()
	in.releases = append(in.releases, r)
	in.documents = append(in.documents, r.objects...)
}

// noteUnread adds a note for every object, key, flag and value that the import has not read, so that nothing is dropped silently.
// tool is the old tool's name for messages, and names are the words by which its chart or release is recognised.
func (r *importer) noteUnread(tool string, names []string) {
	declaresToolRelease := r.noteUnreadReleases(tool, names)
	r.noteUnreadSources()
	for _, document := range r.inputs.documents {
		if !declaresToolRelease[document] {
			r.noteUnreadDocument(document, tool)
		}
	}
	for i := range r.inputs.containers {
		c := &r.inputs.containers[i]
		if unread := c.unread(); len(unread) > 0 {
			r.noteDifference(c.at, "these set up the old pod, and are skipped: %s", strings.Join(unread, ", "))
		}
	}
}

// noteUnreadReleases notes the unread values of the tool's releases, and returns the documents that declare those releases. A release is
// the tool's if the import has read settings from its values or from an object in them, or if it is named after the tool.
func (r *importer) noteUnreadReleases(tool string, names []string) map[*yamlfile.Document]bool {
	declaresToolRelease := map[*yamlfile.Document]bool{}
	var others []*release
	for _, release := range r.inputs.releases {
		for _, object := range release.objects {
			if r.inputs.read[object] {
				release.hasToolSettings = true
			}
		}
		isNamedAfterTool := !release.isValuesFile() && release.isNamed(names)
		if release.hasToolSettings || isNamedAfterTool {
			declaresToolRelease[release.Document] = true
			r.noteUnreadValues(release, tool)
		} else {
			others = append(others, release)
		}
	}
	// Any other release is reported with its document, by noteUnreadDocument. That skips the documents returned here, so if one of them
	// declares a second chart, the chart needs a note of its own.
	for _, other := range others {
		if declaresToolRelease[other.Document] {
			r.noteDifference(location{Document: other.Document}, "the chart %.80s is skipped: it has no settings of %s", strings.TrimSpace(other.Chart), tool)
		}
	}
	return declaresToolRelease
}

// noteUnreadValues reports a release's faults, its missing and ignored sources, and the values that have not been read.
func (r *importer) noteUnreadValues(release *release, tool string) {
	at := location{Document: release.Document}
	r.fail(release.Err)
	for _, missing := range release.Missing { // These sources could not be read.
		r.note(Note{Error: missing, Lost: true})
	}
	for _, ignored := range release.Ignored { // These were skipped harmlessly, as an optional ConfigMap that is absent is.
		r.note(Note{Error: ignored})
	}
	r.noteCNIInstallersInValues(release)
	if !release.hasToolSettings {
		r.noteLoss(at, "%s has no settings of %s in its values: to import the chart's defaults, give the output of helm get manifest", describe(release.Document), tool)
	} else if unread := release.skippedPaths(); len(unread) > 0 {
		r.noteDifference(at, "the chart's defaults are not read, and these values are skipped: %s", strings.Join(unread, ", "))
	}
}

// noteUnreadSources names the other keys of the ConfigMaps and Secrets that gave values.
func (r *importer) noteUnreadSources() {
	for _, source := range r.inputs.sources {
		if source.Key == "" { // The whole document gave values, so it has no other keys.
			continue
		}
		var unread []string
		tree, _ := source.Tree() // A fault only leaves keys out.
		for _, field := range []string{"data", "stringData", "binaryData"} {
			for key := range helm.Members(helm.Member(tree, field)) {
				if !slices.Contains(r.inputs.sources, helm.Source{Document: source.Document, Key: key}) {
					unread = append(unread, key)
				}
			}
		}
		if len(unread) > 0 {
			r.noteDifference(location{Document: source.Document}, "%s has keys that no release takes its values from, and they are skipped: %s",
				describe(source.Document), strings.Join(unread, ", "))
		}
	}
}

// noteUnreadDocument says why a document has not been read, or which of its keys have not.
func (r *importer) noteUnreadDocument(document *yamlfile.Document, tool string) {
	at, kind := location{Document: document}, document.Text("kind")
	switch {
	case r.inputs.read[document]:
		if keys := r.inputs.unreadKeys[document]; len(keys) > 0 {
			r.noteDifference(at, "%s has keys that are not settings of %s, and are skipped: %s", describe(document), tool, strings.Join(keys, ", "))
		}
	case kind == "":
		r.noteLoss(at, "is neither a config file of this tool, nor its chart's values, nor a Kubernetes object")
	case kind == "NodeFeatureRule" || kind == "NodeFeature":
		r.noteDifference(at, "%s is skipped: nodefit reads this kind as it is, and validate checks it", describe(document))
	case kind == "Kustomization":
		r.noteDifference(at, "%s is skipped: if it patches or generates settings of %s, import the output of kustomize build", describe(document), tool)
	case kind == "ConfigMap" || kind == "DaemonSet" || kind == "Deployment" || helm.Declares(kind):
		r.noteDifference(at, "%s is skipped: it has no settings of %s", describe(document), tool)
	default:
		r.noteDifference(at, "%s is skipped: import does not read this kind for %s", describe(document), tool)
	}
}

// describe returns an object's kind and name. It cuts off overlong ones, since they come from the user's files.
func describe(object *yamlfile.Document) string {
	return strings.TrimSpace(fmt.Sprintf("%.64s %.253s", object.Text("kind"), object.Text("metadata", "name")))
}
