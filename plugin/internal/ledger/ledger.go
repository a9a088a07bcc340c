package ledger

import (
	"fmt"
	"iter"
	"maps"
	"slices"
	"time"

	"github.com/nodefit/nodefit/api/policy"
	"github.com/nodefit/nodefit/plugin/internal/cri"
	"github.com/nodefit/nodefit/plugin/internal/device"
	"github.com/nodefit/nodefit/plugin/internal/hardware"
)

// FileName is the ledger's name in the state directory.
const FileName = "ledger.json"

// Ledger is what the plugin remembers across restarts: the devices that it has advertised, and their holders. It is stored as JSON. Methods
// such as Update return a new Ledger, and leave the old one as it is.
type Ledger struct {
	// Devices are the listed devices, by resource and ID.
	Devices map[string]map[string]Entry `json:"devices,omitempty"`
	// Selections maps each served resource to the hash of its policy's spec.devices. If a device appears while that hash is unchanged, then
	// it has just been plugged in, and was not selected by an edit of the policy.
	Selections map[string]string `json:"selections,omitempty"`
	// Holders are sorted. They include some whose pods have ended, for as long as the kubelet lists them.
	Holders []Holder `json:"holders,omitempty"`
	// Marks say which disks were last written by holders.
	Marks hardware.Marks `json:"marks,omitempty"`
	// CDI is what the runtime last said of its support for CDI. It is stored because at boot the plugin may start before the runtime.
	CDI cri.Support `json:"cdi,omitempty"`
}

// Entry is an advertised device as the last sync saw it.
type Entry struct {
	device.Record
	// Gone is true while the device's hardware is not on the host. Losses counts the times that it has gone.
	Gone   bool  `json:"gone,omitempty"`
	Losses int64 `json:"losses,omitempty"`
	// LastAbsence is the latest period during which the device was gone. EarlierAbsence is the period before that, and is kept only while
	// the device is gone.
	LastAbsence    device.Absence `json:"lastAbsence,omitzero"`
	EarlierAbsence device.Absence `json:"earlierAbsence,omitzero"`
	// IdleSince is when the device was first seen to be both gone and without a holder.
	IdleSince time.Time `json:"idleSince,omitzero"`
	// Excused is true if the device's absence is no loss: a HostSetup has removed the device, or a new device has taken its place.
	Excused bool `json:"excused,omitempty"`
}

// Valid checks a ledger that was stored.
func (l Ledger) Valid() error {
	for ref, entry := range l.entries() {
		if ref.ID == "" || entry.Shares < 1 || entry.Shares > policy.MaxShares {
			return fmt.Errorf("device %q of %q has %d shares", ref.ID, ref.Resource, entry.Shares)
		}
	}
	for i := range l.Holders {
		if err := l.Holders[i].valid(); err != nil {
			return err
		}
	}
	return nil
}

// Put adds a device to a ledger that is being made.
func (l *Ledger) Put(ref device.Ref, entry Entry) {
	if l.Devices == nil {
		l.Devices = map[string]map[string]Entry{}
	}
	if l.Devices[ref.Resource] == nil {
		l.Devices[ref.Resource] = map[string]Entry{}
	}
	l.Devices[ref.Resource][ref.ID] = entry
}

func (l Ledger) entry(ref device.Ref) (Entry, bool) {
	entry, found := l.Devices[ref.Resource][ref.ID]
	return entry, found
}

// entries returns the devices, in no order.
func (l Ledger) entries() iter.Seq2[device.Ref, Entry] {
	return func(yield func(device.Ref, Entry) bool) {
		for resource, entries := range l.Devices {
			for id, entry := range entries {
				if !yield(device.Ref{Resource: resource, ID: id}, entry) {
					return
				}
			}
		}
	}
}

// holdings iterates over the held devices, each with its holder. It skips a device-plugin holder whose pod has ended. A
// claim holds its devices even then, since the kubelet may give it to another pod.
func (l Ledger) holdings() iter.Seq2[*Holder, *Holding] {
	return func(yield func(*Holder, *Holding) bool) {
		for i := range l.Holders {
			h := &l.Holders[i]
			for j := range h.Devices {
				if h.holds() && !yield(h, &h.Devices[j]) {
					return
				}
			}
		}
	}
}

// Issued returns what [device.Resolve] must know of the devices that have been advertised: their records by resource and ID, and the
// names of their USB devices.
func (l Ledger) Issued() (map[string]map[string]device.Issued, []hardware.USBName) {
	issued, names := map[string]map[string]device.Issued{}, map[string]hardware.USBName{}
	add := func(ref device.Ref, d device.Issued) {
		if issued[ref.Resource] == nil {
			issued[ref.Resource] = make(map[string]device.Issued, len(l.Devices[ref.Resource]))
		}
		issued[ref.Resource][ref.ID] = d
		for _, name := range d.USBNames {
			names[name.Name] = name
		}
	}
	for ref, entry := range l.entries() {
		add(ref, device.Issued{Record: entry.Record})
	}
	for _, held := range l.holdings() { // For a held device, the holder's own record replaces the entry's.
		add(held.Ref, device.Issued{Record: held.Record, Held: true})
	}
	var ordered []hardware.USBName
	for _, name := range slices.Sorted(maps.Keys(names)) {
		ordered = append(ordered, names[name])
	}
	return issued, ordered
}

// Starting returns the UIDs of the holders' pods that have not ended, and that the runtime does not run yet.
func (l Ledger) Starting(runtime *cri.Snapshot) (uids []string) {
	for i := range l.Holders {
		for _, pod := range l.Holders[i].Pods {
			if seen := runtime.Pods[pod.UID]; !pod.Ended && (seen == nil || !seen.Alive) {
				uids = append(uids, pod.UID)
			}
		}
	}
	slices.Sort(uids)
	return slices.Compact(uids)
}
