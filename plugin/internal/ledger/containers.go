package ledger

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/nodefit/nodefit/plugin/internal/cri"
	"github.com/nodefit/nodefit/plugin/internal/device"
	"github.com/nodefit/nodefit/plugin/internal/hardware"
	"github.com/nodefit/nodefit/plugin/internal/host"
	"github.com/nodefit/nodefit/plugin/internal/live"
)

// A running container keeps the device numbers that it started with, while the hardware may change: a stick that was 188:0 can return as
// 188:1, and another stick can get 188:0. This file works out which device files each container should have now, and which hardware the
// container can reach without holding it.

var errNotLive = errors.New("live devices are turned off")

// A container is one that runs or is about to, with what it has and what it should have.
type container struct {
	// podContainer supplies c.pod, and c.Container, which is the runtime's description of the container as it was started.
	podContainer
	// deliveries has one entry for each holder that the container was made for, with the files that this holder should have now.
	deliveries []*Delivery
	// holdings has the record of each device of those holders. It leaves out a device of which only the ID is known.
	holdings []*Holding
	// target is for package live to write. Its Want lists the device files that the container should have, and its Given lists those that
	// the container started with from this plugin.
	target live.Target
	// foreign are the device files that the container did not get from this plugin.
	foreign []cri.Device
	// numbers are this plugin's device numbers that the container might still be able to open, and usable are those that it surely can.
	// The two start out equal, and can differ after an attempt to change the container.
	numbers, usable []host.Number
	// stuck says why the container cannot be brought up to date. It is nil if the plugin can still change the container.
	stuck error
	// wrongHardware maps a held device to the name of other hardware that the container can reach through that device's old number.
	wrongHardware map[device.Ref]string
}

// containersOf returns all the node's containers that run or are about to, whether or not they have a holder.
func containersOf(in Input, deliveries []Delivery) (all []*container) {
	for _, uid := range slices.Sorted(maps.Keys(in.Runtime.Pods)) {
		pod := in.Runtime.Pods[uid]
		for _, listed := range pod.Containers {
			c := &container{podContainer: podContainer{pod, listed}, wrongHardware: map[device.Ref]string{}}
			if c.isUp() {
				c.addHolders(in.Plugin, deliveries)
				c.classifyDevices(in) // This needs the holdings and the target that addHolders has found.
				all = append(all, c)
			}
		}
	}
	return all
}

// addHolders finds the holders that the container was made for, and adds their files to its target. If two files want one path, a path
// that a policy chose wins over a name that the kernel gave. For example, one stick's containerPath is /dev/ttyUSB0, and the kernel
// calls another stick ttyUSB0.
func (c *container) addHolders(p Plugin, deliveries []Delivery) {
	c.target.Container = c.Container
	var kernelNamed []device.Node
	for i := range deliveries {
		delivery := &deliveries[i]
		if !p.isMadeFor(delivery.Holder, c.pod, c.Container) {
			continue
		}
		c.deliveries = append(c.deliveries, delivery)
		for j := range delivery.Holder.Devices {
			if held := &delivery.Holder.Devices[j]; held.isIdentified() {
				c.holdings = append(c.holdings, held)
				c.recordAliases(delivery.Holder, held)
			}
		}
		for _, file := range delivery.Files {
			for _, node := range file.Nodes() {
				// Placement is the policy's containerPath. Nodes may also list the file under the kernel's name, or a directory's contents.
				policyChosePath := file.Placement != "" && node.ContainerPath == file.ContainerPath
				if policyChosePath {
					c.addToTarget(node)
				} else {
					kernelNamed = append(kernelNamed, node)
				}
			}
		}
	}
	for _, node := range kernelNamed {
		c.addToTarget(node)
	}
	slices.SortFunc(c.target.Want, func(a, b live.File) int { return strings.Compare(a.Path, b.Path) })
}

// recordAliases completes held.Paths, by which this plugin's files are told from foreign ones. A CDI spec can put a device at further
// paths, such as udev's links, which a record that was recovered from a receipt lacks. An alias is any file with a held file's number.
func (c *container) recordAliases(h *Holder, held *Holding) {
	if !h.CDI {
		return
	}
	isHeldNumber := map[host.Number]bool{}
	for _, d := range c.Devices {
		if held.hasPath(d.Path) {
			isHeldNumber[d.Number] = true
		}
	}
	for _, d := range c.Devices {
		if isHeldNumber[d.Number] && !held.hasPath(d.Path) {
			held.addPath(d.Path)
		}
	}
}

// addToTarget adds a file to the target, unless an earlier file, or a file from elsewhere than this plugin, has taken its path.
func (c *container) addToTarget(node device.Node) {
	path := node.ContainerPath
	isWanted := slices.ContainsFunc(c.target.Want, func(f live.File) bool { return f.Path == path })
	if isWanted || c.hasForeignFileAt(path) || !node.IsDevice() {
		return
	}
	file := live.File{Path: path, Number: node.Number(), Origin: node.Origin(), Permissions: node.Permissions}
	if node.Udev != nil {
		file.Links, file.Event = node.Udev.Links, node.Udev.Properties
	}
	c.target.Want = append(c.target.Want, file)
}

// hasForeignFileAt reports whether the container started with a device file at a path, and did not get it from this plugin.
func (c *container) hasForeignFileAt(path string) bool {
	return slices.ContainsFunc(c.Devices, func(d cri.Device) bool { return d.Path == path }) && c.holdingAt(path) == nil
}

// classifyDevices divides the device files that the container started with into this plugin's and foreign ones, and sets c.numbers,
// c.usable and c.stuck. If the plugin has tried to change the container since its start, those three come from that attempt.
func (c *container) classifyDevices(in Input) {
	for _, d := range c.Devices {
		if c.holdingAt(d.Path) != nil {
			c.target.Given = append(c.target.Given, d)
			c.numbers = append(c.numbers, d.Number)
			c.addDeparture(d)
		} else {
			c.foreign = append(c.foreign, d)
		}
	}
	c.usable = c.numbers
	if result, wasChanged := in.Results[c.ID]; wasChanged {
		c.numbers, c.usable, c.stuck = result.Numbers, result.Usable, result.Err
	} else if !in.Live { // The plugin is set never to change a running container.
		c.stuck = errNotLive
	}
}

// addDeparture handles a device file that the container started with. If its device has gone, the target gets the device's udev properties,
// so that package live can send the container a "remove" event.
func (c *container) addDeparture(d cri.Device) {
	for _, delivery := range c.deliveries {
		if event := delivery.Holder.Events[d.Number.Name()]; event != nil && !c.wants(d.Number) {
			c.target.Departed = append(c.target.Departed, live.File{Path: d.Path, Number: d.Number, Event: event})
		}
	}
}

// holdingAt returns the holding that the runtime has made the file at a path for, or nil.
func (c *container) holdingAt(path string) *Holding {
	for _, held := range c.holdings {
		if held.hasPath(path) {
			return held
		}
	}
	return nil
}

// holdingOf returns the holding that a device number came with. For a number gained since the start, it guesses the first holding, so the
// container must have one.
func (c *container) holdingOf(number host.Number) *Holding {
	for _, d := range c.target.Given {
		if d.Number == number {
			return c.holdingAt(d.Path)
		}
	}
	return c.holdings[0]
}

// wants reports whether the container should have a device number. Every container has the standard ones, such as that of /dev/null.
func (c *container) wants(number host.Number) bool {
	return number.IsStandard() || slices.ContainsFunc(c.target.Want, func(f live.File) bool { return f.Number == number })
}

func (c *container) holds(ref device.Ref) bool {
	return slices.ContainsFunc(c.holdings, func(held *Holding) bool { return held.Ref == ref })
}

func (c *container) podName() string { return "pod " + c.pod.Namespace + "/" + c.pod.Name }

// blockReachable blocks the devices that this container can reach without holding them, so that no new container gets them. There are two
// ways to reach one:
//   - The container has a foreign file, as from another device plugin. That matters only for a device which promises exclusive use.
//   - The container has a number that it should have lost, and other hardware has taken that number.
//
// deviceUses finds the devices that offer a piece of hardware. owners says which hardware has each device number now.
func (c *container) blockReachable(deviceUses *hardware.Index[deviceUse], owners map[host.Number]Owner) {
	for _, d := range c.foreign {
		for other := range deviceUses.Overlapping(owners[d.Number].Key) {
			if other.Exclusive && !c.isEntitledTo(d.Number, other.ref) {
				other.device.Block("is in use by " + c.podName() + ", which has it from elsewhere")
			}
		}
	}
	for _, number := range c.numbers {
		if !c.wants(number) && len(c.holdings) > 0 {
			c.checkOldNumber(number, owners[number], deviceUses)
		}
	}
}

// isEntitledTo reports whether the container should have a number anyway, or holds the device that offers it.
func (c *container) isEntitledTo(number host.Number, ref device.Ref) bool {
	return c.wants(number) || c.holds(ref)
}

// checkOldNumber handles a device number that the container should have lost. If other hardware has taken the number, it records that
// hardware as wrong for the container, and blocks the devices that offer it.
//
// Hardware that sysfs shows is wrong even if no device offers it. A number that sysfs does not show may lead nowhere, so it counts only
// if another device has a file with that number.
func (c *container) checkOldNumber(number host.Number, owner Owner, deviceUses *hardware.Index[deviceUse]) {
	held := c.holdingOf(number)
	if owner.InSysfs {
		if c.owns(owner.Key) { // The number still leads to the holder's own hardware, which does no harm.
			return
		}
		c.wrongHardware[held.Ref] = owner.Key.Name
	}
	for other := range deviceUses.Overlapping(owner.Key) {
		if other.ref == held.Ref {
			continue
		}
		other.device.Block(fmt.Sprintf("has the device number %s, which %s still has from %s of %s", number, c.podName(), held.ID, held.Resource))
		if !owner.InSysfs {
			c.wrongHardware[held.Ref] = other.Name // the other device's file
		}
	}
}

// owns reports whether some hardware is, or is part of, what the container's holders have. Any file of a held USB interface counts. The
// files of one interface are identified only by their order, so their keys shift while an unplug removes them one by one.
func (c *container) owns(key hardware.Key) bool {
	iface := key.Ancestor(hardware.Interface)
	for _, held := range c.holdings {
		for _, u := range held.uses() {
			onSameInterface := iface.Kind != "" && iface.Is(u.Key.Ancestor(hardware.Interface))
			// The first test climbs from key to the kind of thing that is held, as from a partition to its disk.
			if key.Ancestor(u.Key.Kind).Is(u.Key) || onSameInterface {
				return true
			}
		}
	}
	return false
}

// missingFile returns a file of the device ref that the container should have and will never get, or nil. A file counts as present if the
// container started with that path and number, and can still open the number.
//
// Nothing is missing if the plugin can still change the container, or if the container is privileged and so has the host's devices.
// Nothing is known to be missing if the runtime does not say what the container has.
func (c *container) missingFile(delivery *Delivery, ref device.Ref) *device.Node {
	runtimeOmitsFiles := len(c.Devices)+len(c.Mounts) == 0 // No real container has neither devices nor mounts.
	if c.stuck == nil || c.Privileged || runtimeOmitsFiles {
		return nil
	}
	for _, file := range delivery.Files {
		if file.Device != ref {
			continue
		}
		file.Udev = nil // In this copy, that makes Nodes leave out the file's alias. A missing alias is no reason to replace a pod.
		for _, node := range file.Nodes() {
			if !node.IsDevice() {
				continue
			}
			// In a user namespace, take the file for granted: it may be a mount, which the runtime does not list as a device.
			startedWithFile := slices.Contains(c.Devices, cri.Device{Path: node.ContainerPath, Number: node.Number()}) ||
				delivery.Holder.HasUserNamespace()
			if !startedWithFile || !slices.Contains(c.usable, node.Number()) {
				return &node
			}
		}
	}
	return nil
}
