package ledger

import (
	"errors"
	"slices"

	"github.com/nodefit/nodefit/api/policy"
	"github.com/nodefit/nodefit/plugin/internal/device"
)

// A DevicePolicy can restrict its resource to some namespaces. The kubelet's Allocate call does not name the pod, so the plugin enforces
// that afterwards: a holder in a wrong namespace gets no CDI spec (see refuse), and fails PreStartContainer (see CheckStart).
//
// A restriction stops only new uses. A pod that has already run with the resource keeps it, even when its containers restart.

// ErrUnknownPod says that the kubelet or the runtime has yet to tell which pod holds some shares.
var ErrUnknownPod = errors.New("only some namespaces may use it, and the kubelet's checkpoint and the container runtime do not say which pod this is")

// ForbiddenError says that a claim's namespace may not use one of its devices.
type ForbiddenError struct {
	Device device.Ref
	error
}

// restrict sets each resource's Restrictions: those of the cluster's policies, and that of the policy that is served. The second is needed
// because the served policy may come from a file, or be an earlier version than the cluster has.
func restrict(resources []device.Resource, fromCluster map[string]policy.Restrictions) {
	for i := range resources {
		r := &resources[i]
		r.Restrictions = slices.Clone(fromCluster[r.Name])
		if len(r.Policy.Spec.Namespaces) > 0 {
			r.Restrictions = append(r.Restrictions, policy.Restriction{Policy: r.Policy.Name, Namespaces: r.Policy.Spec.Namespaces})
		}
	}
}

// refuse updates the Refusal of each delivery's holder, and withholds the CDI specs of the holders that are refused.
//
// While the runtime does not answer, a refusal can be lifted but not added: the pod may have run without the ledger knowing it.
func (l Ledger) refuse(deliveries []Delivery, resources []device.Resource, runtimeAnswers bool) {
	for i := range deliveries {
		h := deliveries[i].Holder // This points into the ledger, so the refusal lasts until the next sync.
		if refusal := l.refusalOf(h, resources); refusal == "" || runtimeAnswers {
			h.Refusal = refusal
		}
		if h.Refusal != "" {
			deliveries[i].Lacks = h.Refusal // A delivery that lacks anything gets no CDI spec.
		}
	}
}

// refusalOf says why a holder's containers may not start. It returns "" if they may, or if its namespace is not known.
func (l Ledger) refusalOf(h *Holder, resources []device.Resource) string {
	namespace := h.namespace()
	if namespace == "" {
		return ""
	}
	for _, held := range h.Devices {
		r := device.FindResource(resources, held.Resource)
		if r == nil {
			continue
		}
		if refusal := r.Restrictions.Refusal(r.Name, namespace); refusal != "" && !l.hasRunWith(h.Pods, r.Name) {
			return refusal
		}
	}
	return ""
}

// namespace returns the namespace of the holder's pods, or "" until the kubelet or the runtime has told it.
func (h *Holder) namespace() string {
	switch {
	case h.Claim != nil:
		return h.Claim.Namespace
	case len(h.Pods) > 0:
		return h.Pods[0].Namespace
	}
	return ""
}

// hasRunWith reports whether one of the given pods has had a container with a device of the resource, under any holder.
func (l Ledger) hasRunWith(pods []Pod, resource string) bool {
	for h, held := range l.holdings() {
		if held.Resource != resource {
			continue
		}
		for _, theirs := range h.Pods {
			if theirs.Started && slices.ContainsFunc(pods, func(pod Pod) bool { return pod.UID == theirs.UID }) {
				return true
			}
		}
	}
	return false
}

// CheckStart refuses a container whose namespace may not use a resource. The kubelet names only the container's shares, so CheckStart
// checks every holder that has exactly those. If there is none yet, or one's namespace is not known, it returns ErrUnknownPod, and the
// caller asks again. A resource that is known to have no restrictions needs no such search.
func (l Ledger) CheckStart(resources []device.Resource, resource string, shares []string) error {
	if r := device.FindResource(resources, resource); r != nil && len(r.Restrictions) == 0 {
		return nil
	}
	// Make a stand-in holder, only to compare its shares with those of the real holders.
	asking := Holder{Devices: holdingsOf(resource, shares)}
	found := false
	for i := range l.Holders {
		h := &l.Holders[i]
		// Only the device-plugin API calls PreStartContainer, so claims do not count. Nor does a holder that the kubelet has released.
		isLiveAllocation := h.Claim == nil && !h.Released && !h.hasEnded()
		if !isLiveAllocation || h.shares() != asking.shares() {
			continue
		}
		if h.namespace() == "" {
			return ErrUnknownPod
		}
		if refusal := l.refusalOf(h, resources); refusal != "" {
			return errors.New(refusal)
		}
		found = true
	}
	if !found {
		return ErrUnknownPod
	}
	return nil
}

// ForbiddenReport describes the pods of a claim that could not be prepared, because of their namespace.
func ForbiddenReport(a *Allocation, refusal string) *Report { return a.report(Forbidden, refusal) }
