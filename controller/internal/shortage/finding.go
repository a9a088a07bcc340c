package shortage

import (
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodefit/nodefit/controller/internal/devices"
)

// This file compares a demand, which is the devices that a Pending pod asks for, with what each node has. It turns the result into a
// message such as "No node that this pod can use has 1 of nodefit.io/zigbee free: usb:0001 on node-1 is unplugged."

// supply says how near a node comes to meeting a demand. A greater value is nearer.
type supply int

const (
	// lacking is for a node that has too little hardware.
	lacking supply = iota
	// impaired is for a node that has enough hardware, but too much of it is unplugged, cordoned or unhealthy.
	impaired
	// taken is for a node that would have enough if its holders went.
	taken
	// enough is for a node that has the devices free.
	enough
)

// A finding says why no node meets a pod's demand. The zero finding means that no node has the hardware.
type finding struct {
	// otherCause is true if something other than the devices keeps the pod waiting.
	otherCause bool
	// elsewhere is true if a node that the pod does not select has the hardware.
	elsewhere bool

	// held is true if other pods hold devices that are in service.
	held bool
	// Each of these names the first device that was found in that state, and its node. It is "" if there is none.
	unplugged, cordoned, unhealthy string
}

// examine finds out why no node meets a pod's demand. The pod can use a node if it selects the node, and the node admits it, being online
// and without a taint that keeps it off. The filter answers both questions. The first of these that applies is the finding:
//
//  1. A node that the pod can use has the devices free: the cause is something else.
//  2. A node that the pod can use has the hardware, but too little is free: the finding says why.
//  3. A node that the pod selects has the hardware, but does not admit the pod: the cause is something else.
//  4. Only nodes that the pod does not select have the hardware: the finding says so, unless the pod can use no node at all.
//  5. No node has the hardware.
func examine(nodes []Node, f *filter, d demand) (found finding) {
	var (
		anyUsableWithoutHardware bool // for case 4: the pod could run somewhere if it asked for no device
		anyBarredWithHardware    bool // for case 3
		anyUsableButShort        bool // for case 2
	)
	for i := range nodes {
		n := &nodes[i]
		supply := n.supply(d)
		switch {
		case supply == lacking:
			if !anyUsableWithoutHardware { // One such node is enough, so do not run the filter on further ones.
				anyUsableWithoutHardware = f.selects(n) && f.admits(n)
			}
		case !f.selects(n):
			found.elsewhere = true
		case !f.admits(n):
			anyBarredWithHardware = true
		case supply == enough:
			return finding{otherCause: true}
		default:
			anyUsableButShort = true
			found.addCauses(n, d)
		}
	}
	switch {
	case anyUsableButShort: // addCauses has filled in the finding.
	case anyBarredWithHardware:
		found.otherCause = true
	case found.elsewhere && !anyUsableWithoutHardware: // The pod can use no node, with the hardware or without.
		found.otherCause = true
	}
	return found
}

// supply says how near the node comes to meeting a demand, which lists an amount of shares for each resource. The scarcest resource
// decides. A stock counts all of a resource's shares (Listed), those in service (Usable), and those that a new pod could get (Free).
func (n *Node) supply(d demand) supply {
	least := enough
	for _, a := range d {
		stock := n.stock(a.resource)
		switch {
		case stock == nil:
			// Go by the Node's allocatable amount: another plugin may serve the resource, or the report may be missing.
			if allocatable := n.Allocatable[corev1.ResourceName(a.resource)]; allocatable.Value() < a.shares {
				return lacking
			}
		case stock.Listed < a.shares:
			return lacking
		case stock.Usable < a.shares:
			least = min(least, impaired)
		case stock.Free < a.shares:
			least = min(least, taken)
		}
	}
	return least
}

// stock returns the node's counts of a resource's shares, or nil if the node does not report that resource.
func (n *Node) stock(resource string) *devices.Stock {
	for i := range n.Stocks {
		if n.Stocks[i].Resource == resource {
			return &n.Stocks[i]
		}
	}
	return nil
}

// addCauses notes why a node that has the hardware has too little of it free.
func (f *finding) addCauses(n *Node, d demand) {
	keepFirst := func(example *string, title string) {
		if *example == "" && title != "" {
			*example = title + " on " + n.Name
		}
	}
	for _, a := range d {
		if stock := n.stock(a.resource); stock != nil && stock.Free < a.shares {
			f.held = f.held || stock.Held
			keepFirst(&f.unplugged, stock.Unplugged)
			keepFirst(&f.cordoned, stock.Cordoned)
			keepFirst(&f.unhealthy, stock.Unhealthy)
		}
	}
}

// describe returns the message for the pod, or "" if the devices are not the cause. It gives no counts, which in a large cluster would
// change all the time.
func (f finding) describe(d demand) string {
	var causes []string
	if f.unplugged != "" {
		causes = append(causes, f.unplugged+" is unplugged")
	}
	if f.cordoned != "" {
		causes = append(causes, f.cordoned+" is cordoned")
	}
	if f.unhealthy != "" {
		causes = append(causes, f.unhealthy+" is unhealthy")
	}
	if f.held {
		causes = append(causes, "the devices that are in service are held by other pods")
	}
	switch {
	case f.otherCause:
		return ""
	case len(causes) > 0:
		return fmt.Sprintf("No node that this pod can use has %s free: %s.", d, strings.Join(causes, "; "))
	case f.elsewhere:
		return fmt.Sprintf("No node that this pod selects has the hardware for %s, although another node has.", d)
	}
	return fmt.Sprintf("No node that this pod can use has the hardware for %s.", d)
}
