package migrate

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodefit/nodefit/controller/cli/internal/helm"
	"github.com/nodefit/nodefit/internal/yamlfile"
)

// NVIDIA's network operator runs the RDMA and SR-IOV device plugins from a NicClusterPolicy or NicNodePolicy, here called a NIC policy.
// There is no DaemonSet or ConfigMap to import, so this file builds the plugin's container and config file from that object.

// The keys of the device plugins in the spec of a NIC policy.
const (
	rdmaInNICPolicy  = "rdmaSharedDevicePlugin"
	sriovInNICPolicy = "sriovDevicePlugin"
)

// A nicPolicy is the spec of a NicClusterPolicy or NicNodePolicy, from which NVIDIA's network operator runs device plugins.
type nicPolicy struct {
	RDMA         *nicPolicyPlugin     `json:"rdmaSharedDevicePlugin"`
	SRIOV        *nicPolicyPlugin     `json:"sriovDevicePlugin"`
	NodeSelector map[string]string    `json:"nodeSelector"`
	NodeAffinity *corev1.NodeAffinity `json:"nodeAffinity"`
}

type nicPolicyPlugin struct {
	Config string `json:"config"`
	UseCDI bool   `json:"useCdi"`
}

// inNICPolicy returns the container that the operator would run for the device plugin p, and the plugin's config file.
func (r *importer) inNICPolicy(p *program, document *yamlfile.Document) (found searchResult) {
	var object struct {
		Spec nicPolicy `json:"spec"`
	}
	if _, err := document.DecodeForeign(&object); err != nil {
		r.fail(err)
		return found
	}
	spec := object.Spec
	at := location{document, "spec." + p.nicPolicyKey}
	plugin := spec.RDMA
	if p.nicPolicyKey == sriovInNICPolicy {
		plugin = spec.SRIOV
	}
	r.inputs.read[document] = true // This keeps it from being reported as a document that the import has not read.
	r.noteOtherComponents(document, p.nicPolicyKey)
	if plugin == nil {
		return found
	}

	c := container{at: at, affinityAt: location{document, "spec.nodeAffinity"}, foundIn: describe(document)}
	c.pod = corev1.PodSpec{NodeSelector: spec.NodeSelector, Affinity: &corev1.Affinity{NodeAffinity: spec.NodeAffinity}}
	if p.nicPolicyKey == sriovInNICPolicy { // Spell out the plugin's default prefix, which the operator does not change.
		c.commandLine = append(c.commandLine, &setting{value: "--resource-prefix=intel.com", at: at})
	}
	if plugin.UseCDI {
		c.commandLine = append(c.commandLine, &setting{value: "--use-cdi", at: at.in(".useCdi")})
	}
	found.containers = []container{c}
	// The config file is embedded as a string, and parse returns the documents in it.
	for _, config := range r.parse(setting{value: plugin.Config, at: at.in(".config")}) {
		found.files = append(found.files, &configFile{Document: config, foundIn: c.foundIn})
	}
	return found
}

// noteOtherComponents tells the user what else a NIC policy runs, besides the plugin that is being imported.
func (r *importer) noteOtherComponents(document *yamlfile.Document, pluginKey string) {
	podSettings := []string{
		"global", "nodeSelector", "nodeAffinity", "tolerations", "deploymentNodeAffinity", "deploymentTolerations", "labels", "annotations",
	}
	spec := location{document, "spec"}
	tree, _ := document.Tree() // Decoding has already reported any fault.
	var kept []string
	for key := range helm.Members(helm.Member(tree, "spec")) {
		switch {
		case key == pluginKey || slices.Contains(podSettings, key): // Neither is another component.
		case key == rdmaInNICPolicy:
			r.noteDifference(spec.in(".%s", key), "is skipped: import rdma reads it")
		case key == sriovInNICPolicy:
			r.noteDifference(spec.in(".%s", key), "is skipped: import sriov reads it")
		default:
			kept = append(kept, key)
		}
	}
	if len(kept) > 0 {
		r.noteDifference(spec, "keep the operator for these, which nodefit does not replace: %s", strings.Join(kept, ", "))
	}
}
