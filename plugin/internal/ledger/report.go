package ledger

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/nodefit/nodefit/plugin/internal/cri"
	"github.com/nodefit/nodefit/plugin/internal/device"
)

// Report describes the holders of one device, for the node's NodeDevices. A holder has one [User] for each of its containers. A user is
// "broken" if it lacks the right hardware, and the plugin cannot mend that.
type Report struct {
	Users []User
	// Conflict is true if the kubelet has given one share to two pods.
	Conflict bool
	// ReassignedTo names other hardware that a holder can reach.
	ReassignedTo string
}

// User is a container that holds a device. For a claim, Container is empty until the runtime has made a container.
type User struct {
	Pod              Pod
	Container, Claim string
	// Shares is how many shares count for this user. Several containers of a pod, or of a claim, can have the same share, and it counts
	// for only one of them. So the users' Shares add up to the number in use.
	Shares int
	Losses int64
	// Broken is one of the reasons below, or empty. Why says the same in a sentence.
	Broken, Why string
}

// The reasons why a user is broken.
const (
	WrongHardware = "WrongHardware" // The container's old device number now belongs to other hardware.
	Stale         = "Stale"         // The container lacks a file that the device has now.
	NeverStarted  = "NeverStarted"  // The device went before the pod could start.
	Forbidden     = "Forbidden"     // The pod's namespace may not use the device.
)

type share struct {
	device.Ref
	number int
}

// A reporter describes holders.
type reporter struct {
	reports    map[device.Ref]*Report
	containers []*container
	// counted maps each share to the UID of the pod or claim that it has been counted for.
	counted map[share]string
}

// report describes, by device, the holders whose pods' names are known. There is one delivery for each holder.
//
// It also fills each device's Running map with the shares that running containers have, so that Allocate can withhold them.
func report(in Input, resources []device.Resource, deliveries []Delivery, containers []*container) map[device.Ref]*Report {
	r := reporter{map[device.Ref]*Report{}, containers, map[share]string{}}
	// The kubelet gives a share to an init container first, and then passes it on to a main container. It should count for the main one.
	// A share counts for the first user that is seen with it, so go through the holders backwards.
	for i := range slices.Backward(deliveries) {
		h := deliveries[i].Holder
		holderContainers := in.Plugin.containersMadeFor(h, in.Runtime)
		for j := range h.Devices {
			held := &h.Devices[j]
			if !held.isIdentified() { // Only the ID is known, as for a device that another plugin handed out.
				continue
			}
			d := device.Find(resources, held.Ref) // It is never nil: a held device stays listed, even when it has gone.
			r.add(&deliveries[i], held, d, holderContainers)
			if in.Runtime.Current && anyIsUp(holderContainers) {
				d.Running = withShares(d.Running, held, h)
			}
		}
	}
	for _, ofDevice := range r.reports {
		slices.SortStableFunc(ofDevice.Users, func(a, b User) int {
			return cmp.Or(
				cmp.Compare(a.Pod.Namespace, b.Pod.Namespace),
				cmp.Compare(a.Pod.Name, b.Pod.Name),
				cmp.Compare(a.Container, b.Container),
			)
		})
	}
	return r.reports
}

// add reports a user of a held device for each of the holder's containers.
func (r *reporter) add(delivery *Delivery, held *Holding, d *device.Device, holderContainers []podContainer) {
	h := delivery.Holder
	for _, pod := range h.Pods {
		if pod.Ended || pod.Name == "" {
			continue
		}
		if r.reports[held.Ref] == nil {
			r.reports[held.Ref] = &Report{}
		}
		ofDevice := r.reports[held.Ref]
		for _, name := range containerNames(h, pod, holderContainers) {
			user := User{Pod: pod, Container: name, Losses: held.Losses}
			ownerUID := pod.UID
			if h.Claim != nil {
				user.Claim, ownerUID = h.Claim.Name, h.Claim.UID
			}
			user.Shares = r.count(held, ownerUID)
			user.Broken, user.Why = r.breakage(&user, delivery, held, d)
			ofDevice.Users = append(ofDevice.Users, user)
		}
	}
}

// containerNames returns the containers of a pod that have a holder's devices. If the runtime has made none yet, it returns
// the name that the kubelet has recorded, which is empty for a claim.
func containerNames(h *Holder, pod Pod, holderContainers []podContainer) (names []string) {
	for _, c := range holderContainers {
		if c.pod.UID == pod.UID && !slices.Contains(names, c.Name) {
			names = append(names, c.Name)
		}
	}
	if len(names) == 0 {
		return []string{h.Container}
	}
	return names
}

// count returns how many of a holding's shares are new to an owner, and remembers them. The owner is the claim, or else the pod: its
// containers may have the same share without harm. A share that another owner has too is a conflict.
func (r *reporter) count(held *Holding, ownerUID string) (shares int) {
	for _, n := range held.Numbers {
		other, counted := r.counted[share{held.Ref, n}]
		if other == ownerUID {
			continue
		}
		shares++
		r.counted[share{held.Ref, n}] = ownerUID
		if counted {
			r.reports[held.Ref].Conflict = true
		}
	}
	return shares
}

// breakage says why a user is broken, or returns empty strings. A running container is broken only if it is stuck, which means that the
// plugin cannot change it. For a user with the wrong hardware, breakage also sets the report's ReassignedTo.
func (r *reporter) breakage(user *User, delivery *Delivery, held *Holding, d *device.Device) (reason, why string) {
	if refusal := delivery.Holder.Refusal; refusal != "" {
		return Forbidden, refusal
	}
	if d.Gone && !user.Pod.Started {
		return NeverStarted, whyNeverStarted(held.Ref)
	}
	for _, c := range r.containers {
		isUser := c.pod.UID == user.Pod.UID && c.Name == user.Container
		runsAndIsStuck := c.State == cri.Running && c.stuck != nil
		if !isUser || !runsAndIsStuck {
			continue
		}
		if other := c.wrongHardware[held.Ref]; other != "" { // other names the hardware that has the device's old number now.
			r.reports[held.Ref].ReassignedTo = other
			return WrongHardware, fmt.Sprintf("container %s still has the old number of device %s of %s, which now belongs to %s (%v)",
				c.Name, held.ID, held.Resource, other, c.stuck)
		}
		// A missing file counts only if the container was given this holder's devices, and a new pod would get the file.
		wasMadeForHolder := slices.Contains(c.deliveries, delivery)
		if !wasMadeForHolder || d.Unusable {
			continue
		}
		if file := c.missingFile(delivery, held.Ref); file != nil {
			return Stale, fmt.Sprintf("container %s lacks %s, which device %s of %s now has with the number %s (%v)",
				c.Name, file.ContainerPath, held.ID, held.Resource, file.Number(), c.stuck)
		}
	}
	return "", ""
}

func whyNeverStarted(ref device.Ref) string {
	return fmt.Sprintf("device %s of %s went before the pod could start", ref.ID, ref.Resource)
}

// NeverStartedReport describes the pods of a claim that could not be prepared, because one of its devices has gone.
func NeverStartedReport(a *Allocation, gone device.Ref) *Report {
	return a.report(NeverStarted, whyNeverStarted(gone))
}

// report describes the pods that a claim is reserved for, all as broken for the same reason.
func (a *Allocation) report(reason, why string) *Report {
	var report Report
	for _, pod := range a.Pods {
		report.Users = append(report.Users, User{Pod: pod, Claim: a.Name, Broken: reason, Why: why})
	}
	return &report
}
