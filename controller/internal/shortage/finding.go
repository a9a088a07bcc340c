package shortage

import (
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodefit/nodefit/controller/internal/devices"
)

// supply says how near a node comes to meeting a demand.
type supply int

const (
	// lacking is for a node that has too little hardware.
	lacking supply = iota
	// impaired is for a node that has enough hardware, but too little in service.
	impaired
	// taken is for a node that would have enough if its holders went.
	taken
	enough
)

func (n *Node) stock(resource string) *devices.Stock {
	for i := range n.Stocks {
		if n.Stocks[i].Resource == resource {
			return &n.Stocks[i]
		}
	}
	return nil
}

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

// A finding says what keeps the nodes that a pod can use from meeting a demand. If it is zero, no node has the hardware.
type finding struct {
	// innocent is true if the devices are not the cause.
	innocent bool
	// elsewhere is true if a node that the pod does not select has the hardware.
	elsewhere bool

	// held is true if other pods hold devices that are in service.
	held bool
	// Each of these names the first such device, and its node.
	unplugged, cordoned, unhealthy string
}

// examine finds out what keeps the nodes that pass a filter from meeting a demand.
func examine(nodes []Node, f *filter, d demand) (found finding) {
	var (
		anyOpen   bool // The pod could run on a node that lacks the hardware.
		anyBarred bool // A node that it selects has the hardware, but is tainted or offline.
		anyShort  bool // A node that it could run on has the hardware, but too little is free.
	)
	for i := range nodes {
		n := &nodes[i]
		supply := n.supply(d)
		switch {
		case supply == lacking:
			anyOpen = anyOpen || f.selects(n) && f.admits(n)
		case !f.selects(n):
			found.elsewhere = true
		case !f.admits(n):
			anyBarred = true
		case supply == enough:
			return finding{innocent: true}
		default:
			anyShort = true
			found.add(n, d)
		}
	}
	// Do not blame the devices if a taint or an outage is in the way, or if the pod could run on no node anyway.
	noNodeAtAll := found.elsewhere && !anyOpen
	found.innocent = !anyShort && (anyBarred || noNodeAtAll)
	return found
}

func (f *finding) add(n *Node, d demand) {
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

// describe gives no counts, which in a large cluster would change all the time.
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
	case f.innocent:
		return ""
	case len(causes) > 0:
		return fmt.Sprintf("No node that this pod can use has %s free: %s.", d, strings.Join(causes, "; "))
	case f.elsewhere:
		return fmt.Sprintf("No node that this pod selects has the hardware for %s, although another node has.", d)
	}
	return fmt.Sprintf("No node that this pod can use has the hardware for %s.", d)
}
