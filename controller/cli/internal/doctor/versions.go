package doctor

import (
	"path"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/version"
)

// oldestKubelet is also the chart's kubeVersion.
const oldestKubelet = "1.30"

func checkVersions(f *facts, c *Check) {
	checkKubelets(f, c)
	if f.Controller == nil {
		return
	}
	installed := tagOf(f.Controller.Spec.Template.Spec.Containers[0].Image)
	for _, pod := range f.controllerPods {
		checkPodVersion(c, pod, nameOf(pod), installed)
	}
	for _, s := range f.nodes {
		if s.pod != nil {
			checkPodVersion(c, s.pod, s.Name, installed)
		}
	}
	checkClientVersion(c, f.ClientVersion, installed)
}

// checkKubelets looks only at the nodes that run nodefit.
func checkKubelets(f *facts, c *Check) {
	oldest := version.MustParseGeneric(oldestKubelet)
	for _, s := range f.nodes {
		if s.pod == nil {
			continue
		}
		if v, err := version.ParseGeneric(s.Status.NodeInfo.KubeletVersion); err == nil && v.LessThan(oldest) {
			c.add(Warning, s.Name, "Upgrade it to "+oldestKubelet+" or later.", "the kubelet is %s, which is not supported", v)
		}
	}
}

func checkPodVersion(c *Check, pod *corev1.Pod, where, installed string) {
	tag := tagOf(pod.Spec.Containers[0].Image)
	if tag != "" && installed != "" && tag != installed {
		c.add(Warning, where, "Let the rollout finish. A pod that is not ready blocks it.", "a pod runs version %s, and the installation is at %s", tag, installed)
	}
}

func checkClientVersion(c *Check, client, installed string) {
	ours, err := version.ParseSemantic(client)
	if err != nil || ours.PreRelease() != "" {
		return // A development build has no release version to compare.
	}
	theirs, err := version.ParseSemantic(installed)
	if err != nil {
		return
	}
	if ours.Major() != theirs.Major() || ours.Minor() != theirs.Minor() {
		c.add(Warning, "", "Use the kubectl-nodefit of that release.", "this is kubectl-nodefit %s, which may not decide as the installation's %s does", ours, theirs)
	}
}

// tagOf returns an image's tag. It ignores the registry and the digest, which other webhooks may have changed.
func tagOf(image string) string {
	image, _, _ = strings.Cut(image, "@")
	_, tag, _ := strings.Cut(path.Base(image), ":")
	return tag
}
