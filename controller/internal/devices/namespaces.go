package devices

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodefit/nodefit/api/policy"
	"github.com/nodefit/nodefit/api/v1alpha1"
	"github.com/nodefit/nodefit/internal/deviceid"
)

// A DevicePolicy can keep its resource for the namespaces that it lists. The controller gathers all those lists in one object, the
// DeviceAccess, from which a ValidatingAdmissionPolicy refuses other namespaces' requests. If several policies name the same resource, a
// namespace must be in every list.

// maxAccessSize keeps the DeviceAccess below the size that etcd can store. A resource that does not fit is left out. Its pods then pass
// admission, and only the nodes refuse them.
const maxAccessSize = 1 << 20

// Restricting maps each restricted resource to the lists of namespaces that apply to it, in the order of their policies' names.
func Restricting(policies []*v1alpha1.DevicePolicy) map[string]policy.Restrictions {
	byResource := map[string]policy.Restrictions{}
	for _, p := range policies {
		if len(p.Spec.Namespaces) > 0 {
			name := p.Spec.Resource(p.Name)
			byResource[name] = append(byResource[name], policy.Restriction{Policy: p.Name, Namespaces: p.Spec.Namespaces})
		}
	}
	for _, list := range byResource {
		slices.SortFunc(list, func(a, b policy.Restriction) int { return strings.Compare(a.Policy, b.Policy) })
	}
	return byResource
}

// Access returns the spec of the DeviceAccess for a cluster's policies.
func Access(policies []*v1alpha1.DevicePolicy) v1alpha1.DeviceAccessSpec {
	classes := map[string]string{} // the DeviceClass of each resource that is served through DRA
	for _, p := range policies {
		if name := p.Spec.Resource(p.Name); p.Spec.API == policy.DRA {
			classes[name] = deviceid.Class(name)
		}
	}
	access := v1alpha1.DeviceAccessSpec{Resources: map[string]policy.Restrictions{}, DeviceClasses: map[string]string{}}
	restricting, room := Restricting(policies), maxAccessSize
	for _, name := range slices.Sorted(maps.Keys(restricting)) {
		lists, _ := json.Marshal(restricting[name]) // Plain data cannot fail.
		// Estimate the bytes that the resource adds. Its name can occur twice: as a key of Resources, and as a value of DeviceClasses.
		size := len(lists) + 2*len(name) + len(classes[name])
		if size > room {
			continue
		}
		room -= size
		access.Resources[name] = restricting[name]
		if class, viaDRA := classes[name]; viaDRA {
			access.DeviceClasses[class] = name
		}
	}
	return access
}

// SetRestricted sets the condition that says which namespaces can use a policy's resource, or removes it if all may.
func SetRestricted(status *v1alpha1.DevicePolicyStatus, p *v1alpha1.DevicePolicy, restrictions policy.Restrictions, now time.Time) {
	if len(restrictions) == 0 {
		meta.RemoveStatusCondition(&status.Conditions, v1alpha1.ConditionRestricted)
		return
	}
	meta.SetStatusCondition(&status.Conditions, metav1.Condition{
		Type: v1alpha1.ConditionRestricted, ObservedGeneration: p.Generation, LastTransitionTime: metav1.NewTime(now),
		Status: metav1.ConditionTrue, Reason: "Enforced", Message: describeAllowed(p, restrictions),
	})
}

// describeAllowed names the namespaces that are in every list, and the policies other than p that have a list.
func describeAllowed(p *v1alpha1.DevicePolicy, restrictions policy.Restrictions) string {
	allowed := slices.Clone(restrictions[0].Namespaces)
	var others []string
	for _, r := range restrictions {
		allowed = slices.DeleteFunc(allowed, func(namespace string) bool { return !slices.Contains(r.Namespaces, namespace) })
		if r.Policy != p.Name {
			others = append(others, r.Policy)
		}
	}
	message := "no namespace can request it"
	if len(allowed) > 0 {
		message = "it can be requested only in " + strings.Join(firstFew(allowed), ", ")
	}
	if len(others) > 0 {
		message += "; the lists of these policies apply too, since they name the same resource: " + strings.Join(firstFew(others), ", ")
	}
	return message
}
