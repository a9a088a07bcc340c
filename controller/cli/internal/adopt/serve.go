package adopt

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodefit/nodefit/api/policy"
)

// This file drafts the policies that take the place of a workload's host paths. A draft is a policy with no name or node selector
// yet. serve is for one piece of hardware, such as /dev/ttyUSB0, and serveHotplug is for a directory such as /dev/serial.
//
// A node-specific draft will select only the hosts that it was made for, since it could hand out other hardware on other nodes. A
// DaemonSet is meant for every node, even one that joins later. So its drafts are not node-specific if they keep its paths as written.

// serve reuses an existing policy for one piece of hardware, or else drafts one for each host. Hosts with equal drafts share a policy.
func (a *adoptionBuilder) serve(uses []pathUse) error {
	if resource := a.reusable(uses); resource != "" {
		a.reuse(uses, resource)
		return nil
	}
	hostPath := uses[0].hostPath
	base := a.baseSpec(uses)
	var drafts []draft
	for _, h := range a.placement.Hosts {
		d, err := a.draftFor(h, uses, base)
		if err != nil {
			return err
		}
		drafts = addDraft(drafts, d)
	}
	switch {
	case len(drafts) == 0: // No node was asked.
		base.Devices = []policy.Entry{plainEntry(uses)}
		drafts = []draft{{spec: base}}
		if nameMayMove(hostPath) {
			a.note("no node was asked what %s is, and the kernel may give that name to other hardware: adopt with the cluster at hand, for a policy that follows the device",
				hostPath)
		}
	case len(drafts) > 1 && !a.placement.Runs: // The workload does not run yet, so the hosts are only candidates.
		return fmt.Errorf("%s and %s have different hardware at %s, and no pod runs: choose with --node",
			drafts[0].nodes[0].Name, drafts[1].nodes[0].Name, hostPath)
	}
	return a.propose(uses, drafts)
}

// baseSpec returns what the policies for some uses have in common on all hosts: udev and shares. Hardware that any number of programs
// may have open gets many shares. Other hardware gets just enough for the workload, so a pod cannot start beside the one that it replaces.
func (a *adoptionBuilder) baseSpec(uses []pathUse) policy.Spec {
	hostPath := uses[0].hostPath
	spec := policy.Spec{Udev: a.wantsUdev(uses)}
	if isShared(hostPath) {
		spec.Shares = new(int32(manyShares))
		return spec
	}
	a.secondPodWouldWait = true
	if shares := a.sharesNeeded(uses); shares > 1 {
		spec.Shares = new(int32(shares))
	}
	if len(a.placement.Hosts) == 0 && a.workload.replicas() > 1 {
		a.note("one pod on each node can have %s: raise the policy's shares if several must", hostPath)
	}
	return spec
}

// plainEntry returns a policy entry that selects the workload's host paths just as they are written.
func plainEntry(uses []pathUse) (entry policy.Entry) {
	for _, u := range uses {
		entry.Paths = withPath(entry.Paths, u.hostPath, u.containerPath)
	}
	return entry
}

// draftFor completes spec for the hardware that one host has at the paths of uses.
func (a *adoptionBuilder) draftFor(h *Host, uses []pathUse, spec policy.Spec) (draft, error) {
	d := draft{spec: spec, nodes: []*corev1.Node{h.Node}}
	for _, u := range uses {
		if !h.hasDeviceAt(u.hostPath) {
			return a.draftForMissing(d, uses, u.hostPath), nil
		}
	}
	selected := h.selectHardware(uses)
	if selected.note != "" {
		a.note("%s", selected.note)
	}
	d.spec.Devices = []policy.Entry{selected.entry}
	d.expectsDevice = true
	// If another policy serves the hardware now, raise the draft's priority above that policy's.
	if err := a.outrank(h, uses, &d.spec); err != nil {
		return draft{}, err
	}
	d.isNodeSpecific = a.mustStayOnHost(selected, uses, d.spec.Priority)
	return d, nil
}

// mustStayOnHost reports whether the draft for a selection is node-specific.
func (a *adoptionBuilder) mustStayOnHost(selected selection, uses []pathUse, priority int32) bool {
	// On a node that was not asked, a raised priority could take the same paths from a pod that holds them.
	if priority > 0 && selected.entry.Paths != nil {
		return true
	}
	if a.workload.IsDaemonSet() && slices.Equal(selected.entry.Paths, plainEntry(uses).Paths) {
		return false
	}
	return selected.isNodeSpecific
}

// draftForMissing completes the draft for a host that has no device at one of the paths.
func (a *adoptionBuilder) draftForMissing(d draft, uses []pathUse, missing string) draft {
	d.spec.Devices = []policy.Entry{plainEntry(uses)}
	if !a.placement.Runs {
		a.note("%s is on no node that was asked: the pod waits until it appears", missing)
		return d
	}
	// The pod runs on this host without the device, and must go on doing so. Use allocation: All, whose one device is
	// available even with no hardware.
	d.spec.Allocation = policy.All
	d.isNodeSpecific = !a.workload.IsDaemonSet()
	a.note("%s is not on %s: the pod starts there without it, and gets whatever appears under that name", missing, d.nodes[0].Name)
	return d
}

// serveHotplug finds or makes the policies for a directory such as /dev/serial.
func (a *adoptionBuilder) serveHotplug(uses []pathUse) error {
	u := uses[0]
	if u.hostPath == "/dev" {
		a.note("in place of all of /dev, container %s gets serial ports, USB, video, sound, input, GPUs, tuners and a board's buses, and no disk: take out of the policy what it does not use",
			u.container.Name)
	}
	// Request the resources of existing policies where they serve the directory's hardware. entries are what still needs a policy.
	entries := a.reuseHotplug(uses, hotplugEntries(u))
	if len(entries) == 0 {
		return nil
	}
	// Several hosts with no running pod are only candidates, so the policy is not tied to them.
	nodesAreKnown := len(a.placement.Hosts) == 1 || (len(a.placement.Hosts) > 1 && a.placement.Runs)
	d := draft{
		spec:           policy.Spec{Devices: entries, Allocation: policy.All, Udev: true, Shares: new(int32(manyShares))},
		isNodeSpecific: nodesAreKnown && !a.workload.IsDaemonSet(),
		expectsDevice:  true,
	}
	for _, h := range a.placement.Hosts {
		d.nodes = append(d.nodes, h.Node)
	}
	return a.propose(uses, []draft{d})
}

// sharesNeeded returns how many containers on one node hold the hardware of some uses at once.
func (a *adoptionBuilder) sharesNeeded(uses []pathUse) int {
	pods := 1
	if nodes := len(a.placement.Hosts); nodes > 0 {
		pods = (a.workload.replicas() + nodes - 1) / nodes // The replicas, spread evenly and rounded up.
	}
	return min(pods*concurrentHolders(containersOf(uses)), policy.MaxShares)
}

// wantsUdev reports whether the policy for some uses needs udev: true. It does if a container had udev's links or
// database, or a raw USB file, which libusb finds through udev.
func (a *adoptionBuilder) wantsUdev(uses []pathUse) bool {
	for _, u := range uses {
		if isRawUSB(u.hostPath) || slices.Contains(a.needUdev, u.container) {
			return true
		}
	}
	return false
}

// request makes the containers of some uses request a resource.
func (a *adoptionBuilder) request(uses []pathUse, resource string) {
	for _, c := range containersOf(uses) {
		if !slices.Contains(a.limits[c], resource) {
			a.limits[c] = append(a.limits[c], resource)
		}
	}
}
