package migrate

import (
	"cmp"
	"slices"

	"go.yaml.in/yaml/v3"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodefit/nodefit/controller/cli/internal/helm"
)

// This file finds the old tool's container in a chart's values.

// The keys under which charts take a container's arguments and its variables.
var (
	wordKeys = []string{"command", "args", "extraArgs"}
	envKeys  = []string{"env", "extraEnv", "extraEnvs"}
)

func looksLikeContainer(value *yamlNode) bool {
	return hasAnyKey(value, "image", "command", "args", "extraArgs", "env")
}

// containersInValues returns the containers whose image, command or flags are the program's.
func (r *recorder) containersInValues(p *program, release *release) (found []container) {
	release.walk(func(at place) bool {
		if !looksLikeContainer(at.yamlNode) {
			return true
		}
		c := release.container(at)
		if c.runs(p, allText(helm.Member(at.yamlNode, "image"))+allText(helm.Member(at.yamlNode, "command"))) {
			r.completeContainer(&c, release, at)
			found = append(found, c)
		}
		return true
	})
	return found
}

// impliedContainer finds the container in a release that is known to be the program's. The values need not name the image,
// which the chart may supply. It takes the first mapping that looks like a container, or else the top of the values if that
// selects nodes. It returns at most one container.
func (r *recorder) impliedContainer(release *release) []container {
	var first place
	release.walk(func(at place) bool {
		if first.yamlNode == nil && looksLikeContainer(at.yamlNode) {
			first = at
		}
		keepLooking := first.yamlNode == nil
		return keepLooking
	})
	if first.yamlNode == nil {
		if !hasAnyKey(release.Values, "nodeSelector", "affinity") {
			return nil
		}
		first.yamlNode = release.Values
	}
	c := release.container(first)
	r.completeContainer(&c, release, first)
	return []container{c}
}

// container returns the arguments and variables in a mapping. Charts take either as a list or as a mapping.
func (r *release) container(at place) container {
	c := container{at: location{Document: r.Part(at.yamlNode)}, release: r.id}
	for _, key := range wordKeys {
		words := helm.Member(at.yamlNode, key)
		if words != nil && words.Kind == yaml.ScalarNode {
			c.words = append(c.words, r.setting("", words.Value, words))
		}
		for _, word := range helm.Items(words) {
			c.words = append(c.words, r.setting("", word.Value, word))
		}
		for name, value := range helm.Members(words) {
			c.words = append(c.words, r.setting("", "--"+name+"="+value.Value, value))
		}
	}
	for _, key := range envKeys {
		for _, variable := range helm.Items(helm.Member(at.yamlNode, key)) {
			c.env = append(c.env, r.setting(helm.Text(variable, "name"), helm.Text(variable, "value"), variable))
		}
		for name, value := range helm.Members(helm.Member(at.yamlNode, key)) {
			c.env = append(c.env, r.setting(name, cmp.Or(value.Value, helm.Text(value, "value")), value))
		}
	}
	return c
}

func (r *release) setting(name, value string, at *yamlNode) *setting {
	return &setting{name: name, value: value, at: location{Document: r.Part(at)}}
}

// completeContainer marks a container's values as taken, and adds its pod's node selection and ConfigMaps.
func (r *recorder) completeContainer(c *container, release *release, at place) {
	release.hasToolSettings = true
	r.noteNestedWords(release, at)
	for _, key := range slices.Concat(wordKeys, envKeys, []string{"image"}) {
		release.take(at.yamlNode, key)
	}
	r.decodePodSetting(release, at, "nodeSelector", &c.pod.NodeSelector)
	c.affinityAt = r.decodePodSetting(release, at, "affinity", &c.pod.Affinity).in(".nodeAffinity")
	c.pod.Volumes = release.configMapVolumes()
}

// decodePodSetting decodes the pod's setting under key that is nearest to a container, and returns the setting's location.
// The app-template chart keeps a controller's pod settings under pod, and their defaults under defaultPodOptions.
func (r *recorder) decodePodSetting(release *release, container place, key string, into any) location {
	for _, mapping := range append([]*yamlNode{container.yamlNode}, container.around...) {
		for _, options := range []*yamlNode{mapping, helm.Member(mapping, "pod"), helm.Member(mapping, "defaultPodOptions")} {
			if value := release.take(options, key); value != nil {
				document := release.Part(value)
				r.fail(r.decode(document, into))
				return location{Document: document}
			}
		}
	}
	return location{}
}

// configMapVolumes returns a volume for each ConfigMap that the values mount, in Kubernetes' form or app-template's.
func (r *release) configMapVolumes() (volumes []corev1.Volume) {
	r.walk(func(at place) bool {
		name := helm.Text(at.yamlNode, "configMap", "name")
		if helm.Text(at.yamlNode, "type") == "configMap" {
			name = helm.Text(at.yamlNode, "name")
		}
		if name != "" {
			source := &corev1.ConfigMapVolumeSource{LocalObjectReference: corev1.LocalObjectReference{Name: name}}
			volumes = append(volumes, corev1.Volume{VolumeSource: corev1.VolumeSource{ConfigMap: source}})
		}
		return true
	})
	return volumes
}

// noteNestedWords names each of a container's arguments that is a list or a mapping.
func (r *recorder) noteNestedWords(release *release, container place) {
	for _, key := range wordKeys {
		if words := helm.Member(container.yamlNode, key); words != nil {
			for _, word := range words.Content {
				if word.Kind != yaml.ScalarNode {
					r.noteLoss(location{Document: release.Part(word)}, "an argument in %s is not text, so only the chart can tell what it becomes: import the output of helm get manifest", key)
				}
			}
		}
	}
}
