package migrate

import (
	"regexp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodefit/nodefit/controller/cli/internal/helm"
)

// An old device plugin's pod may have an init container that installs CNI programs, such as sriov-cni. nodefit does not replace that,
// so the import warns the user to keep it.

// cniInstaller matches the name, image or paths of a container that installs CNI programs, such as sriov-cni or /opt/cni/bin.
var cniInstaller = regexp.MustCompile(`(?i)cni/bin|-cni\b|\bcni-`)

// noteCNIInstallers names the init containers of a pod that install CNI programs, and reports whether the pod has other init containers.
func (r *importer) noteCNIInstallers(podAt location, pod *corev1.PodSpec) (hasOthers bool) {
	hostPaths := map[string]string{}
	for _, volume := range pod.Volumes {
		if volume.HostPath != nil {
			hostPaths[volume.Name] = volume.HostPath.Path
		}
	}
	for i := range pod.InitContainers {
		c := &pod.InitContainers[i]
		words := slices.Concat([]string{c.Name, c.Image}, c.Command, c.Args)
		for _, mount := range c.VolumeMounts {
			words = append(words, mount.MountPath, hostPaths[mount.Name])
		}
		if slices.ContainsFunc(words, cniInstaller.MatchString) {
			r.noteCNIInstaller(podAt.in(".initContainers[%d]", i), c.Name)
		} else {
			hasOthers = true
		}
	}
	return hasOthers
}

// noteCNIInstallersInValues is noteCNIInstallers for a chart's values, where init containers are a list or a mapping by name.
func (r *importer) noteCNIInstallersInValues(release *release) {
	check := func(name string, container *yamlNode) {
		if cniInstaller.MatchString(name + " " + allText(container)) {
			release.read[container] = true // This keeps it from being reported as a value that the import has not read.
			r.noteCNIInstaller(location{Document: release.Part(container)}, name)
		}
	}
	release.walk(func(value nestedValue) (descend bool) {
		if value.key != "initContainers" && value.key != "extraInitContainers" {
			return true
		}
		for name, container := range helm.Members(value.node) {
			check(name, container)
		}
		for _, container := range helm.Items(value.node) {
			check(helm.Text(container, "name"), container)
		}
		return false
	})
}

func (r *importer) noteCNIInstaller(at location, name string) {
	r.noteDifference(at,
		"keep the container %.64s, in a DaemonSet of its own: it installs CNI programs, which nodefit does not, and new nodes need them",
		name)
}
