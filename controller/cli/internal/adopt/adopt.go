// Package adopt moves workloads from hostPath devices and privileges to DevicePolicies. It does no I/O: the caller
// sends a [Probe] to the nodes, and passes their answers in.
//
// These words recur:
//   - A use is one path of the host that one container reaches.
//   - A host is a node that has answered the probe.
//   - A hotplug directory, such as /dev/serial, is mounted to get whatever is plugged in, now or later.
package adopt

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/nodefit/nodefit/api/v1alpha1"
)

// manyShares is the number of shares for hardware that any number of containers may use at once.
const manyShares = 100

// allDisks matches the directories that have links to all of a host's disks, such as /dev/mapper and /dev/disk/by-id.
var allDisks = regexp.MustCompile(`^/dev/(mapper|block|disk(/by-[^/]*)?)$`)

// Adopter adopts workloads one after the other, so that they can share policies.
type Adopter struct {
	// Existing are the cluster's policies.
	Existing []*v1alpha1.DevicePolicy
	// Policies are the policies to apply, for all workloads so far.
	Policies []*v1alpha1.DevicePolicy
}

// Placement says on which nodes a workload's hardware is. The zero value is for when no node can be asked.
type Placement struct {
	Hosts []*Host
	// Runs is true if the workload runs on each of Hosts. Otherwise Hosts are only candidates.
	Runs bool
	// Elsewhere lists the resources that are served on the other nodes where the workload may run. There the same resource may be other
	// hardware, which can rule out reusing it.
	Elsewhere []v1alpha1.Resource
}

// Adoption is a workload that has been adopted.
type Adoption struct {
	// Object is the new manifest. It is nil if the workload has no device.
	Object *unstructured.Unstructured
	// Unchanged is the old manifest if the user must apply that before Object, and otherwise nil. The reason is that kubectl apply
	// removes only the fields that an earlier kubectl apply has set.
	Unchanged *unstructured.Unstructured
	// Notes say what the user must know, or judge.
	Notes []string
	// expected maps a node's name to the new resources that must have a device there. [Adoption.Check] verifies that.
	expected map[string][]string
}

// adoptionBuilder is the work in progress on one workload.
type adoptionBuilder struct {
	adopter   *Adopter
	workload  *Workload
	placement Placement
	result    Adoption

	// allUses are all the workload's uses of host paths. A container either mounts a path, or only names it in its command or environment.
	allUses []pathUse
	// replaced are the uses that policies take the place of.
	replaced []pathUse
	// needUdev are the containers that need udev's links and database for their devices.
	needUdev []container
	// limits maps each container to the resources that it is to request.
	limits map[container][]string
	// secondPodWouldWait is true if a second pod could not get one of the devices while the first pod holds it.
	secondPodWouldWait bool
	// dropsUnapplied is true if the new manifest drops a field that kubectl apply did not set, and so would not remove.
	dropsUnapplied bool
}

// Adopt returns the workload without its hostPath devices, and adds the policies that it needs to adopter.Policies.
func (adopter *Adopter) Adopt(w *Workload, placement Placement) (*Adoption, error) {
	a := &adoptionBuilder{placement: placement, adopter: adopter, workload: w, limits: map[container][]string{}}
	a.result.expected = map[string][]string{}
	a.keepLikeliestHosts()
	a.allUses = w.uses()
	if err := a.findDevices(); err != nil {
		return nil, err
	}
	a.findUdevNeeds()
	// Serve single devices first: a directory gets only the hardware that their policies leave.
	single, hotplug := a.groupByPolicy()
	for _, uses := range single {
		if err := a.serve(uses); err != nil {
			return nil, err
		}
	}
	for _, uses := range hotplug {
		if err := a.serveHotplug(uses); err != nil {
			return nil, err
		}
	}
	a.notePrivileges()
	if len(a.replaced) > 0 {
		a.rewrite()
	}
	return &a.result, nil
}

// keepLikeliestHosts guesses where a workload that does not run yet is meant to run. It keeps the hosts that have a device at the most
// of the workload's paths.
func (a *adoptionBuilder) keepLikeliestHosts() {
	if a.placement.Runs {
		return
	}
	most := 0
	for _, h := range a.placement.Hosts {
		most = max(most, h.countDevicePaths())
	}
	var kept []*Host
	for _, h := range a.placement.Hosts {
		if h.countDevicePaths() == most {
			kept = append(kept, h)
		} else {
			a.placement.Elsewhere = append(a.placement.Elsewhere, h.resources...)
		}
	}
	a.placement.Hosts = kept
}

// findDevices adds the uses that need a policy to a.replaced.
func (a *adoptionBuilder) findDevices() error {
	for _, u := range a.allUses {
		switch a.classify(u) {
		case needsPolicy:
			if err := checkMount(u); err != nil {
				return err
			}
			a.replaced = append(a.replaced, u)
		case onNoHost:
			a.note("container %s names %s, which is on no node that was asked: if it is to have that, mount it and adopt again",
				u.container.Name, u.hostPath)
		case needsNothing:
		}
	}
	return nil
}

// useClass says what is to be done about a use.
type useClass int

const (
	needsNothing useClass = iota
	needsPolicy
	onNoHost // The container names a path that no host has, so the user must judge.
)

// classify says whether a use of a host path needs a policy.
func (a *adoptionBuilder) classify(u pathUse) useClass {
	if u.isUdev() || // A mount of udev's database is left to findUdevNeeds.
		u.hostPath == "/" || // The host's root has devices below it, but no policy can take its place.
		isNotHardware(u.hostPath) { // such as /dev/shm
		return needsNothing
	}
	isOnAHost := len(a.hostsWith(u.hostPath)) > 0
	if u.mount == nil {
		return a.classifyNamed(u, isOnAHost)
	}
	if looksLikeDevice(u.hostPath) || u.hasDeviceType || isOnAHost { // hasDeviceType is for a volume whose type says that it is a device.
		return needsPolicy
	}
	return needsNothing
}

// classifyNamed is classify for a path that the container only names, as in --port=/dev/ttyUSB0. That is weaker evidence than a mount,
// so the path gets no policy if the hosts were asked and none has it.
func (a *adoptionBuilder) classifyNamed(u pathUse, isOnAHost bool) useClass {
	if allDisks.MatchString(u.hostPath) { // No policy gives all of a host's disks.
		return needsNothing
	}
	isDirectory := a.isDirectoryOnAnyHost(u.hostPath)
	switch {
	case isOnAHost && !isDirectory: // One known device gets a policy of its own, even if it lies in a mounted hotplug directory.
		return needsPolicy
	case comesWithMount(u): // The policy for the mounted hotplug directory will bring the path.
		return needsNothing
	case isDirectory: // A host has the directory, though perhaps with no device in it now.
		return needsPolicy
	case len(a.placement.Hosts) == 0: // No node was asked, so take the container's word.
		return needsPolicy
	}
	return onNoHost
}

// checkMount fails for a mount of devices that no policy can take the place of.
func checkMount(u pathUse) error {
	if u.mount == nil {
		return nil
	}
	if u.mount.SubPathExpr != "" && strings.Contains(u.hostPath, "$(") {
		return fmt.Errorf("container %s mounts %s, whose variable has no value in the spec: use subPath", u.container.Name, u.hostPath)
	}
	if allDisks.MatchString(u.hostPath) {
		return fmt.Errorf("container %s mounts %s, and no policy gives all of a host's disks: mount each disk that it needs",
			u.container.Name, u.hostPath)
	}
	return nil
}

// findUdevNeeds picks the containers whose policies need udev: true, which gives a container udev's links and database for its own
// devices. A container needs that if it had either through a mount:
//   - It has devices, and mounts the database, /run/udev. That mount is then replaced too.
//   - It mounts a hotplug directory, where it sees links such as /dev/serial/by-id/x. Only /dev/bus has no links.
func (a *adoptionBuilder) findUdevNeeds() {
	withDevices := containersOf(a.replaced)
	for _, u := range a.allUses {
		hasLinks := isHotplug(u.hostPath) && !within(u.hostPath, "/dev/bus")
		switch {
		case u.isUdev() && slices.Contains(withDevices, u.container):
			a.replaced = append(a.replaced, u)
			a.needUdev = append(a.needUdev, u.container)
		case hasLinks:
			a.needUdev = append(a.needUdev, u.container)
		}
	}
}

// groupByPolicy puts the replaced uses that one policy must serve into one group.
// single has a group for each piece of hardware, and hotplug has one for each hotplug directory.
func (a *adoptionBuilder) groupByPolicy() (single, hotplug [][]pathUse) {
	var keys []string
	groups := map[string][]pathUse{}
	for _, u := range a.replaced {
		if u.isUdev() {
			continue
		}
		key := a.groupKey(u)
		if groups[key] == nil {
			keys = append(keys, key)
		}
		groups[key] = append(groups[key], u)
	}
	for _, key := range keys {
		if isHotplug(groups[key][0].hostPath) {
			hotplug = append(hotplug, groups[key])
		} else {
			single = append(single, groups[key])
		}
	}
	return single, hotplug
}

// groupKey returns a key that is equal for the uses that one policy must serve, such as a link and the device file behind it.
func (a *adoptionBuilder) groupKey(u pathUse) string {
	if isHotplug(u.hostPath) {
		return u.hostPath + " at " + u.containerPath
	}
	hosts := a.hostsWith(u.hostPath)
	if len(hosts) == 0 || a.isDirectoryOnAnyHost(u.hostPath) {
		return u.hostPath
	}
	// One manifest serves all hosts, so there can be only one grouping. Where the hosts differ, the first decides.
	file := hosts[0].paths[u.hostPath].files[0]
	if id := hosts[0].usbID(file); id != "" && !isShared(file) {
		return id // One policy serves the files of one USB device, except those that any number of programs may have open.
	}
	return file
}

// hostsWith returns the hosts on which a path leads to a device.
func (a *adoptionBuilder) hostsWith(name string) (hosts []*Host) {
	for _, h := range a.placement.Hosts {
		if h.hasDeviceAt(name) {
			hosts = append(hosts, h)
		}
	}
	return hosts
}

func (a *adoptionBuilder) isDirectoryOnAnyHost(name string) bool {
	for _, h := range a.placement.Hosts {
		if h.paths[name].isDirectory {
			return true
		}
	}
	return false
}

func (a *adoptionBuilder) note(format string, args ...any) {
	if note := fmt.Sprintf(format, args...); !slices.Contains(a.result.Notes, note) {
		a.result.Notes = append(a.result.Notes, note)
	}
}
