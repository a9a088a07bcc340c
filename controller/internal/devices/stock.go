package devices

import "github.com/nodefit/nodefit/api/v1alpha1"

// A [Stock] with plenty free shares or more does not list its holders. Pods seldom wait for such a resource, and it may have hundreds of
// holders.
const plenty = 16

// Stock says how much of one resource a node could give to a new pod, and why not more. It is used to explain why a pod is Pending.
type Stock struct {
	Resource string
	DRA      bool
	// Listed counts all shares. Usable counts those in service: the device is healthy, and the resource is registered with the kubelet.
	// Free counts those that the scheduler would give out.
	Listed, Usable, Free int64
	// Unplugged, Cordoned and Unhealthy each name the first device in that state, by its ID and product. They leave out the device's
	// reason, which may name a pod that the reader is not allowed to see.
	Unplugged, Cordoned, Unhealthy string
	// Held is true if a device that is in service has a holder.
	Held bool
	// Holders are the pods that count against Free, as <namespace>/<name>.
	Holders []string
}

// NewStocks returns the stock of each resource of a NodeDevices.
func NewStocks(object *v1alpha1.NodeDevices) []Stock {
	stocks := make([]Stock, len(object.Status.Resources))
	for i := range stocks {
		stocks[i] = newStock(&object.Status.Resources[i], object.Status.HoldersKnown)
	}
	return stocks
}

// newStock sums up one resource. holdersKnown is false while the node's container runtime does not answer, and no holder is counted then.
func newStock(r *v1alpha1.Resource, holdersKnown bool) Stock {
	s := Stock{Resource: r.Name, DRA: r.DRA}
	var held int64
	for i := range r.Devices {
		d := &r.Devices[i]
		s.Listed += int64(d.Shares)
		usable := d.Healthy && r.Registered
		if usable {
			s.Usable += int64(d.Shares)
		} else {
			s.noteFault(d)
		}
		// For a device plugin's resource, count the holders of unhealthy devices too: the scheduler knows only sums, so each uses up a
		// healthy share.
		holdersReduceFree := usable || !r.DRA
		if !holdersKnown || !holdersReduceFree {
			continue
		}
		for _, h := range d.Holders {
			held += int64(h.Shares)
			s.Held = s.Held || usable
			s.Holders = append(s.Holders, h.Namespace+"/"+h.Pod)
		}
	}
	s.Free = max(0, s.Usable-held)
	if s.Free >= plenty {
		s.Holders = nil
	}
	return s
}

// noteFault puts the name of a device that is out of service into Cordoned, Unplugged or Unhealthy, unless that field already names one.
func (s *Stock) noteFault(d *v1alpha1.Device) {
	field := &s.Unhealthy
	if d.Cordoned {
		field = &s.Cordoned
	} else if d.Gone {
		field = &s.Unplugged
	}
	if *field == "" {
		*field = d.Title()
	}
}
