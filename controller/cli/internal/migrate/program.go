package migrate

import (
	"path"
	"slices"
	"strings"

	"github.com/nodefit/nodefit/controller/cli/internal/helm"
	"github.com/nodefit/nodefit/internal/yamlfile"
)

// The user gives import any mix of workloads, ConfigMaps, config files and Helm values. This file finds an old tool's containers
// and config files among them, and works out which container reads which file.
//
// A container "mounts" the files in its pod's ConfigMaps, or in the Helm values or NicClusterPolicy that describe it. A "standalone"
// file was given by itself, so nothing says which container it belongs to.

// A program describes how to recognise one of the old tools in manifests.
type program struct {
	// names identify the program's container: its name, image or command contains one of them. The first is used in messages.
	names []string
	// keys identify the program's config file: it has one of them at its top or, if isList is set, in one of its items.
	keys   []string
	isList bool
	// marker is a word that the config file has besides a key, such as groups. It tells the file from others with a key such as devices.
	marker string
	// configFlag is the flag that names the config file.
	configFlag string
	// inlineFlag, if set, is a flag that can be used instead of the config file.
	inlineFlag string
	// nicPolicyKey, if set, is the program's key in the spec of a NicClusterPolicy, from NVIDIA's network operator.
	nicPolicyKey string
	// nfdSection, if set, is the key of the program's values in Node Feature Discovery's chart, such as master.
	nfdSection string
	// chartFlags maps a key in that section to the flag that the chart makes of it.
	chartFlags map[string]string
}

// A programInstance is one configured copy of a program: a container, and the config file that it reads. Either part may be missing.
type programInstance struct {
	container container
	config    *yamlfile.Document
}

// A configFile is a standalone file, a key of a ConfigMap, or part of a chart's values.
type configFile struct {
	*yamlfile.Document
	// foundIn identifies the ConfigMap, the Helm release or the NicClusterPolicy that has the file. It is empty for a standalone file.
	foundIn string
	// key is the file's key in the ConfigMap or the values.
	key string
	// configMapObject is the ConfigMap itself, if the file is in one.
	configMapObject *yamlfile.Document
	// used is true once a container is known to read the file.
	used bool
}

// A searchResult has a program's containers and config files, not yet paired.
type searchResult struct {
	containers []container
	files      []*configFile
}

func (f *searchResult) add(more searchResult) {
	f.containers = append(f.containers, more.containers...)
	f.files = append(f.files, more.files...)
}

// isMounted reports whether any of the containers mounts a file.
func (f *searchResult) isMounted(file *configFile) bool {
	for _, c := range f.containers {
		if c.mounts(file) {
			return true
		}
	}
	return false
}

// instances pairs a program's containers with the config files that they read.
// A file that no container reads or mounts is an instance by itself.
func (r *importer) instances(p *program) (all []programInstance) {
	found := r.find(p)
	for _, c := range found.containers {
		r.inputs.containers = append(r.inputs.containers, c)
		all = append(all, r.instancesOf(p, c, found.files)...)
	}
	for _, file := range found.files {
		if file.used {
			continue
		}
		if found.isMounted(file) {
			r.noteDifference(location{Document: file.Document}, "%s is ignored: --%s names another file", file.key, p.configFlag)
		} else {
			all = append(all, programInstance{config: file.Document})
		}
	}
	return all
}

// find looks for a program in all the inputs.
func (r *importer) find(p *program) (found searchResult) {
	for _, document := range r.inputs.documents {
		switch document.Text("kind") {
		case "DaemonSet", "Deployment":
			found.containers = append(found.containers, r.containersIn(p, document)...)
		case "ConfigMap":
			found.files = append(found.files, r.filesIn(p, document)...)
		case "NicClusterPolicy", "NicNodePolicy":
			if p.nicPolicyKey != "" {
				found.add(r.inNICPolicy(p, document))
			}
		case "": // The document is not a Kubernetes object.
			if p.isConfig(document) {
				found.files = append(found.files, &configFile{Document: document})
				r.inputs.read[document] = true
			}
		}
	}
	for _, release := range r.inputs.releases {
		// A document with no kind may be a config file or a values file, so it is in both lists. It is a config file if it has been
		// read, although no settings have been taken from it as values.
		wasReadAsConfig := release.isValuesFile() && r.inputs.read[release.Document] && !release.hasToolSettings
		if !wasReadAsConfig {
			found.add(r.inValues(p, release))
		}
	}
	return found
}

// isConfig reports whether a document is one of the program's config files.
func (p *program) isConfig(document *yamlfile.Document) bool {
	if !p.isList {
		return slices.ContainsFunc(p.keys, document.HasKey)
	}
	if !document.IsList() {
		return false
	}
	tree, _ := document.Tree() // Decoding reports any fault.
	for _, item := range helm.Items(tree) {
		if slices.ContainsFunc(p.keys, document.Part(item).HasKey) {
			return true
		}
	}
	return false
}

// instancesOf returns an instance for each file that a container reads or, if it reads none, one instance with no file.
func (r *importer) instancesOf(p *program, c container, files []*configFile) (all []programInstance) {
	if c.runsShellScript() {
		c.flag("c") // Mark the script as read, so that the next note is the only one about it.
		r.noteLoss(c.at, "is started by a shell, whose script is not read for flags")
	}
	own := c.reads(p, files)
	if len(own) == 0 {
		r.noteMissingConfigMaps(&c)
		return []programInstance{{container: c}}
	}
	if len(own) > 1 && c.mounts(own[0]) { // own is never a mix of mounted and standalone files, so the first stands for all.
		r.noteDifference(c.at, "may read any of %d config files, so all of them are imported for its nodes", len(own))
	}
	for _, file := range own {
		file.used = true
		all = append(all, programInstance{c, file.Document})
	}
	return all
}

// reads picks the config files that the container reads. It returns the first of these that is not empty: the mounted files that have
// the name in its config flag, all the mounted files, and the standalone files.
func (c *container) reads(p *program, files []*configFile) []*configFile {
	name := path.Base(lastOf(c.flag(p.configFlag)).value)
	inWorkload := c.foundIn == ""
	needsNoFile := !inWorkload && len(c.flag(p.inlineFlag)) > 0 // The values or the policy that describe it have its settings, as flags.
	var named, mounted, standalone []*configFile
	for _, file := range files {
		switch {
		case c.mounts(file) && file.key == name:
			named = append(named, file)
		case c.mounts(file):
			mounted = append(mounted, file)
		case file.foundIn == "" && !needsNoFile:
			standalone = append(standalone, file)
		}
	}
	switch {
	case len(named) > 0:
		return named
	case len(mounted) > 0:
		return mounted
	}
	return standalone
}

// mounts reports whether the container mounts a file, as the top of this file defines that.
func (c *container) mounts(f *configFile) bool {
	if f.configMapObject == nil {
		return f.foundIn != "" && f.foundIn == c.foundIn
	}
	for _, name := range c.configMaps() {
		if helm.Refers(c.at.Document, "ConfigMap", name, f.configMapObject) {
			return true
		}
	}
	return false
}

func (c *container) runsShellScript() bool {
	return slices.ContainsFunc(c.commandLine, func(w *setting) bool { return w.value == "-c" })
}

func (r *importer) noteMissingConfigMaps(c *container) {
	for _, name := range c.configMaps() {
		isReferenced := func(d *yamlfile.Document) bool { return helm.Refers(c.at.Document, "ConfigMap", name, d) }
		if !slices.ContainsFunc(r.inputs.documents, isReferenced) {
			r.noteLoss(c.at, "its pod mounts the ConfigMap %s, which is not among the files", name)
		}
	}
}

func containsAny(text string, words []string) bool {
	return slices.ContainsFunc(words, func(word string) bool { return strings.Contains(text, word) })
}
