package ledger

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/nodefit/nodefit/api/policy"
	"github.com/nodefit/nodefit/plugin/internal/checkpoint"
	"github.com/nodefit/nodefit/plugin/internal/cri"
)

// The holders are pieced together from four sources: the previous ledger, the plugin's own Allocate calls, the kubelet's checkpoints, and
// receipts. A receipt is a copy of a holder's record that its containers carry, in an annotation or a variable. A holder is Released once
// the kubelet no longer lists it, and is dropped when none of its containers can be running either.
//
// A holder with a Claim comes from DRA. One without is an allocation, from the device-plugin API.

// AdmissionTime is ample for the kubelet to record an allocation, and then to make its pod's directory.
const AdmissionTime = 10 * time.Second

// Evidence is what the kubelet and the runtime say now.
type Evidence struct {
	Plugin  Plugin
	Kubelet checkpoint.State
	// Runtime is what the container runtime last said. Runtime.Current is false if it did not answer when it was last asked.
	Runtime *cri.Snapshot
	// Allocated lists the holders that Allocate has made since the last update.
	Allocated []Holder
	// Starting is true up to and including the first update that has an answer from the runtime.
	Starting bool

	// Boot is the ID of the host's current boot, and Booted is when that boot began.
	Boot        string
	Booted, Now time.Time
}

// Update returns the ledger with the holders that there are now. It first collects holders from the four sources. The first record of a
// holder wins, and a later source only adds its pods. It then updates each holder's pods, and drops the holders that are over.
func (l Ledger) Update(e Evidence) Ledger {
	holders := holderSet{}
	for _, h := range slices.Concat(cloneHolders(l.Holders), cloneHolders(e.Allocated)) {
		holders.add(h, e.Now)
	}
	if e.Kubelet.Allocations != nil { // Nil means that the allocations are unknown.
		l.addAllocations(holders, e)
	}
	holders.addReceipts(e)
	holders.dropRepeated()

	next := Ledger{Devices: l.Devices, Selections: l.Selections, Marks: l.Marks, CDI: cmp.Or(e.Runtime.CDI, l.CDI)}
	for _, h := range holders {
		containers := e.Plugin.containersMadeFor(h, e.Runtime)
		if h.Claim != nil { // Keep this order: setUsers reads Released, and updatePods goes through the pods that setUsers has set.
			h.releaseIfForgotten(containers, e)
			h.setUsers(containers, e)
		}
		h.updatePods(containers, e)
		if !h.Released || h.mayRun(containers, e) {
			next.Holders = append(next.Holders, *h)
		}
	}
	sortHolders(next.Holders)
	return next
}

// holderSet maps [Holder.key] to the holder. The key is the holder's token, the unique ID that its receipt carries too, if it has one.
type holderSet map[string]*Holder

// add adds h unless the set has its key already, and returns the holder that is in the set.
func (s holderSet) add(h Holder, now time.Time) *Holder {
	if s[h.key()] == nil {
		if h.Since.IsZero() || h.Since.After(now) { // The clock may have been set back.
			h.Since = now
		}
		s[h.key()] = &h
	}
	return s[h.key()]
}

// withPods returns the holder that has the given token. It returns nil if there is none, or if its pods are not known yet.
func (s holderSet) withPods(token string) *Holder {
	if h := s[token]; h != nil && len(h.Pods) > 0 {
		return h
	}
	return nil
}

// wouldBeInCheckpoint reports whether the kubelet's checkpoint must list an allocation by now, if the kubelet still has it. The kubelet
// writes the checkpoint after Allocate, so a new allocation gets AdmissionTime to appear there. One whose pod is known is past that point.
func (h *Holder) wouldBeInCheckpoint(now time.Time) bool {
	return len(h.Pods) > 0 || now.Sub(h.Since) > AdmissionTime
}

// addAllocations makes the holders of the device-plugin API agree with the kubelet's checkpoint. It first marks as released each one that
// should be in the checkpoint by now, and keepListed then takes that mark off the ones that are there.
func (l Ledger) addAllocations(holders holderSet, e Evidence) {
	for _, h := range holders {
		if h.Claim == nil {
			h.Released = h.wouldBeInCheckpoint(e.Now)
		}
	}
	l.keepListed(holders, e)
}

// keepListed gives each allocation in the kubelet's checkpoint a holder that is not released.
func (l Ledger) keepListed(holders holderSet, e Evidence) {
	for _, a := range e.Kubelet.Allocations {
		receipt := a.Annotations[e.Plugin.Annotation(a.Resource)]
		if h := holders.withPods(tokenOf(receipt)); h != nil { // The holder is complete, so its receipt need not be parsed.
			h.Released = false
			continue
		}
		listed := l.holderOf(a, e.Plugin)
		if err := listed.valid(); err != nil { // Skip it, since one invalid holder would make the whole ledger invalid.
			continue
		}
		h := holders.add(listed, e.Now)
		h.Released = false
		if len(h.Pods) == 0 {
			h.Pods, h.Container = listed.Pods, listed.Container
		}
	}
}

// holderOf returns the holder of an allocation. Without a receipt, the devices are taken to be as the ledger last recorded them.
func (l Ledger) holderOf(a checkpoint.Allocation, p Plugin) Holder {
	h := parseReceipt(a.Annotations[p.Annotation(a.Resource)])
	h.Pods, h.Container = []Pod{{UID: a.PodUID}}, a.Container
	if len(h.Devices) > 0 {
		return h
	}
	h.CDI = slices.ContainsFunc(a.CDINames, func(name string) bool { return strings.HasPrefix(name, policy.Domain+"/") })
	h.Devices = holdingsOf(a.Resource, a.Shares)
	for i := range h.Devices {
		held := &h.Devices[i]
		entry, _ := l.entry(held.Ref)
		held.Record, held.Paths = entry.Record, slices.Clone(a.ContainerPaths)
		for _, path := range a.ContainerPaths { // Any of them may be a directory.
			held.addPath(path + "/")
		}
	}
	return h.clone() // Otherwise each Record would share its files with the ledger's entry.
}

// addReceipts adds the holders that only their containers still know of.
func (s holderSet) addReceipts(e Evidence) {
	var found []Holder
	for _, pod := range e.Runtime.Pods {
		for _, c := range pod.Containers {
			// At startup, read the stopped containers of live pods too: their next start needs any claim that was lost meanwhile.
			mayStartAgain := e.Starting && pod.Alive
			isRunning := podContainer{pod, c}.isUp()
			if !isRunning && !mayStartAgain {
				continue
			}
			for _, h := range e.Plugin.receiptsOf(c, s) {
				h.Pods = []Pod{{UID: pod.UID}}
				found = append(found, h)
			}
		}
	}
	// Tokens sort by time, so this goes from newest to oldest. Of the receipts for one request of a claim, only the newest still applies.
	sortHolders(found)
	for _, h := range slices.Backward(found) {
		// Released matters only if the holder is new to the set. A new allocation was not in the kubelet's checkpoint, so it is released. A
		// claim's holder is released if another holder has its request now.
		h.Released = h.Claim == nil || s.hasRequest(h.Claim)
		if inSet := s.add(h, e.Now); len(inSet.Pods) == 0 {
			inSet.Pods, inSet.Container = h.Pods, h.Container
		}
	}
}

// dropRepeated drops an allocation that the kubelet never recorded, and that therefore has no pod, if a later holder has the same shares.
// The kubelet allocates one container at a time, so it has given up the earlier allocation.
func (s holderSet) dropRepeated() {
	laterShares := map[string]bool{}
	oldestFirst := slices.Sorted(maps.Keys(s)) // A new allocation's key is its token, and tokens sort by time.
	for _, key := range slices.Backward(oldestFirst) {
		h := s[key]
		if len(h.Pods) == 0 && h.Claim == nil && laterShares[h.shares()] {
			delete(s, key)
		}
		laterShares[h.shares()] = true
	}
}

// hasRequest reports whether the set has a holder for the same request of the same claim that is still prepared, and so not released.
func (s holderSet) hasRequest(c *Claim) bool {
	for _, h := range s {
		if h.isPrepared(c.UID) && h.Claim.Request == c.Request {
			return true
		}
	}
	return false
}

// releaseIfForgotten releases a claim that the kubelet has forgotten, since a kubelet that has lost its state never unprepares the claim.
// If the kubelet's claims cannot be read, the runtime decides: all the claim's pods must have ended, and none of its containers be left.
func (h *Holder) releaseIfForgotten(containers []podContainer, e Evidence) {
	if kubeletKnows := e.Kubelet.Claims != nil; kubeletKnows {
		_, listed := e.Kubelet.Claims[h.Claim.UID]
		h.Released = h.Released || !listed
	} else if e.Runtime.Current && h.hasEnded() && len(containers) == 0 {
		h.Released = true
	}
}

// setUsers sets the Pods of a claim's holder to the pods that use the claim now. If no pod does, the holder keeps the pods that it has.
func (h *Holder) setUsers(containers []podContainer, e Evidence) {
	kubeletKnows := e.Kubelet.Claims != nil
	users := map[string]bool{} // by pod UID
	for _, c := range containers {
		if c.pod.Alive {
			users[c.pod.UID] = true
		}
	}
	if kubeletKnows && !h.Released {
		for _, uid := range e.Kubelet.Claims[h.Claim.UID].PodUIDs {
			users[uid] = true
		}
	}
	if len(users) == 0 {
		return
	}
	// Drop the other pods. Without the kubelet's word some users may be missing, so then drop only the pods that have ended.
	h.Pods = slices.DeleteFunc(h.Pods, func(pod Pod) bool { return !users[pod.UID] && (kubeletKnows || pod.Ended) })
	for _, uid := range slices.Sorted(maps.Keys(users)) {
		h.addPod(Pod{UID: uid})
	}
}

// addPod adds a pod, or fills in the name of a pod of which only the UID was known.
func (h *Holder) addPod(pod Pod) {
	i := slices.IndexFunc(h.Pods, func(other Pod) bool { return other.UID == pod.UID })
	if i < 0 {
		h.Pods = append(h.Pods, pod)
	} else if h.Pods[i].Name == "" {
		h.Pods[i].Namespace, h.Pods[i].Name = pod.Namespace, pod.Name
	}
}

// updatePods updates each of a holder's pods, and notes whether the holder has resumed. An allocation stops holding its devices when its
// pod ends, so another pod may get them. If the first pod then runs again, its holder is Resumed, until [Sync] finds that no other holder
// has the hardware. A claim holds its devices throughout, and so never resumes.
func (h *Holder) updatePods(containers []podContainer, e Evidence) {
	heldBefore := h.holds()
	for i := range h.Pods {
		h.Pods[i].update(h, containers, e)
	}
	if !h.holds() {
		h.Resumed = false
	} else if !heldBefore {
		h.Resumed = true
	}
}

// update records what the kubelet and the runtime say of a holder's pod, and works out whether the pod has ended. p.Boot is the ID of the
// last boot in which the pod ran, or "" if it never has.
func (p *Pod) update(h *Holder, containers []podContainer, e Evidence) {
	dir, hasDir := e.Kubelet.Pods[p.UID] // The kubelet has a directory for each pod that it runs.
	p.UserNamespace = p.UserNamespace || dir.UserNamespace
	if !e.Runtime.Current {
		return
	}
	p.Started = p.Started || slices.ContainsFunc(containers, func(c podContainer) bool { return c.pod.UID == p.UID })
	inRuntime := e.Runtime.Pods[p.UID]
	if inRuntime != nil {
		p.Namespace, p.Name = inRuntime.Namespace, inRuntime.Name
		if hasRunSince(inRuntime, e.Booted) {
			p.Boot = e.Boot
		}
	}
	// A missing directory counts only if the kubelet's directories could be read, and the kubelet has had time to make this one.
	kubeletHasDropped := !hasDir && e.Kubelet.Pods != nil && e.Now.Sub(h.Since) > AdmissionTime
	// If no case applies, Ended stays as it was. That is so after a reboot, for a pod that the kubelet may be about to start again.
	switch {
	case inRuntime != nil && inRuntime.Alive:
		p.Ended = false
	case p.Boot == e.Boot: // The pod has run since the boot, and no longer does.
		p.Ended = true
	case hasDir && p.Boot == "": // The pod has yet to start.
		p.Ended = false
	case kubeletHasDropped:
		p.Ended = true
	}
}

// hasRunSince reports whether a pod is alive, or has had a container made after some time.
func hasRunSince(pod *cri.Pod, since time.Time) bool {
	return pod.Alive || slices.ContainsFunc(pod.Containers, func(c *cri.Container) bool { return c.Created.After(since) })
}

// mayRun reports whether a container may be running with the holder's devices. If the runtime does not answer, a pod counts as running if
// it was last seen running in this boot.
func (h *Holder) mayRun(containers []podContainer, e Evidence) bool {
	if e.Runtime.Current {
		return anyIsUp(containers)
	}
	return slices.ContainsFunc(h.Pods, func(pod Pod) bool { return pod.Boot == e.Boot && !pod.Ended })
}

// Unsettled reports whether time alone could change the outcome of [Ledger.Update], within [AdmissionTime].
func (l Ledger) Unsettled(now time.Time) bool {
	for i := range l.Holders {
		h := &l.Holders[i]
		awaitsStart := len(h.Pods) == 0 || slices.ContainsFunc(h.Pods, func(pod Pod) bool { return !pod.Started && !pod.Ended })
		if awaitsStart && now.Sub(h.Since) <= AdmissionTime {
			return true
		}
	}
	return false
}
