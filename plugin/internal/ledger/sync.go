package ledger

import (
	"slices"
	"time"

	"github.com/nodefit/nodefit/api/policy"
	"github.com/nodefit/nodefit/plugin/internal/cri"
	"github.com/nodefit/nodefit/plugin/internal/device"
	"github.com/nodefit/nodefit/plugin/internal/hardware"
	"github.com/nodefit/nodefit/plugin/internal/live"
)

// Input is everything that a sync depends on.
type Input struct {
	Plugin Plugin
	// Resources are what the policies select. They become part of the outcome.
	Resources []device.Resource
	// Restrictions are the namespace restrictions of the cluster's policies, by resource.
	Restrictions map[string]policy.Restrictions
	Cordons      []device.Cordon
	// Ledger is the result of [Ledger.Update]. Sync does not change it.
	Ledger  Ledger
	Runtime *cri.Snapshot
	// Live enables changes to running containers. Results maps a container's ID to the outcome of those changes.
	Live    bool
	Results map[string]live.Result
	// Changing maps a PCI function's address to the name of the HostSetup that is about to change the function.
	Changing map[string]string
	// Fit returns how many of a resource's devices its API can offer, and an error if that is not all of them.
	Fit  func(*device.Resource) (int, error)
	Boot string // the host's boot ID
	Now  time.Time

	// Sightings is what [Look] has read from the host for this input, such as where the holders' files are now. Sync itself reads nothing.
	Sightings Sightings
}

// Outcome is the result of [Sync].
type Outcome struct {
	// Resources are ordered by name, and include the withdrawn ones: no policy serves them, but they still list a device.
	Resources []device.Resource
	Ledger    Ledger
	// Dropped are the devices that have left the ledger.
	Dropped []device.Ref
	// Deliveries say what the holders' containers get when they start. Targets say what running containers should have.
	Deliveries []Delivery
	Targets    []live.Target
	// Reports describes the holders of each held device.
	Reports map[device.Ref]*Report
	// ChangingHolders names the holders of each function in [Input.Changing], by address. A free function has no entry.
	ChangingHolders map[string][]string
	// Recheck is how soon time alone could change the outcome; 0 means never.
	Recheck time.Duration
}

// Sync works out what to advertise: the devices that the policies select, and the devices that have gone but must stay listed. It follows
// each holder's hardware, and keeps that hardware from others.
//
// The order of the steps matters, since each changes the devices and the holders in place. list.resources and out.Resources are the same
// devices. next is the new ledger, and a step that takes it by value still changes its holders.
func Sync(in Input) Outcome {
	next := Ledger{Holders: cloneHolders(in.Ledger.Holders), Marks: in.Sightings.Marks, CDI: in.Ledger.CDI}
	identify(next, in.Resources)

	// Choose the devices to list: the selected ones, and those that are held or went lately. Later steps rely on finding held devices.
	list := newListing(in, next)
	list.limit(in.Fit)
	list.excuseReplaced() // A device that has gone need not stay listed for long if a new one has taken its place.
	out := Outcome{Resources: list.resources, Recheck: list.recheck()}

	// Find each holder's files. That gives a delivery for each holder: what its containers should have now.
	deviceUses := deviceUsesOf(out.Resources, in)
	out.Deliveries = followHolders(next, out.Resources, in.Sightings)
	// Apply the policies' namespace restrictions. A holder in a forbidden namespace may not start.
	restrict(out.Resources, in.Restrictions)
	next.refuse(out.Deliveries, out.Resources, in.Runtime.Current)
	// Note what has changed for the holders: udev's events, for policies with udev: true, and the devices that have gone.
	recordEvents(in, out.Deliveries)
	list.countLosses(next, in.Cordons)
	// Block the other devices that offer the holders' hardware.
	keepForHolders(out.Deliveries, out.Resources, deviceUses, in.Sightings)

	// Compare what each container has with what it should have. Block the devices that it can reach without holding them.
	containers := containersOf(in, out.Deliveries)
	for _, c := range containers {
		c.blockReachable(deviceUses, in.Sightings.Owners)
		if c.State == cri.Running && len(c.holdings) > 0 {
			out.Targets = append(out.Targets, c.target)
		}
	}
	out.Reports = report(in, out.Resources, out.Deliveries, containers)
	out.ChangingHolders = blockChanging(in, out.Resources, next, deviceUses, containers)

	// Record what the next sync must know.
	for _, held := range next.holdings() {
		held.USBNames = device.USBNamesOf(held.Keys(), in.Sightings.USBNames)
	}
	out.Dropped = list.record(&next, in.Sightings.USBNames)
	out.Ledger = next
	return out
}

// identify completes the record of a held device of which only the ID is known, as when another plugin has handed it out. It copies the
// record from the device that a policy serves under that ID, once there is one.
//
// The record must also say how many shares the device had when it was given, since a holder of an unshared device keeps it to itself.
// The policy's count may differ from the other plugin's, so the held shares decide. They are numbered from 0: if share 2 is held, there
// were at least three, and if only share 0 is held, the device counts as unshared.
func identify(l Ledger, resources []device.Resource) {
	shareCount := map[device.Ref]int{}
	for _, held := range l.holdings() {
		shareCount[held.Ref] = max(shareCount[held.Ref], slices.Max(held.Numbers)+1)
	}
	for _, held := range l.holdings() {
		if d := device.Find(resources, held.Ref); !held.isIdentified() && d != nil && !d.Unusable {
			held.Record = device.FindResource(resources, held.Resource).Record(d)
			held.Shares = shareCount[held.Ref]
		}
	}
}

// A deviceUse says that a device takes a piece of hardware. An index of these finds the devices that offer some hardware.
type deviceUse struct {
	device.Use
	ref    device.Ref
	device *device.Device
}

// deviceUsesOf indexes the hardware of the devices that policies select. To save work, it leaves the index empty if there is nothing to
// look up: no holder, no container with a device file, and no PCI function that is about to change.
func deviceUsesOf(resources []device.Resource, in Input) *hardware.Index[deviceUse] {
	var deviceUses hardware.Index[deviceUse]
	if len(in.Ledger.Holders)+len(in.Sightings.Owners)+len(in.Changing) > 0 {
		indexDeviceUses(&deviceUses, resources)
	}
	return &deviceUses
}

func indexDeviceUses(deviceUses *hardware.Index[deviceUse], resources []device.Resource) {
	for i := range resources {
		for j := range resources[i].Devices {
			d := &resources[i].Devices[j]
			for _, u := range d.Uses() {
				deviceUses.Add(u.Key, deviceUse{u, device.Ref{Resource: resources[i].Name, ID: d.ID}, d})
			}
		}
	}
}
