package doctor

import (
	"path"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/version"
)

// oldestKubelet is the oldest supported version of Kubernetes. The chart's kubeVersion says the same.
const oldestKubelet = "1.30"

// checkVersions finds kubelets that are too old. It also compares nodefit's pods and this CLI with the installed version,
// which is the image tag in the controller's Deployment.
func checkVersions(f *facts, c *Check) {
	checkKubelets(f, c)
	if f.target.Controller == nil { // No Deployment was found, so the installed version is unknown.
		return
	}
	installed := tagOf(f.target.Controller.Spec.Template.Spec.Containers[0].Image)
	for _, pod := range f.controllerPods {
		checkPodVersion(c, pod, nameOf(pod), installed)
	}
	for _, n := range f.nodes {
		if n.nodePod != nil {
			checkPodVersion(c, n.nodePod, n.Name, installed)
		}
	}
	checkClientVersion(c, f.target.ClientVersion, installed)
}

// checkKubelets warns of unsupported kubelets on the nodes that run nodefit.
func checkKubelets(f *facts, c *Check) {
	oldest := version.MustParseGeneric(oldestKubelet)
	for _, n := range f.nodes {
		if n.nodePod == nil {
			continue
		}
		v, err := version.ParseGeneric(n.Status.NodeInfo.KubeletVersion)
		if err == nil && v.LessThan(oldest) {
			c.add(Warning, n.Name, "the kubelet is %s, which is not supported", v).
				withFix("Upgrade it to " + oldestKubelet + " or later.")
		}
	}
}

func checkPodVersion(c *Check, pod *corev1.Pod, where, installed string) {
	tag := tagOf(pod.Spec.Containers[0].Image)
	if tag != "" && installed != "" && tag != installed {
		c.add(Warning, where, "a pod runs version %s, and the installation is at %s", tag, installed).
			withFix("Let the rollout finish. A pod that is not ready blocks it.")
	}
}

func checkClientVersion(c *Check, client, installed string) {
	clientVersion, err := version.ParseSemantic(client)
	if err != nil || clientVersion.PreRelease() != "" {
		return // A development build has no release version to compare.
	}
	installedVersion, err := version.ParseSemantic(installed)
	if err != nil {
		return
	}
	if clientVersion.Major() != installedVersion.Major() || clientVersion.Minor() != installedVersion.Minor() {
		c.add(Warning, "", "this is kubectl-nodefit %s, which may not decide as the installation's %s does", clientVersion, installedVersion).
			withFix("Use the kubectl-nodefit of that release.")
	}
}

// tagOf returns an image's tag, or "" if it has none. It ignores the registry and the digest, which other webhooks may have changed.
func tagOf(image string) string {
	image, _, _ = strings.Cut(image, "@")
	_, tag, _ := strings.Cut(path.Base(image), ":")
	return tag
}
