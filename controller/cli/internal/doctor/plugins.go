package doctor

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"time"
	"unicode"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/nodefit/nodefit/api/v1alpha1"
	"github.com/nodefit/nodefit/controller/internal/fleet"
	"github.com/nodefit/nodefit/internal/kubename"
)

// reportDelay is how long a new pod may take to appear among the holders in a report.
const reportDelay = 30 * time.Second

const twoPluginsFix = "Remove the other plugin, or give the policy another resourceName. The kubelet takes whichever list came last."

// plugin is a pod of another device plugin.
type plugin struct {
	*corev1.Pod
	// words are all the words in its command line, environment variables and ConfigMaps.
	words sets.Set[string]
}

func isPlugin(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodRunning && pod.Labels[nameLabel] != "nodefit" &&
		slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool { return v.HostPath != nil && path.Base(v.HostPath.Path) == "device-plugins" })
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

// mayServe guesses from the plugin's settings whether it serves a resource, since no API says so. The settings may
// name the resource without its domain, leaving that to the plugin's default. That counts as a match, unless the
// domain is nodefit's own or the Node has the same name under another domain.
func (p *plugin) mayServe(resource string, node *corev1.Node) bool {
	domain, name, _ := strings.Cut(resource, "/")
	if !p.words.Has(name) || p.words.Has(domain) {
		return p.words.Has(name)
	}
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
	if s.devices == nil || s.offline || s.pod != nil && !isReady(s.pod) {
		return nil
	}
	return s.devices.Status.Resources
}

func checkOtherPlugins(f *facts, c *Check) {
	for _, s := range f.nodes {
		for _, r := range s.resources() {
			var shares int64
			for _, d := range r.Devices {
				shares += int64(d.Shares)
			}
			capacity, listed := s.Status.Capacity[corev1.ResourceName(r.Name)]
			differs := listed && r.Registered && !r.DRA && capacity.Value() != shares
			switch i := slices.IndexFunc(s.plugins, func(p *plugin) bool { return p.mayServe(r.Name, s.Node) }); {
			case i >= 0 && differs:
				c.add(Error, s.Name, twoPluginsFix, "%s serves %s too: the kubelet's count is not nodefit's", s.plugins[i], r.Name)
			case i >= 0:
				c.add(Warning, s.Name, twoPluginsFix, "%s may serve %s too: it is a device plugin, and its settings have that name", s.plugins[i], r.Name)
			case differs:
				c.add(Warning, s.Name, "The kubelet can lag by 10 s. If it lasts, look for a second plugin, on the host too, and remove it.",
					"the kubelet's count of %s is not nodefit's", r.Name)
			}
		}
	}
}

// extendedLimits returns the resources that a pod holds for as long as it runs.
func extendedLimits(pod *corev1.Pod) (names []string) {
	sidecars := slices.DeleteFunc(slices.Clone(pod.Spec.InitContainers), func(c corev1.Container) bool {
		return pod.Status.Phase == corev1.PodRunning && c.RestartPolicy == nil
	})
	for _, c := range slices.Concat(sidecars, pod.Spec.Containers) {
		for name, amount := range c.Resources.Limits {
			if strings.Contains(string(name), "/") && !amount.IsZero() {
				names = append(names, string(name))
			}
		}
	}
	return names
}

func checkPods(f *facts, c *Check) {
	for _, pod := range f.gatedPods {
		if f.Controller == nil || f.Controller.Status.ReadyReplicas == 0 {
			c.add(Error, nameOf(pod), "Fix the controller, or run nodefit-controller ungate.", "pods wait behind the gate %s, and no controller is there to lift it", f.Gate())
		}
	}
	for _, s := range f.nodes {
		for _, r := range s.resources() {
			holders := sets.New[string]()
			for _, d := range r.Devices {
				for _, h := range d.Holders {
					name := h.Namespace + "/" + h.Pod
					holders.Insert(name)
					if d.Conflict {
						c.add(Error, name, "Delete one of them.", "the kubelet has given one share of device %s of %s on %s to two pods", d.ID, r.Name, s.Name)
					}
				}
			}
			for _, pod := range s.users {
				if started := pod.Status.StartTime; s.devices.Status.HoldersKnown && pod.Status.Phase == corev1.PodRunning && pod.DeletionTimestamp == nil &&
					started != nil && f.now.Sub(started.Time) > reportDelay && !holders.Has(nameOf(pod)) && slices.Contains(extendedLimits(pod), r.Name) {
					c.add(Error, nameOf(pod), "Delete these pods, or drain their nodes. Their replacements get nodefit's IDs.",
						"pods hold %s under IDs that nodefit does not list, such as another plugin's, so that hardware can be handed out twice", r.Name)
				}
				if pod.Status.Phase == corev1.PodFailed && string(fleet.NewRejected(pod).Resource) == r.Name {
					c.add(Warning, nameOf(pod), rejectedFix(&r),
						"pods failed admission because %s was unavailable, as happens after a reboot", r.Name)
				}
			}
		}
	}
}

func rejectedFix(r *v1alpha1.Resource) string {
	if r.ReplacePods {
		return "Delete them. nodefit deletes those that have a controller, once the node has a healthy device."
	}
	return fmt.Sprintf("Delete them. Without recovery: None in DevicePolicy %s, nodefit deletes those that have a controller.", r.Policy)
}
