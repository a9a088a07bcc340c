package ledger

import (
	"slices"

	"github.com/nodefit/nodefit/api/policy"
	"github.com/nodefit/nodefit/internal/deviceid"
	"github.com/nodefit/nodefit/plugin/internal/device"
)

// Under DRA, each request of a ResourceClaim is one holder in the ledger. The holder is "prepared" from the kubelet's Prepare call on.
// It is "released" once the kubelet has unprepared the claim, or the claim has become outdated: see [Ledger.Outdated]. A released holder
// stays in the ledger only as long as a container still has its devices.

// Allocation is what the scheduler has given to a ResourceClaim on this node.
type Allocation struct {
	// These identify the claim. Only a claim made from a template has a PodClaimName: the name by which the pod's spec refers to it.
	UID, Namespace, Name, PodClaimName string
	// Pods are the pods that the claim is reserved for.
	Pods    []Pod
	Devices []Allocated
}

// Allocated is one device of a ResourceSlice, and the request that it is for.
type Allocated struct{ Request, Pool, Name string }

// HasDeviceOf reports whether one of the allocated devices is from a ResourceSlice pool of the resource.
func (a *Allocation) HasDeviceOf(resource string) bool {
	return slices.ContainsFunc(a.Devices, func(d Allocated) bool { return deviceid.IsPoolOf(d.Pool, resource) })
}

// HeldError says that a claim must wait for an earlier holder.
type HeldError struct{ error }

// GoneError says that a claim's device is not on the host.
type GoneError struct {
	Device device.Ref
	error
}

// Prepared returns the holders of a claim's requests, without those that have been released.
func (l Ledger) Prepared(uid string) (holders []*Holder) {
	for i := range l.Holders {
		if h := &l.Holders[i]; h.isPrepared(uid) {
			holders = append(holders, h)
		}
	}
	return holders
}

func (h *Holder) isPrepared(uid string) bool {
	return h.Claim != nil && h.Claim.UID == uid && !h.Released
}

// HasClaims reports whether any holder is a claim.
func (l Ledger) HasClaims() bool {
	return slices.ContainsFunc(l.Holders, func(h Holder) bool { return h.Claim != nil })
}

// Release returns the ledger with a claim's holders released.
func (l Ledger) Release(uid string) Ledger {
	l.Holders = cloneHolders(l.Holders)
	for _, h := range l.Prepared(uid) {
		h.Released = true
	}
	return l
}

// restored returns the ledger with a premature release of a claim undone. Say pods A and B share a claim. When A ends, a kubelet may
// unprepare the claim although B still runs. B's container keeps the released holders in the ledger, and the claim's next Prepare must
// take them up again.
//
// A holder is restored if the claim is still reserved for one of its pods. If the restored holders would not have exactly the allocated
// devices, they do not stand for this allocation, and the ledger is returned unchanged.
func (l Ledger) restored(a *Allocation) Ledger {
	if len(l.Prepared(a.UID)) > 0 { // The claim has not been released.
		return l
	}
	next := l
	next.Holders = slices.Clone(l.Holders)
	for i := range next.Holders {
		if h := &next.Holders[i]; h.Claim != nil && h.Claim.UID == a.UID && slices.ContainsFunc(h.Pods, a.isReservedFor) {
			h.Released = false
		}
	}
	if !a.matches(next.Prepared(a.UID)) {
		return l
	}
	return next
}

func (a *Allocation) isReservedFor(pod Pod) bool {
	return slices.ContainsFunc(a.Pods, func(reserved Pod) bool { return reserved.UID == pod.UID })
}

// Outdated returns the UIDs of the claims that must be released before an allocation is prepared. They are still prepared here, but the
// scheduler has moved on:
//
//   - The allocation's own claim was prepared with other devices, so it has been allocated anew.
//   - Another claim has one of the devices, and its pods have all ended, so the device has passed to this claim.
func (l Ledger) Outdated(a *Allocation) (uids []string) {
	if own := l.Prepared(a.UID); len(own) > 0 && !a.matches(own) {
		uids = append(uids, a.UID)
	}
	for _, d := range a.Devices {
		if h := l.rivalFor(a.UID, d); h != nil && h.hasEnded() {
			uids = append(uids, h.Claim.UID)
		}
	}
	return uids
}

// rivalFor returns the holder that has the device d through another claim than the one with the given UID, or nil.
func (l Ledger) rivalFor(uid string, d Allocated) *Holder {
	for i := range l.Holders {
		if h := &l.Holders[i]; h.Claim != nil && h.Claim.UID != uid && !h.Released && h.Claim.has(d) {
			return h
		}
	}
	return nil
}

// has reports whether a request was prepared with the device d. A Claim describes one request, and its Results are that request's devices.
func (c *Claim) has(d Allocated) bool {
	return slices.ContainsFunc(c.Results, func(r Result) bool { return r.Pool == d.Pool && r.Name() == d.Name })
}

// matches reports whether the holders of a claim have exactly the allocated devices, each under the right request.
func (a *Allocation) matches(holders []*Holder) bool {
	count := 0
	for _, h := range holders {
		count += len(h.Claim.Results)
	}
	for _, d := range a.Devices {
		if !slices.ContainsFunc(holders, func(h *Holder) bool { return h.Claim.Request == d.Request && h.Claim.has(d) }) {
			return false
		}
	}
	return count == len(a.Devices) // The holders have no further device.
}

// DeferAPIChanges keeps a resource on DRA, whatever its policy says, while a pod has it through DRA but asked for it in its limits, as an
// extended resource. If a device plugin took the resource's name while that pod lives, the kubelet would give the pod a second device.
// DeferAPIChanges returns the adjusted policies, and a note for each resource that it has kept on DRA.
func (l Ledger) DeferAPIChanges(policies []device.Policy) ([]device.Policy, map[string]string) {
	policies, notes := slices.Clone(policies), map[string]string{}
	for h, held := range l.holdings() {
		if h.Claim == nil || !h.Claim.isForExtendedResource() {
			continue
		}
		for i := range policies {
			if p := &policies[i]; p.Resource() == held.Resource && p.Spec.API != policy.DRA {
				p.Spec.API = policy.DRA
				notes[held.Resource] = "is served through DRA until " + h.String() + " has gone, whose containers could not restart otherwise"
			}
		}
	}
	return policies, notes
}
