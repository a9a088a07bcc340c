package adopt

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodefit/nodefit/api/policy"
)

// This file drafts the policies that take the place of a workload's uses of host paths.

// sharesFor returns how many containers on one node hold the hardware of some uses at once.
func (a *adoption) sharesFor(uses []use) int {
	pods := 1
	if nodes := len(a.Hosts); nodes > 0 {
		pods = (a.workload.replicas() + nodes - 1) / nodes
	}
	return min(pods*concurrentHolders(containersOf(uses)), policy.MaxShares)
}

// wantsUdev reports whether the policy for some uses needs udev: true. It does if a container had udev's links or
// database, or a raw USB file, which libusb finds through udev.
func (a *adoption) wantsUdev(uses []use) bool {
	for _, u := range uses {
		if isRaw(u.hostPath) || slices.Contains(a.needUdev, u.container) {
			return true
		}
	}
	return false
}

// request makes the containers of some uses request a resource.
func (a *adoption) request(uses []use, resource string) {
	for _, c := range containersOf(uses) {
		if !slices.Contains(a.limits[c], resource) {
			a.limits[c] = append(a.limits[c], resource)
		}
	}
}

// serve finds or makes the policies for one piece of hardware.
func (a *adoption) serve(uses []use) error {
	if resource := a.reusable(uses); resource != "" {
		a.reuse(uses, resource)
		return nil
	}
	name := uses[0].hostPath
	base := a.baseSpec(uses)
	var drafts []draft
	for _, h := range a.Hosts {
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
		if nameMayMove(name) {
			a.note("no node was asked what %s is, and the kernel may give that name to other hardware: adopt with the cluster at hand, for a policy that follows the device", name)
		}
	case len(drafts) > 1 && !a.Runs:
		return fmt.Errorf("%s and %s have different hardware at %s, and no pod runs: choose with --node", drafts[0].nodes[0].Name, drafts[1].nodes[0].Name, name)
	}
	return a.propose(uses, drafts)
}

// baseSpec returns what the policies for some uses have in common on all hosts: udev and shares.
// It also sets isScarce, unless any number of programs may have the hardware open.
func (a *adoption) baseSpec(uses []use) policy.Spec {
	name := uses[0].hostPath
	spec := policy.Spec{Udev: a.wantsUdev(uses)}
	if isShared(name) {
		spec.Shares = new(int32(manyShares))
		return spec
	}
	a.isScarce = true
	if shares := a.sharesFor(uses); shares > 1 {
		spec.Shares = new(int32(shares))
	}
	if len(a.Hosts) == 0 && a.workload.replicas() > 1 {
		a.note("one pod on each node can have %s: raise the policy's shares if several must", name)
	}
	return spec
}

// plainEntry returns an entry with the very paths that the workload has.
func plainEntry(uses []use) (entry policy.Entry) {
	for _, u := range uses {
		entry.Paths = withPath(entry.Paths, u.hostPath, u.containerPath)
	}
	return entry
}

// draftFor returns the policy for one host.
func (a *adoption) draftFor(h *Host, uses []use, spec policy.Spec) (draft, error) {
	d := draft{spec: spec, nodes: []*corev1.Node{h.Node}}
	for _, u := range uses {
		if !h.hasDeviceAt(u.hostPath) {
			return a.draftForMissing(d, uses, u.hostPath), nil
		}
	}
	s := h.follow(uses)
	if s.note != "" {
		a.note("%s", s.note)
	}
	d.spec.Devices = []policy.Entry{s.entry}
	d.expectsDevice = true
	if err := a.outrank(h, uses, &d.spec); err != nil {
		return draft{}, err
	}
	// A DaemonSet's own paths are meant for every node, even one that joins later.
	isEverywhere := a.workload.IsDaemonSet() && slices.Equal(s.entry.Paths, plainEntry(uses).Paths)
	// On a node that was not asked, a policy with a raised priority could take a path from a pod.
	mayTakePaths := d.spec.Priority > 0 && s.entry.Paths != nil
	d.isNodeSpecific = (s.isNodeSpecific && !isEverywhere) || mayTakePaths
	return d, nil
}

// draftForMissing completes the draft for a host that has no device at one of the paths.
func (a *adoption) draftForMissing(d draft, uses []use, missing string) draft {
	d.spec.Devices = []policy.Entry{plainEntry(uses)}
	if !a.Runs {
		a.note("%s is on no node that was asked: the pod waits until it appears", missing)
		return d
	}
	// Use allocation: All, which needs no hardware: the pod runs without the device, and must go on doing so.
	d.spec.Allocation = policy.All
	d.isNodeSpecific = !a.workload.IsDaemonSet()
	a.note("%s is not on %s: the pod starts there without it, and gets whatever appears under that name", missing, d.nodes[0].Name)
	return d
}

// serveHotplug finds or makes the policies for a directory such as /dev/serial.
func (a *adoption) serveHotplug(uses []use) error {
	u := uses[0]
	if u.hostPath == "/dev" {
		a.note("in place of all of /dev, container %s gets serial ports, USB, video, sound, input, GPUs, tuners and a board's buses, and no disk: take out of the policy what it does not use",
			u.container.Name)
	}
	entries := a.reuseHotplug(uses, hotplugEntries(u))
	if len(entries) == 0 {
		return nil
	}
	nodesAreKnown := len(a.Hosts) == 1 || (len(a.Hosts) > 1 && a.Runs)
	d := draft{
		spec:           policy.Spec{Devices: entries, Allocation: policy.All, Udev: true, Shares: new(int32(manyShares))},
		isNodeSpecific: nodesAreKnown && !a.workload.IsDaemonSet(),
		expectsDevice:  true,
	}
	for _, h := range a.Hosts {
		d.nodes = append(d.nodes, h.Node)
	}
	return a.propose(uses, []draft{d})
}
