package recovery

import (
	"maps"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/nodefit/nodefit/controller/internal/devices"
)

// reportSkew is how much sooner one node may report a device's arrival than another reports its loss.
const reportSkew = 5 * time.Second

// moves finds the held devices that have gone from one node and turned up on another. Cheap hardware often shares a serial
// number, so an ID proves nothing unless it arrived when the device went, or later.
type moves struct {
	mu sync.Mutex
	// inventories are by node.
	inventories map[string]devices.Inventory
	// arrivals has the devices that were plugged in lately.
	arrivals map[placed]time.Time
	// twins has an entry for each held device that is gone: the other nodes that had its ID all along.
	twins map[placed]sets.Set[string]
}

// placed is a device on a node.
type placed struct {
	node string
	devices.Key
}

func newMoves() *moves {
	return &moves{inventories: map[string]devices.Inventory{}, arrivals: map[placed]time.Time{}, twins: map[placed]sets.Set[string]{}}
}

// observe takes in a node's report. It returns the nodes that have lost a device which this one has, or has just had.
func (m *moves) observe(node string, inventory devices.Inventory, impaired []devices.ImpairedDevice, now time.Time) (concerned []string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	maps.DeleteFunc(m.arrivals, func(_ placed, at time.Time) bool { return now.Sub(at) > reportSkew })
	before := m.inventories[node]
	m.inventories[node] = inventory
	if inventory == nil {
		delete(m.inventories, node)
	}
	m.noteArrivals(node, before, inventory, now)
	m.noteLosses(node, impaired)

	for lost, twins := range m.twins {
		was, had := before.Find(lost.Key)
		is, has := inventory.Find(lost.Key)
		// A node that reports a resource for the first time does not say how long it has had the hardware.
		if _, served := before[lost.Resource]; has && !served {
			twins.Insert(node)
		}
		if had != has || was != is {
			concerned = append(concerned, lost.node)
		}
	}
	return concerned
}

func (m *moves) noteArrivals(node string, before, after devices.Inventory, now time.Time) {
	for resource, old := range before {
		known := sets.New[string]()
		for _, d := range old {
			known.Insert(d.ID)
		}
		for _, d := range after[resource] {
			if !known.Has(d.ID) {
				m.arrivals[placed{node, devices.Key{Resource: resource, ID: d.ID}}] = now
			}
		}
	}
}

func (m *moves) noteLosses(node string, impaired []devices.ImpairedDevice) {
	gone := sets.New[placed]()
	for _, d := range impaired {
		if d.Gone && devices.IsPortable(d.ID) {
			gone.Insert(placed{node, d.Key()})
		}
	}
	maps.DeleteFunc(m.twins, func(lost placed, _ sets.Set[string]) bool { return lost.node == node && !gone.Has(lost) })
	for lost := range gone {
		if m.twins[lost] == nil {
			m.twins[lost] = m.twinsOf(lost.Key)
		}
	}
}

// twinsOf returns the nodes that have a device, other than by a recent arrival.
func (m *moves) twinsOf(key devices.Key) sets.Set[string] {
	nodes := sets.New[string]()
	for node, inventory := range m.inventories {
		_, has := inventory.Find(key)
		if _, arrived := m.arrivals[placed{node, key}]; has && !arrived {
			nodes.Insert(node)
		}
	}
	return nodes
}

// destinations returns the nodes on which a device that node has lost has turned up, and is free, in order.
func (m *moves) destinations(node string, key devices.Key) []string {
	m.mu.Lock()
	defer m.mu.Unlock()
	twins, lost := m.twins[placed{node, key}]
	if !lost {
		return nil
	}
	found := sets.New[string]()
	for other, inventory := range m.inventories {
		if d, _ := inventory.Find(key); d.Free && !twins.Has(other) {
			found.Insert(other)
		}
	}
	return sets.List(found)
}
