package live

import (
	"fmt"
	"slices"

	"github.com/nodefit/nodefit/plugin/internal/host"
	"github.com/nodefit/nodefit/plugin/internal/live/proc"
	"github.com/nodefit/nodefit/plugin/internal/live/uevent"
)

// A program that uses libudev learns of a replug from udev's events, which do not reach a pod's network namespace. So the plugin sends the
// container a "remove" event for each device that it loses, and an "add" event for each device that it gains.
//
// A [Target] describes one container. Its Want lists the files that the container should have now, and its Given lists those that the
// runtime made at the container's start. A wanted file's Event holds its udev properties, and is empty if no event is to be sent.

// announcement is a device that a container may know of, and that therefore needs a "remove" event when it goes. The container has either
// had an "add" event, or has had the device from its start. The record on the container's cgroup keeps these in Announced.
type announcement struct {
	Number host.Number `json:"number"`
	// Properties are the udev properties for the device's "remove" event.
	Properties uevent.Properties `json:"properties"`
	// Unsent is true until the device's "add" event has surely been sent.
	Unsent bool `json:"unsent,omitempty"`
}

// removalKeys name the properties by which listeners filter events, and recognize a device that has gone. Only these are kept, since
// the record has no room for all properties.
var removalKeys = []string{
	"DEVPATH", "SUBSYSTEM", "DEVTYPE", "DEVNAME", "MAJOR", "MINOR", "BUSNUM", "DEVNUM", "PRODUCT", "TAGS", "CURRENT_TAGS", "USEC_INITIALIZED",
}

func announcementOf(file File) announcement {
	a := announcement{Number: file.Number}
	for _, key := range removalKeys {
		if value := uevent.Properties(file.Event).Get(key); value != "" {
			a.Properties = append(a.Properties, key+"="+value)
		}
	}
	return a
}

// isReplacedBy reports whether the present udev properties for a's number are those of another device, or of the same one after a replug.
// USEC_INITIALIZED is when udev first handled the device, so a replug changes it.
func (a announcement) isReplacedBy(now uevent.Properties) bool {
	if len(now) == 0 {
		return false
	}
	return now.Get("DEVPATH") != a.Properties.Get("DEVPATH") || now.Get("USEC_INITIALIZED") != a.Properties.Get("USEC_INITIALIZED")
}

// announce sends the udev events that the container has not had. If the plugin is killed, an event may be sent twice.
func (in *interior) announce(target Target, record *record) error {
	n := newsFor(target, record)
	if len(n.events) > 0 {
		// Keep the departed devices in the record until their events have been sent.
		record.Announced = slices.Concat(n.gone, n.present)
		if err := record.save(); err != nil {
			return err
		}
		if err := in.send(n.events); err != nil {
			return fmt.Errorf("send udev events: %w", err)
		}
	}
	for i := range n.present {
		n.present[i].Unsent = false
	}
	record.Announced = n.present
	return record.save()
}

// news is what a container has yet to be told.
type news struct {
	// gone are the devices that need a "remove" event, and present all the others.
	gone, present []announcement
	// events are those to send: the removals, and then the additions.
	events []uevent.Event
}

// newsFor compares what the container knows of with its target. A known device gets a "remove" event if it is no longer wanted, or has
// been replaced. A wanted device gets an "add" event, unless the container has had one for it, or has had the device without a break since
// its start. So a replug under the same number gives both events.
func newsFor(target Target, record *record) news {
	var n news
	properties := target.propertiesByNumber()
	wasAnnounced, isPresent := map[host.Number]bool{}, map[host.Number]bool{}
	for _, a := range record.Announced {
		wasAnnounced[a.Number] = true
		now, isWanted := properties[a.Number]
		if !isWanted || a.isReplacedBy(now) {
			n.gone = append(n.gone, a)
			n.events = append(n.events, uevent.Event{Action: uevent.Remove, Properties: a.Properties})
		} else if !a.Unsent { // The next loop sends the "add" event of an Unsent device again.
			n.present = append(n.present, a)
			isPresent[a.Number] = true
		}
	}
	given := target.given() // This maps a number to the container's access at its start, which is 0 for none.
	for _, file := range target.Want {
		if len(file.Event) == 0 || isPresent[file.Number] {
			continue
		}
		hadFromStart := given[file.Number] != 0 &&
			!wasAnnounced[file.Number] && // A known number gets here only if it was replaced or is Unsent.
			!slices.Contains(record.Lost, file.Number) // Lost has the numbers that the container has been without at some time.
		a := announcementOf(file)
		if !hadFromStart {
			a.Unsent = true
			n.events = append(n.events, uevent.Event{Action: uevent.Add, Properties: file.Event})
		}
		n.present = append(n.present, a)
		isPresent[a.Number] = true
	}
	return n
}

// propertiesByNumber maps each wanted number to the first Event among its files that is not empty. With no such Event, the entry is empty.
func (t Target) propertiesByNumber() map[host.Number]uevent.Properties {
	properties := map[host.Number]uevent.Properties{}
	for _, file := range t.Want {
		if len(properties[file.Number]) == 0 {
			properties[file.Number] = file.Event
		}
	}
	return properties
}

// send broadcasts events in the container's network namespace. It sends nothing in the host's namespace: udev's own events arrive
// there, and the host's listeners must not hear ours.
func (in *interior) send(events []uevent.Event) error {
	network, err := in.process.Namespace(proc.Network)
	if err != nil {
		return err
	}
	defer network.Close()
	isHostNetwork, err := in.init.IsIn(proc.Network, network) // init is the host's first process.
	if err != nil {
		return err
	}
	if isHostNetwork {
		return nil
	}
	rootUser, err := in.process.Root() // The events must come from the container's root user, or libudev ignores them.
	if err != nil {
		return err
	}
	return uevent.Send(network, rootUser, events)
}

// noteLosses adds to Lost the numbers that the container started with and must no longer have. If such a device returns, it needs an
// "add" event. noteLosses must run before announce, which sends the "remove" events.
func (r *record) noteLosses(target Target) {
	wanted := target.wanted()
	for _, device := range target.Given {
		if wanted[device.Number] == 0 && !slices.Contains(r.Lost, device.Number) {
			r.Lost = append(r.Lost, device.Number)
			r.noteDeparture(target, device.Number)
		}
	}
}

// noteDeparture makes sure that a lost device is in Announced, so that it gets a "remove" event. It is not there yet if it went before the
// first call of announce, although the container may have found it at its start.
func (r *record) noteDeparture(target Target, number host.Number) {
	for _, a := range r.Announced {
		if a.Number == number {
			return
		}
	}
	for _, file := range target.Departed { // These are the given devices that have gone, with their last known events.
		if file.Number == number {
			r.Announced = append(r.Announced, announcementOf(file))
			return
		}
	}
}
