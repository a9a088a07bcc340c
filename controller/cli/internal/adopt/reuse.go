package adopt

import (
	"path"
	"reflect"
	"slices"
	"strings"

	"github.com/nodefit/nodefit/api/policy"
	"github.com/nodefit/nodefit/api/v1alpha1"
	"github.com/nodefit/nodefit/controller/internal/devices"
	"github.com/nodefit/nodefit/internal/deviceid"
)

// A workload needs no new policy if an existing one already gives the same hardware at the same path. For example, a pod that
// mounts /dev/kvm can just request the cluster's resource for /dev/kvm. This file decides when such reuse is safe, and arranges it.
//
// Throughout, uses are the places where the workload's containers reach one piece of hardware. Hosts are the nodes where the workload runs
// or might run, and that were asked what its host paths lead to. Host.paths has the answers: a device file, or a directory of them.

// reusable returns an existing resource that gives the uses their hardware at their paths, and never gives other hardware.
// It returns "" if there is none.
func (a *adoptionBuilder) reusable(uses []pathUse) string {
	if len(a.placement.Hosts) == 0 {
		return ""
	}
	for _, r := range a.placement.Hosts[0].resources { // Every host must serve the resource, so the first host's list is enough.
		// The scheduler could put the pod on another node, where the resource is other hardware. That is harmless only for a path such as
		// /dev/kvm or /dev/fuse, which any number of programs may have open (isShared).
		mayGetOther := a.isServedElsewhere(r.Name) && !isShared(uses[0].hostPath)
		if !mayGetOther && a.canRequest(r.Name, uses) && a.givesOnEachHost(r.Name, uses) {
			return r.Name
		}
	}
	return ""
}

// isServedElsewhere reports whether a resource has devices on a node that is not a host, but where the workload may run too.
func (a *adoptionBuilder) isServedElsewhere(resource string) bool {
	for _, other := range a.placement.Elsewhere {
		if other.Name == resource && len(other.Devices) > 0 {
			return true
		}
	}
	return false
}

// canRequest reports whether the containers of some uses can request a resource, and know which device they will get. On every
// host, the resource must be served without DRA, be allowed in the namespace, and have a single device with enough free shares.
func (a *adoptionBuilder) canRequest(resource string, uses []pathUse) bool {
	for _, h := range a.placement.Hosts {
		r := h.resource(resource)
		if r == nil || a.namespaceRefusal(resource) != "" {
			return false
		}
		if r.DRA || len(r.Devices) != 1 {
			return false
		}
		// Containers that request the resource already need no further shares.
		if !alreadyRequest(uses, resource) && freeShares(&r.Devices[0]) < a.sharesNeeded(uses) {
			return false
		}
	}
	return true
}

// alreadyRequest reports whether the containers have a resource in their limits already.
func alreadyRequest(uses []pathUse, resource string) bool {
	for _, c := range containersOf(uses) {
		if !c.hasLimit(resource) {
			return false
		}
	}
	return true
}

func (a *adoptionBuilder) givesOnEachHost(resource string, uses []pathUse) bool {
	for _, h := range a.placement.Hosts {
		if !a.givesOnHost(h, h.resource(resource), uses) {
			return false
		}
	}
	return true
}

// givesOnHost reports whether a resource's only device has every file that the uses need, at the path where each container
// looks for it. The resource must have passed canRequest, which ensures that it has exactly one device.
func (a *adoptionBuilder) givesOnHost(h *Host, r *v1alpha1.Resource, uses []pathUse) bool {
	d := &r.Devices[0]
	// Refuse a device that would give too much or too little. Under allocation: All, it gives other hardware too. And containers that need
	// udev's links or database (wantsUdev) need a policy with udev: true, which cannot be checked or added in a file on the node.
	cannotGainUdev := r.File != ""
	isAllInOne := d.ID == deviceid.All
	if isAllInOne || (a.wantsUdev(uses) && cannotGainUdev) {
		return false
	}
	hasUdev := a.adopter.specOf(r).Udev
	for _, u := range uses {
		needed := h.neededFiles(u)
		if len(needed) == 0 { // The path leads to no needed file on this host, so nothing shows that this is the same hardware.
			return false
		}
		// With udev: true, a container also gets each file under its name on the host. That suffices if the kernel never gives the name
		// to other hardware, as it may with /dev/ttyUSB0.
		udevGivesPath := hasUdev && u.hostPath == u.containerPath && !nameMayMove(u.hostPath)
		for file, wantedPath := range needed {
			givenPath := containerPathOf(d, file)
			if givenPath == "" {
				return false
			}
			if givenPath != wantedPath && !udevGivesPath {
				return false
			}
		}
	}
	return true
}

// neededFiles returns the host's files that a use needs, each with the path at which its container looks for it.
func (h *Host) neededFiles(u pathUse) map[string]string {
	t := h.paths[u.hostPath]
	needed := map[string]string{}
	for _, file := range t.files {
		if !t.isDirectory {
			needed[file] = u.containerPath
		} else if !isDisplay(file) {
			needed[file] = path.Join(u.containerPath, strings.TrimPrefix(file, u.hostPath))
		}
	}
	return needed
}

// isDisplay reports whether a file of a GPU is for showing pictures, which a program that computes or transcodes does without.
func isDisplay(file string) bool { return stem(file) == "/dev/dri/card" }

// reuse makes the containers request a resource that every host serves. If the containers need udev: true and the policy
// lacks it, reuse also proposes a copy of the policy that has it.
func (a *adoptionBuilder) reuse(uses []pathUse, resource string) {
	a.request(uses, resource)
	u := uses[0]
	for _, h := range a.placement.Hosts {
		r := h.resource(resource)
		d, spec := &r.Devices[0], a.adopter.specOf(r)
		// During an update, the old pods and the new ones need shares at the same time.
		if freeShares(d) < 2*a.sharesNeeded(uses) {
			a.secondPodWouldWait = true
		}
		a.note("the policy %s serves %s already, and is reused", r.Policy, u.hostPath)
		isInCluster := r.File == ""
		isProposedAlready := a.adopter.proposed(r.Policy) != nil
		if a.wantsUdev(uses) && !spec.Udev && isInCluster && !isProposedAlready {
			a.adopter.addUdev(r.Policy)
			a.note("the policy %s gains udev: true, in place of the host's udev", r.Policy)
		}
		// Mention a display file that the container loses. A hotplug directory is exempt, since other resources may give the rest of it.
		for _, file := range h.paths[u.hostPath].files {
			if isDisplay(file) && containerPathOf(d, file) == "" && !isHotplug(u.hostPath) {
				a.note("the policy %s does not give %s, which only a program that drives a display needs", r.Policy, file)
			}
		}
	}
}

// reuseHotplug is reuse for a mount of a hotplug directory: one such as /dev/serial, where devices come and go. entries are what a new
// policy for the directory would select, and the result is those that still need a policy.
//
// The new policy would have allocation: All, and so would leave out any hardware that another policy serves. The container can get such
// hardware only through that other policy's resource. So each existing resource is one of these:
//
//   - It is requested already. The entries that it covers are dropped.
//   - It covers an entry, or has a device in the directory that pods can share. It is reused if it can be requested.
//   - It has a device in the directory that the container would lose. A note says so.
//   - It has nothing to do with the directory, and is ignored.
func (a *adoptionBuilder) reuseHotplug(uses []pathUse, entries []policy.Entry) []policy.Entry {
	u := uses[0]
	for _, h := range a.placement.Hosts {
		for i := range h.resources {
			r := &h.resources[i]
			rest := entriesNotIn(a.adopter.specOf(r), entries)
			willRequest := slices.Contains(a.limits[u.container], r.Name) // This adoption has added the resource for another use.
			if willRequest || alreadyRequest(uses, r.Name) {
				entries = rest
				continue
			}
			coversAnEntry := len(rest) < len(entries)
			d := deviceWith(r, h.paths[u.hostPath].files...) // nil if the resource has nothing in the directory
			if (coversAnEntry || isSharedInPlace(d, u)) && a.canRequest(r.Name, uses) {
				a.reuse(uses, r.Name)
				entries = rest
			} else if d != nil && !a.mountsSeparately(h, u.container, d) {
				a.note("%s on %s is left out of %s, since the policy %s serves it: if container %s uses it, mount it by itself and adopt again",
					d.ID, h.Node.Name, u.hostPath, r.Policy, u.container.Name)
			}
		}
	}
	return entries
}

// isSharedInPlace reports whether several pods may hold a device, and the container mounts the directory at the host's own path.
// A device that only one pod may hold is taken to be meant for another application. d may be nil.
func isSharedInPlace(d *v1alpha1.Device, mount pathUse) bool {
	if d == nil || mount.hostPath != mount.containerPath {
		return false
	}
	return d.Shares > 1 || d.ID == deviceid.All
}

// entriesNotIn returns the entries that a policy lacks. Only a policy with allocation: All counts as having any, since only that
// gives a container everything that its entries select.
func entriesNotIn(spec *policy.Spec, entries []policy.Entry) (rest []policy.Entry) {
	if spec.Allocation != policy.All {
		return entries
	}
	for _, entry := range entries {
		isSame := func(other policy.Entry) bool { return reflect.DeepEqual(entry, other) }
		if !slices.ContainsFunc(spec.Devices, isSame) {
			rest = append(rest, entry)
		}
	}
	return rest
}

// mountsSeparately reports whether a container also mounts one of a device's files apart from any hotplug directory. The adoption serves
// that mount separately, so the container does not lose the device.
func (a *adoptionBuilder) mountsSeparately(h *Host, c container, d *v1alpha1.Device) bool {
	for _, u := range a.replaced { // These are the uses that policies take the place of.
		if u.container != c || isHotplug(u.hostPath) {
			continue
		}
		if files := h.paths[u.hostPath].files; len(files) > 0 && containerPathOf(d, files[0]) != "" {
			return true
		}
	}
	return false
}

// specOf returns the spec of a resource's policy. A policy may also come from a file on the node (r.File), which cannot be read
// from here. specOf then returns the defaults.
func (adopter *Adopter) specOf(r *v1alpha1.Resource) *policy.Spec {
	for _, p := range adopter.Existing {
		if p.Name == r.Policy && r.File == "" {
			return &p.Spec
		}
	}
	return &policy.Spec{}
}

// namespaceRefusal says why the workload's namespace may not use a resource, or returns "".
func (a *adoptionBuilder) namespaceRefusal(resource string) string {
	return devices.Restricting(a.adopter.Existing)[resource].Refusal(resource, a.workload.Namespace)
}

func (h *Host) resource(name string) *v1alpha1.Resource {
	for i := range h.resources {
		if h.resources[i].Name == name {
			return &h.resources[i]
		}
	}
	return nil
}

// containerPathOf returns the path at which a holder of a device sees one of the host's files, or "" if the device lacks the file.
// The API calls a device's files its Nodes.
func containerPathOf(d *v1alpha1.Device, file string) string {
	for _, own := range d.Nodes {
		if own.HostPath == file || (own.Type == directory && within(file, own.HostPath)) {
			return path.Join(own.ContainerPath, strings.TrimPrefix(file, own.HostPath))
		}
	}
	return ""
}

// deviceWith returns the device of a resource that has one of some files, or nil.
func deviceWith(r *v1alpha1.Resource, files ...string) *v1alpha1.Device {
	for i := range r.Devices {
		d := &r.Devices[i]
		for _, file := range files {
			if !d.Gone && containerPathOf(d, file) != "" {
				return d
			}
		}
	}
	return nil
}

func freeShares(d *v1alpha1.Device) int {
	free := d.Shares
	for _, holder := range d.Holders {
		free -= holder.Shares
	}
	return int(free)
}
