package explain

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodefit/nodefit/api/policy"
	"github.com/nodefit/nodefit/api/v1alpha1"
	"github.com/nodefit/nodefit/controller/cli/internal/forecast"
	"github.com/nodefit/nodefit/controller/internal/node"
	"github.com/nodefit/nodefit/internal/deviceid"
)

// This file explains why a pod does not get its devices through Dynamic Resource Allocation (DRA) on one node. It makes two checks.
// The first counts the free shares in the node's report, and can name the policy or the holders that are in the way. If that finds
// nothing, the scheduler's allocator decides. It also knows selectors and other drivers' devices, but cannot name a policy.

// DRA is what is needed to explain a pod that wants devices through DRA.
type DRA struct {
	// Claims are the pod's ResourceClaims.
	Claims []resourcev1.ResourceClaim
	// Resources maps a node's name to the resources that the node serves through DRA.
	Resources map[string][]v1alpha1.Resource
	// Trials maps a node's name to what the scheduler's allocator says of the claims that have no devices yet. See [Inventory.Try].
	Trials map[string]Fit
}

// explainDRA returns the obstacles to a pod's DRA devices on the explainer's node. The pod may ask for such devices in claims, or in
// its containers' limits.
//
// It also returns the pod's spec without those limits, for the caller to check against the Node's capacity. That capacity does not
// count DRA devices, so the limits would always seem too high.
func (e *explainer) explainDRA(d DRA, pod *corev1.Pod) (fit Fit, withoutDRA *corev1.PodSpec) {
	nodeName := e.snapshot.Node.Name
	for i := range d.Claims {
		if other := allocatedNode(&d.Claims[i]); other != "" && other != nodeName {
			fit.Obstacles = append(fit.Obstacles, fmt.Sprintf("the claim %s already has a device on %s", d.Claims[i].Name, other))
		}
	}

	wanted := d.wantedByClaims(e.state)
	limits, withoutDRA := d.splitLimits(nodeName, &pod.Spec)
	// The scheduler turns the limits into one claim. Once that claim exists, it stands for them, and they must not be counted twice.
	limitsHaveClaim := pod.Status.ExtendedResourceClaimStatus != nil
	for _, l := range limits {
		if why := e.whyNeedsClaim(l.resource); why != "" {
			fit.Obstacles = append(fit.Obstacles, fmt.Sprintf("%s is served through DRA, and %s", l.resource, why))
		} else if !limitsHaveClaim {
			wanted[l.resource] += l.count
		}
	}
	e.addShortages(&fit, d, wanted)
	if len(fit.Obstacles) == 0 {
		return d.Trials[nodeName], withoutDRA
	}
	return fit, withoutDRA
}

// allocatedNode returns the node on which a claim has been allocated devices of nodefit's, or "".
func allocatedNode(claim *resourcev1.ResourceClaim) string {
	if claim.Status.Allocation == nil {
		return ""
	}
	for _, result := range claim.Status.Allocation.Devices.Results {
		if result.Driver == deviceid.Driver {
			name, _, _ := strings.Cut(result.Pool, "/") // The name of one of nodefit's pools starts with the node's name.
			return name
		}
	}
	return ""
}

// wantedByClaims maps each resource of nodefit's policies to the number of devices that the unallocated claims ask for.
// It skips a request with alternatives, and counts a request for all devices as 1.
func (d DRA) wantedByClaims(cs *forecast.ClusterState) map[string]int64 {
	resourceOf := map[string]string{} // by DeviceClass
	for _, p := range cs.Fleet.Policies.List() {
		resource := p.Spec.Resource(p.Name)
		resourceOf[deviceid.Class(resource)] = resource
	}
	counts := map[string]int64{}
	for _, claim := range d.Claims {
		if claim.Status.Allocation != nil {
			continue
		}
		for _, request := range claim.Spec.Devices.Requests {
			if r := request.Exactly; r != nil && resourceOf[r.DeviceClassName] != "" {
				counts[resourceOf[r.DeviceClassName]] += max(1, r.Count)
			}
		}
	}
	return counts
}

// draLimit is one container's limit on a resource that is served through DRA.
type draLimit struct {
	resource string
	count    int64
}

// splitLimits returns a spec's limits on the resources that a node serves through DRA, and a copy of the spec without them.
func (d DRA) splitLimits(nodeName string, spec *corev1.PodSpec) (limits []draLimit, rest *corev1.PodSpec) {
	rest = spec.DeepCopy()
	for _, c := range slices.Concat(rest.InitContainers, rest.Containers) {
		for _, resource := range slices.Sorted(maps.Keys(c.Resources.Limits)) {
			if d.served(nodeName, string(resource)) == nil {
				continue
			}
			amount := c.Resources.Limits[resource]
			limits = append(limits, draLimit{string(resource), amount.Value()})
			// c is a copy, but shares its maps with rest.
			delete(c.Resources.Limits, resource)
			delete(c.Resources.Requests, resource)
		}
	}
	return limits, rest
}

// served returns a resource that a node serves through DRA, or nil.
func (d DRA) served(nodeName, resource string) *v1alpha1.Resource {
	for _, r := range d.Resources[nodeName] {
		if r.Name == resource {
			return &r
		}
	}
	return nil
}

// addShortages adds an obstacle for each resource that has too few free shares on the node. wanted maps a resource to a count.
func (e *explainer) addShortages(fit *Fit, d DRA, wanted map[string]int64) {
	for _, resource := range slices.Sorted(maps.Keys(wanted)) {
		free, holders := freeShares(d.served(e.snapshot.Node.Name, resource))
		if free >= wanted[resource] {
			continue
		}
		fit.Obstacles = append(fit.Obstacles, fmt.Sprintf("insufficient %s through DRA", resource))
		fit.Causes = append(fit.Causes, e.reasons(node.Key{Kind: node.Resource, Name: resource})...)
		if len(holders) > 0 {
			fit.Causes = append(fit.Causes, fmt.Sprintf("%s is held by %s", resource, strings.Join(holders, ", ")))
		}
	}
}

// whyNeedsClaim says why a pod must ask for a resource in a claim. It returns "" if a limit will do as well.
func (e *explainer) whyNeedsClaim(resource string) string {
	for _, p := range e.state.Fleet.Policies.List() {
		if p.Spec.API != policy.DRA || p.Spec.Resource(p.Name) != resource {
			continue
		}
		c := meta.FindStatusCondition(p.Status.Conditions, v1alpha1.ConditionExtendedResource)
		if c != nil && c.Status == metav1.ConditionFalse {
			return c.Message
		}
	}
	return ""
}

// freeShares counts the healthy shares that nobody holds, and names the holders of the others. The resource may be nil.
func freeShares(r *v1alpha1.Resource) (free int64, holders []string) {
	if r == nil || !r.Registered { // The kubelet knows nothing of a resource that is not registered with it.
		return 0, nil
	}
	for _, d := range r.Devices {
		left := d.Shares
		for _, h := range d.Holders {
			left -= h.Shares
			holders = append(holders, h.Namespace+"/"+h.Pod)
		}
		if d.Healthy {
			free += int64(max(0, left))
		}
	}
	slices.Sort(holders)
	return free, slices.Compact(holders)
}
