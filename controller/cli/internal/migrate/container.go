package migrate

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodefit/nodefit/controller/cli/internal/helm"
	"github.com/nodefit/nodefit/internal/yamlfile"
)

// A container is a container that runs the old tool, as found in a workload, in a chart's values or in an operator's object.
// Looking up a flag or a variable marks it as read, so that a note can name the settings that the import has skipped.
type container struct {
	at location
	// commandLine has the command and its arguments.
	commandLine  []*setting
	env          []*setting
	volumeMounts []corev1.VolumeMount
	pod          corev1.PodSpec
	// affinityAt is where the pod's node affinity is written.
	affinityAt location
	// foundIn identifies the Helm release or the NVIDIA operator's object that describes the container. It is empty for a workload.
	foundIn string
	// unreadFields are the fields of the container and its pod that no import reads.
	unreadFields []string
}

// A setting is a command-line argument or an environment variable, with its location.
type setting struct {
	value string
	at    location
	// name is the variable's name, and is empty for an argument.
	name string
	read bool
}

const podField = "spec.template.spec"

// containersIn returns the containers of a DaemonSet or a Deployment that run the program.
func (r *importer) containersIn(p *program, document *yamlfile.Document) (found []container) {
	var workload struct {
		Spec struct {
			Template corev1.PodTemplateSpec `json:"template"`
		} `json:"spec"`
	}
	if _, err := document.DecodeForeign(&workload); err != nil {
		r.fail(err)
		return nil
	}
	pod, podAt := workload.Spec.Template.Spec, location{document, podField}
	for i := range pod.Containers {
		spec := &pod.Containers[i]
		c := newContainer(podAt.in(".containers[%d]", i), spec)
		description := fmt.Sprint(spec.Name, " ", spec.Image, " ", spec.Command)
		if !c.runs(p, description) {
			continue
		}
		c.pod = pod
		c.affinityAt = podAt.in(".affinity.nodeAffinity")
		c.unreadFields = otherFields(document, i)
		// Init containers that install CNI programs get a note of their own. Any others count as unread.
		if hasOtherInitContainers := r.noteCNIInstallers(podAt, &pod); hasOtherInitContainers {
			c.unreadFields = append(c.unreadFields, "initContainers")
		}
		found = append(found, c)
		r.inputs.read[document] = true
	}
	return found
}

func newContainer(at location, spec *corev1.Container) container {
	c := container{at: at, volumeMounts: spec.VolumeMounts}
	for i, word := range spec.Command {
		c.commandLine = append(c.commandLine, &setting{value: word, at: at.in(".command[%d]", i)})
	}
	for i, word := range spec.Args {
		c.commandLine = append(c.commandLine, &setting{value: word, at: at.in(".args[%d]", i)})
	}
	for i, variable := range spec.Env {
		c.env = append(c.env, &setting{name: variable.Name, value: variable.Value, at: at.in(".env[%d]", i)})
	}
	return c
}

// runs reports whether a container runs the program p. description is the container's name, image and command. If that does not
// name the program, the container still counts if a flag holds the program's settings, as generic-device-plugin's --device does.
// p.inlineFlag is that flag, and p.marker is a word that such settings contain.
func (c *container) runs(p *program, description string) bool {
	if containsAny(description, p.names) {
		return true
	}
	for _, inline := range c.flag(p.inlineFlag) {
		if strings.Contains(inline.value, p.marker) {
			return true
		}
	}
	return false
}

// otherFields returns the fields that no import reads, in a workload's pod and in the container with the given index.
func otherFields(workload *yamlfile.Document, index int) (fields []string) {
	tree, _ := workload.Tree() // Decoding has already reported any fault.
	pod := helm.Member(tree, strings.Split(podField, ".")...)
	parts := []*yamlNode{pod}
	if containers := helm.Items(helm.Member(pod, "containers")); index < len(containers) {
		parts = append(parts, containers[index])
	}
	read := strings.Fields("containers initContainers nodeSelector affinity volumes name image command args env volumeMounts")
	for _, part := range parts {
		for key := range helm.Members(part) {
			if !slices.Contains(read, key) && !slices.Contains(fields, key) {
				fields = append(fields, key)
			}
		}
	}
	return fields
}

// configMaps names the ConfigMaps that the pod has as volumes.
func (c *container) configMaps() (names []string) {
	for _, volume := range c.pod.Volumes {
		if volume.ConfigMap != nil {
			names = append(names, volume.ConfigMap.Name)
		}
	}
	return names
}

// lastOf returns the last setting, which wins when several are given, or the zero value if there is none.
func lastOf(settings []setting) setting {
	if len(settings) == 0 {
		return setting{}
	}
	return settings[len(settings)-1]
}

// variable returns each value of an environment variable, and marks it as read.
func (c *container) variable(name string) (values []setting) {
	for _, variable := range c.env {
		if variable.name == name {
			variable.read = true
			values = append(values, *variable)
		}
	}
	return values
}

// flag returns each value of a flag, written with one dash or two, and with = or a space. It marks the flag as read. An empty name, for a
// flag that the program does not have, matches nothing.
func (c *container) flag(name string) []setting { return c.flagValues(name, false /* isBoolean */) }

// flagValues is like flag. If isBoolean is set, a flag with no value is "true".
func (c *container) flagValues(name string, isBoolean bool) (values []setting) {
	for i, word := range c.commandLine {
		given, value, hasEquals := strings.Cut(word.value, "=")
		isFlag := given == "-"+name || given == "--"+name
		if name == "" || !isFlag {
			continue
		}
		switch {
		case hasEquals:
			values = append(values, setting{value: value, at: word.at})
		case isBoolean:
			values = append(values, setting{value: "true", at: word.at})
		case i+1 < len(c.commandLine): // The value is the next argument.
			c.commandLine[i+1].read = true
			values = append(values, *c.commandLine[i+1])
		default:
			continue // The flag has no value, so it stays unread.
		}
		word.read = true
	}
	return values
}

// unread returns the names of the flags, variables and fields that the import has not read.
func (c *container) unread() (names []string) {
	for _, word := range c.commandLine {
		if flag, _, _ := strings.Cut(word.value, "="); !word.read && strings.HasPrefix(flag, "-") {
			names = append(names, fmt.Sprintf("%.64s", flag))
		}
	}
	for _, variable := range c.env {
		if !variable.read {
			names = append(names, "$"+variable.name)
		}
	}
	return append(names, c.unreadFields...)
}

// parse parses a setting whose value is YAML or JSON, such as a --device flag.
func (r *importer) parse(s setting) []*yamlfile.Document {
	documents, err := s.at.Embedded(s.at.field, s.value)
	r.fail(err)
	return documents
}
