package migrate

import (
	"cmp"
	"slices"

	"go.yaml.in/yaml/v3"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodefit/nodefit/controller/cli/internal/helm"
)

// This file finds the old tool's container in a Helm release's values. The chart may be anybody's, so any mapping with keys such
// as image or args may be the container. The values that are used are marked as read, and a note later names all the others.

// The keys under which charts take a container's arguments and its variables.
var (
	commandLineKeys = []string{"command", "args", "extraArgs"}
	envKeys         = []string{"env", "extraEnv", "extraEnvs"}
)

func looksLikeContainer(value *yamlNode) bool {
	return hasAnyKey(value, "image", "command", "args", "extraArgs", "env")
}

// containersInValues returns the containers whose image, command or flags are the program's.
func (r *importer) containersInValues(p *program, release *release) (found []container) {
	release.walk(func(value nestedValue) bool {
		if !looksLikeContainer(value.node) {
			return true // The walk goes on into the value's children.
		}
		c := release.newContainer(value)
		description := allText(helm.Member(value.node, "image")) + allText(helm.Member(value.node, "command"))
		if c.runs(p, description) {
			r.completeContainer(&c, release, value)
			found = append(found, c)
		}
		return true
	})
	return found
}

// impliedContainer finds the container in a release that is known to be the program's. The values need not name the image,
// which the chart may supply. It takes the first mapping that looks like a container, or else the top of the values if that
// selects nodes. It returns at most one container.
func (r *importer) impliedContainer(release *release) []container {
	var first nestedValue
	release.walk(func(value nestedValue) bool {
		if first.node == nil && looksLikeContainer(value.node) {
			first = value
		}
		keepLooking := first.node == nil
		return keepLooking
	})
	if first.node == nil {
		if !hasAnyKey(release.Values, "nodeSelector", "affinity") {
			return nil
		}
		first.node = release.Values
	}
	c := release.newContainer(first)
	r.completeContainer(&c, release, first)
	return []container{c}
}

// newContainer makes a container of the arguments and variables in a mapping. Charts write them as a list or as a mapping:
// args: [--domain=a] and args: {domain: a} mean the same.
func (r *release) newContainer(value nestedValue) container {
	c := container{at: location{Document: r.Part(value.node)}, foundIn: r.id}
	for _, key := range commandLineKeys {
		words := helm.Member(value.node, key)
		if words != nil && words.Kind == yaml.ScalarNode {
			c.commandLine = append(c.commandLine, r.newSetting("" /* an argument has no name */, words.Value, words))
		}
		for _, word := range helm.Items(words) {
			c.commandLine = append(c.commandLine, r.newSetting("", word.Value, word))
		}
		for name, flag := range helm.Members(words) {
			c.commandLine = append(c.commandLine, r.newSetting("", "--"+name+"="+flag.Value, flag))
		}
	}
	for _, key := range envKeys {
		variables := helm.Member(value.node, key)
		for _, variable := range helm.Items(variables) { // [{name: A, value: b}]
			c.env = append(c.env, r.newSetting(helm.Text(variable, "name"), helm.Text(variable, "value"), variable))
		}
		for name, variable := range helm.Members(variables) { // {A: b} or {A: {value: b}}
			text := cmp.Or(variable.Value, helm.Text(variable, "value"))
			c.env = append(c.env, r.newSetting(name, text, variable))
		}
	}
	return c
}

// newSetting makes an environment variable or, if name is empty, an argument. at is the node that notes about it point to.
func (r *release) newSetting(name, value string, at *yamlNode) *setting {
	return &setting{name: name, value: value, at: location{Document: r.Part(at)}}
}

// completeContainer marks a container's values as read, and adds its pod's node selection and ConfigMaps.
func (r *importer) completeContainer(c *container, release *release, value nestedValue) {
	release.hasToolSettings = true
	r.noteNestedArguments(release, value)
	for _, key := range slices.Concat(commandLineKeys, envKeys, []string{"image"}) {
		release.readMember(value.node, key)
	}
	r.decodePodSetting(release, value, "nodeSelector", &c.pod.NodeSelector)
	affinityAt := r.decodePodSetting(release, value, "affinity", &c.pod.Affinity)
	c.affinityAt = affinityAt.in(".nodeAffinity")
	c.pod.Volumes = release.configMapVolumes()
}

// decodePodSetting looks for a pod's field, such as nodeSelector, in a container's mapping and then in each mapping that encloses it.
// It decodes the first that it finds, and returns its location. It also looks under pod and defaultPodOptions, where the
// general-purpose app-template chart keeps such fields.
func (r *importer) decodePodSetting(release *release, container nestedValue, key string, into any) location {
	for _, mapping := range append([]*yamlNode{container.node}, container.parents...) {
		for _, options := range []*yamlNode{mapping, helm.Member(mapping, "pod"), helm.Member(mapping, "defaultPodOptions")} {
			if value := release.readMember(options, key); value != nil {
				document := release.Part(value)
				r.fail(r.decode(document, into)) // fail ignores nil.
				return location{Document: document}
			}
		}
	}
	return location{}
}

// configMapVolumes returns a volume for each ConfigMap that the values mount, in Kubernetes' form or app-template's.
func (r *release) configMapVolumes() (volumes []corev1.Volume) {
	r.walk(func(value nestedValue) bool {
		name := helm.Text(value.node, "configMap", "name")
		if helm.Text(value.node, "type") == "configMap" {
			name = helm.Text(value.node, "name")
		}
		if name != "" {
			source := &corev1.ConfigMapVolumeSource{LocalObjectReference: corev1.LocalObjectReference{Name: name}}
			volumes = append(volumes, corev1.Volume{VolumeSource: corev1.VolumeSource{ConfigMap: source}})
		}
		return true
	})
	return volumes
}

// noteNestedArguments adds a note for each of a container's arguments that is a list or a mapping, and so cannot be imported.
func (r *importer) noteNestedArguments(release *release, container nestedValue) {
	for _, key := range commandLineKeys {
		if words := helm.Member(container.node, key); words != nil {
			for _, word := range words.Content {
				if word.Kind != yaml.ScalarNode {
					r.noteLoss(location{Document: release.Part(word)},
						"an argument in %s is not text, so only the chart can tell what it becomes: import the output of helm get manifest",
						key)
				}
			}
		}
	}
}
