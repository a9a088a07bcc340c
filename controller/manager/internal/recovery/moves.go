package recovery

import (
	"maps"
	"slices"

	"github.com/nodefit/nodefit/controller/internal/devices"
	"github.com/nodefit/nodefit/controller/internal/fleet"
)

// Somebody may unplug a USB stick from one node and plug it into another. The pod that held it can then only be helped by a new pod on the
// other node. A move shows in two reports: one node has lost a held device, and the same ID is in another node's Inventory, which lists its
// free devices that could have come from elsewhere.

// noteMoves handles a change of one node's report. It records the devices that this node has lost, and queues each node whose lost device
// has appeared in this node's Inventory, or left it. Calls do not overlap, so l.losses needs no lock.
func (l *Loop) noteMoves(node string, c fleet.Change[fleet.Devices]) {
	var before, after devices.Inventory
	if c.Old != nil {
		before = c.Old.Inventory
	}
	delete(l.losses, node)
	if c.New != nil {
		after = c.New.Inventory
		for _, d := range c.New.Impaired { // These are the devices whose holders may need recovery.
			if d.MayHaveMoved() { // The device is gone, and its ID would be the same on another node.
				l.losses[node] = append(l.losses[node], d)
			}
		}
	}
	if maps.Equal(before, after) {
		return
	}
	for other, lost := range l.losses {
		if slices.ContainsFunc(lost, func(d devices.ImpairedDevice) bool { return before.Has(&d) != after.Has(&d) }) {
			l.queue.Add(other)
		}
	}
}

// movedTo returns the first node, by name, on which a lost device has turned up and is free, or "".
func (l *Loop) movedTo(d *devices.ImpairedDevice) string {
	if !d.MayHaveMoved() {
		return ""
	}
	var nodes []string
	for _, report := range l.Fleet.Devices.List() {
		if !report.Inventory.Has(d) {
			continue
		}
		// Trust the report only if its Node exists, is online, and is not a newer Node of the same name.
		if state := l.Fleet.Nodes.Get(report.Node); state != nil && !state.Offline && l.Fleet.DevicesOf(state) != nil {
			nodes = append(nodes, report.Node)
		}
	}
	if len(nodes) == 0 {
		return ""
	}
	return slices.Min(nodes)
}
