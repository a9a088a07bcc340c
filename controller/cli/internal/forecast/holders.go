package forecast

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodefit/nodefit/api/v1alpha1"
	"github.com/nodefit/nodefit/controller/internal/devices"
)

// restrictions has the policies that list namespaces, by resource.
type restrictions map[string][]*v1alpha1.DevicePolicy

func (r restrictions) allow(resource, namespace string) bool {
	return !slices.ContainsFunc(r[resource], func(p *v1alpha1.DevicePolicy) bool { return !p.Spec.Allows(namespace) })
}

// staleHolders returns the holders that the change would break. Only these may be evicted.
func (cs *ClusterState) staleHolders(before, after *v1alpha1.NodeDevices) (all []Pod) {
	old, pods := devicesIn(before), cs.Pods[before.Name]
	for _, d := range devices.NewReport(after).Impaired {
		for _, h := range d.Holders {
			if !d.Healthy || d.Withdrawn || !isStale(h) || wasStale(old[deviceKey{d.Resource, d.ID}].Device, h) {
				continue
			}
			i := slices.IndexFunc(pods, func(pod corev1.Pod) bool { return pod.Namespace == h.Namespace && pod.Name == h.Pod })
			if i < 0 {
				continue
			}
			fate := AtRisk
			if d.ReplacePods && devices.Replaceable(metav1.GetControllerOf(&pods[i])) {
				fate = Evicted
			}
			all = append(all, Pod{h.Namespace, h.Pod, before.Name, fate, h.Broken.Message})
		}
	}
	return all
}

func isStale(h v1alpha1.Holder) bool { return h.Broken != nil && h.Broken.Reason == v1alpha1.Stale }

// wasStale reports whether a holder is already stale on a device, which may be nil.
func wasStale(d *v1alpha1.Device, h v1alpha1.Holder) bool {
	if d == nil {
		return false
	}
	for _, old := range d.Holders {
		if old.Namespace == h.Namespace && old.Pod == h.Pod && isStale(old) {
			return true
		}
	}
	return false
}

// deprivedHolders returns the holders that would keep their device, but could not get it again.
func deprivedHolders(before *v1alpha1.NodeDevices, changes []Device, was, is restrictions) (all []Pod) {
	lost := map[deviceKey]bool{}
	for _, d := range changes {
		lost[deviceKey{d.Resource, d.ID}] = d.Change == Lost
	}
	for _, r := range before.Status.Resources {
		for _, d := range r.Devices {
			for _, h := range d.Holders {
				pod := Pod{Namespace: h.Namespace, Name: h.Pod, Node: before.Name, Fate: AtRisk}
				switch {
				case lost[deviceKey{r.Name, d.ID}]:
					pod.Reason = fmt.Sprintf("it holds %s of %s, which the node no longer offers", d.ID, r.Name)
				case was.allow(r.Name, h.Namespace) && !is.allow(r.Name, h.Namespace):
					pod.Reason = fmt.Sprintf("it holds %s of %s, which its namespace may no longer request", d.ID, r.Name)
				default:
					continue
				}
				all = append(all, pod)
			}
		}
	}
	return all
}

// gravest keeps one entry for each pod: the first that ends the pod, or else the first.
func gravest(pods []Pod) (kept []Pod) {
	for _, pod := range pods {
		i := slices.IndexFunc(kept, func(other Pod) bool { return other.Namespace == pod.Namespace && other.Name == pod.Name })
		if i < 0 {
			kept = append(kept, pod)
		} else if kept[i].Fate == AtRisk && pod.Fate != AtRisk {
			kept[i] = pod
		}
	}
	return kept
}
