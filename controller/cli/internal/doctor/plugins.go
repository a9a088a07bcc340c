package doctor

import (
	"maps"
	"path"
	"slices"
	"strings"
	"unicode"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/nodefit/nodefit/api/v1alpha1"
	"github.com/nodefit/nodefit/internal/kubename"
)

const twoPluginsFix = "Remove the other plugin, or give the policy another resourceName. The kubelet takes whichever list came last."

// checkOtherPlugins finds resources that a second device plugin serves besides nodefit. No API lists a node's plugins, so it uses
// two signs: another plugin's settings mention the resource, or the Node's capacity differs from what nodefit lists.
func checkOtherPlugins(f *facts, c *Check) {
	for _, n := range f.nodes {
		for _, r := range n.currentResources() {
			other := n.otherPluginFor(r.Name)
			countDiffers := n.kubeletCountDiffers(&r)
			switch {
			case other != nil && countDiffers:
				c.add(Error, n.Name, "%s serves %s too: the kubelet's count is not nodefit's", other, r.Name).
					withFix(twoPluginsFix)
			case other != nil:
				c.add(Warning, n.Name, "%s may serve %s too: it is a device plugin, and its settings have that name", other, r.Name).
					withFix(twoPluginsFix)
			case countDiffers:
				c.add(Warning, n.Name, "the kubelet's count of %s is not nodefit's", r.Name).
					withFix("The kubelet can lag by 10 s. If it lasts, look for a second plugin, on the host too, and remove it.")
			}
		}
	}
}

// currentResources returns the resources in the node's report, or nil if the report may be out of date.
func (n *nodeInfo) currentResources() []v1alpha1.Resource {
	podIsDown := n.nodePod != nil && !isReady(n.nodePod) // nodePod is nodefit's pod on the node, which writes the report.
	if n.nodeDevices == nil || n.offline || podIsDown {
		return nil
	}
	return n.nodeDevices.Status.Resources
}

// kubeletCountDiffers reports whether the Node's capacity is not the number of shares that nodefit lists to the kubelet.
func (n *nodeInfo) kubeletCountDiffers(r *v1alpha1.Resource) bool {
	capacity, listed := n.Status.Capacity[corev1.ResourceName(r.Name)]
	if !listed || !r.Registered || r.DRA { // The counts can be compared only once the kubelet has the list of a device plugin.
		return false
	}
	var shares int64
	for _, d := range r.Devices {
		shares += int64(d.Shares)
	}
	return capacity.Value() != shares
}

// otherPluginFor returns a plugin on the node that may serve a resource, or nil.
func (n *nodeInfo) otherPluginFor(resource string) *plugin {
	for _, p := range n.plugins {
		if p.mayServe(resource, n.Node) {
			return p
		}
	}
	return nil
}

// plugin is a pod of another device plugin.
type plugin struct {
	*corev1.Pod
	// words are all the words in its command line, environment variables and ConfigMaps.
	words sets.Set[string]
}

// isPlugin reports whether a pod is another project's device plugin: it is running, and mounts the kubelet's device-plugins directory.
func isPlugin(pod *corev1.Pod) bool {
	if pod.Status.Phase != corev1.PodRunning || pod.Labels[nameLabel] == "nodefit" {
		return false
	}
	for _, v := range pod.Spec.Volumes {
		if v.HostPath != nil && path.Base(v.HostPath.Path) == "device-plugins" {
			return true
		}
	}
	return false
}

// collectWords fills p.words. configMap looks up a ConfigMap in the pod's namespace, and returns an empty one if it cannot.
func (p *plugin) collectWords(configMap func(name string) *corev1.ConfigMap) {
	var texts []string
	for _, c := range p.Spec.Containers {
		texts = slices.Concat(texts, c.Command, c.Args)
		for _, variable := range c.Env {
			texts = append(texts, variable.Value)
		}
	}
	for _, v := range p.Spec.Volumes {
		if v.ConfigMap != nil {
			texts = slices.AppendSeq(texts, maps.Values(configMap(v.ConfigMap.Name).Data))
		}
	}
	// A slash separates words too, so squat.ai/fuse gives squat.ai and fuse.
	isSeparator := func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("-_.", r)
	}
	words := strings.FieldsFunc(strings.Join(texts, " "), isSeparator)
	p.words = sets.New(words...)
}

// mayServe guesses from the plugin's settings whether it serves a resource, since no API says so.
func (p *plugin) mayServe(resource string, node *corev1.Node) bool {
	domain, name, _ := strings.Cut(resource, "/")
	if !p.words.Has(name) {
		return false
	}
	if p.words.Has(domain) {
		return true
	}
	// The settings have only the name, such as fuse for squat.ai/fuse, so the plugin may rely on its default domain. Take that for a match,
	// unless the default is probably another: the Node has the name under another domain too, or the resource's domain is nodefit's own.
	for other := range node.Status.Capacity {
		if string(other) != resource && path.Base(string(other)) == name {
			return false
		}
	}
	return !kubename.IsOwnKey(resource)
}

func (p *plugin) String() string {
	if owner := metav1.GetControllerOf(p); owner != nil {
		return owner.Kind + " " + p.Namespace + "/" + owner.Name
	}
	return "pod " + nameOf(p.Pod)
}
