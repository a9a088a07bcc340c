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

// plugin is a pod of another device plugin.
type plugin struct {
	*corev1.Pod
	// words are all the words in its command line, environment variables and ConfigMaps.
	words sets.Set[string]
}

// isPlugin reports whether a pod of another project is running with the kubelet's directory for device plugins.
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
	p.words = sets.New(strings.FieldsFunc(strings.Join(texts, " "), func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("-_.", r)
	})...)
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
	// The settings have only the name, such as fuse for squat.ai/fuse, so the plugin may rely on its default domain.
	// Take that for a match, unless the Node has the name under another domain too, or the domain is nodefit's own.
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

// resources returns the resources in the node's report, or nil if the report may be out of date.
func (s *nodeInfo) resources() []v1alpha1.Resource {
	podIsDown := s.pod != nil && !isReady(s.pod)
	if s.devices == nil || s.offline || podIsDown {
		return nil
	}
	return s.devices.Status.Resources
}

func checkOtherPlugins(f *facts, c *Check) {
	for _, s := range f.nodes {
		for _, r := range s.resources() {
			other, differs := s.otherPluginFor(r.Name), s.kubeletCountDiffers(&r)
			switch {
			case other != nil && differs:
				c.add(Error, s.Name, twoPluginsFix, "%s serves %s too: the kubelet's count is not nodefit's", other, r.Name)
			case other != nil:
				c.add(Warning, s.Name, twoPluginsFix, "%s may serve %s too: it is a device plugin, and its settings have that name", other, r.Name)
			case differs:
				c.add(Warning, s.Name, "The kubelet can lag by 10 s. If it lasts, look for a second plugin, on the host too, and remove it.",
					"the kubelet's count of %s is not nodefit's", r.Name)
			}
		}
	}
}

// otherPluginFor returns a plugin on the node that may serve a resource, or nil.
func (s *nodeInfo) otherPluginFor(resource string) *plugin {
	for _, p := range s.plugins {
		if p.mayServe(resource, s.Node) {
			return p
		}
	}
	return nil
}

// kubeletCountDiffers reports whether the Node's capacity is not the number of shares that nodefit lists to the kubelet.
func (s *nodeInfo) kubeletCountDiffers(r *v1alpha1.Resource) bool {
	capacity, listed := s.Status.Capacity[corev1.ResourceName(r.Name)]
	if !listed || !r.Registered || r.DRA {
		return false
	}
	var shares int64
	for _, d := range r.Devices {
		shares += int64(d.Shares)
	}
	return capacity.Value() != shares
}
