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
	// Restrictions has those of the cluster's policies, by resource.
	Restrictions map[string]policy.Restrictions
	Cordons      []device.Cordon
	// Ledger has been updated. It is not changed.
	Ledger  Ledger
	Runtime *cri.Snapshot
	// Live is true if the plugin changes running containers. Results has what became of them, by ID.
	Live    bool
	Results map[string]live.Result
	// Changing has, by address, the HostSetup that is about to change each of some PCI functions.
	Changing map[string]string
	// Fit returns how many of a resource's devices its API can offer, and an error if that is not all of them.
	Fit  func(*device.Resource) (int, error)
	Boot string
	Now  time.Time

	Sightings Sightings
}

// Outcome is what a sync comes to.
type Outcome struct {
	// Resources are ordered by name, and include those that are withdrawn.
	Resources []device.Resource
	Ledger    Ledger
	// Dropped are the devices that have left the ledger.
	Dropped []device.Ref
	// Deliveries say what the holders' containers get when they start, and Targets what those that run should have.
	Deliveries []Delivery
	Targets    []live.Target
	// Reports has what people are told of each held device.
	Reports map[device.Ref]*Report
	// ChangingHolders describes the holders of those of [Input.Changing] that have any.
	ChangingHolders map[string][]string
	// Recheck is how soon time alone could change the outcome; 0 means never.
	Recheck time.Duration
}

// Sync works out what to advertise. It adds to what the policies select the devices that have gone but must stay listed,
// follows each holder's hardware, and keeps that from others.
func Sync(in Input) Outcome {
	next := Ledger{Holders: cloneHolders(in.Ledger.Holders), Marks: in.Sightings.Marks, CDI: in.Ledger.CDI}
	identify(next, in.Resources)

	// Which devices are listed.
	list := newListing(in, next)
	list.limit(in.Fit)
	list.excuseReplaced()
	out := Outcome{Resources: list.resources, Recheck: list.recheck()}

	// What holders have, and what is therefore kept from others.
	users := usersOf(out.Resources, in)
	out.Deliveries = followHolders(next, out.Resources, in.Sightings)
	restrict(out.Resources, in.Restrictions)
	next.refuse(out.Deliveries, out.Resources, in.Runtime.Current)
	recordEvents(in, out.Deliveries)
	list.countLosses(next, in.Cordons)
	keepForHolders(out.Deliveries, out.Resources, users, in.Sightings)

	// What containers have, and should have.
	containers := containersOf(in, out.Deliveries)
	for _, c := range containers {
		c.keepNumbers(users, in.Sightings.Owners)
		if c.State == cri.Running && len(c.holdings) > 0 {
			out.Targets = append(out.Targets, c.target)
		}
	}
	out.Reports = report(in, out.Resources, out.Deliveries, containers)
	out.ChangingHolders = withdraw(in, out.Resources, next, users, containers)

	// What the next sync must know.
	for _, held := range next.holdings() {
		held.USBNames = device.USBNamesOf(held.Keys(), in.Sightings.USBNames)
	}
	out.Dropped = list.record(&next, in.Sightings.USBNames)
	out.Ledger = next
	return out
}

// identify completes the holdings of which only the ID is known, if a policy serves that ID. The first share of a device looks
// the same whether or not its holder was given the device to itself, so unless another is held it counts as exclusive.
func identify(l Ledger, resources []device.Resource) {
	shared := map[device.Ref]int{}
	for _, held := range l.holdings() {
		shared[held.Ref] = max(shared[held.Ref], slices.Max(held.Numbers)+1)
	}
	for _, held := range l.holdings() {
		if d := device.Find(resources, held.Ref); !held.isKnown() && d != nil && !d.Unusable {
			held.Record = device.FindResource(resources, held.Resource).Record(d)
			held.Shares = shared[held.Ref]
		}
	}
}

// A user is a device that takes a piece of hardware.
type user struct {
	device.Use
	ref    device.Ref
	device *device.Device
}

// usersOf indexes the hardware of the devices that policies select. It is empty on a node where nothing could be in use.
func usersOf(resources []device.Resource, in Input) *hardware.Index[user] {
	var users hardware.Index[user]
	if len(in.Ledger.Holders)+len(in.Sightings.Owners)+len(in.Changing) > 0 {
		indexUsers(&users, resources)
	}
	return &users
}

func indexUsers(users *hardware.Index[user], resources []device.Resource) {
	for i := range resources {
		for j := range resources[i].Devices {
			d := &resources[i].Devices[j]
			for _, u := range d.Uses() {
				users.Add(u.Key, user{u, device.Ref{Resource: resources[i].Name, ID: d.ID}, d})
			}
		}
	}
}
