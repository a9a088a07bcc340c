package hostplan

import (
	"maps"
	"strings"

	"github.com/nodefit/nodefit/plugin/internal/host"
)

// Binding a storage controller, such as an NVMe drive, to VFIO lets pods overwrite its disks. So nodefit refuses to unbind a controller
// whose disks have data, unless that data may be the pods' own. It tells the two apart by remembering which disks it has "lent" to pods:
//
//  1. The host sees a blank disk. nodefit records it as not lent, and binds its controller to VFIO.
//  2. The host sees the disk no more. nodefit marks it as lent, and pods write to it.
//  3. After a reboot, the host sees the disk again, with data. The disk was lent, so nodefit may bind the controller again.

// Loans has a Loan, by PCI address, for each storage controller that a HostSetup selects.
type Loans map[string]Loan

// Loan says which of a controller's disks have been lent to pods.
type Loan struct {
	// Disks has a key for each disk that the host has seen behind the controller: its WWID and serial number. The value is true if the
	// disk was lent.
	Disks map[string]bool `json:"disks,omitempty"`
	// Unseen is true if nodefit has bound the controller with no disk on record. It has then lent disks that it cannot name, so those that
	// the host sees next count as lent.
	Unseen bool `json:"unseen,omitempty"`
}

// diskFacts is what is known of one disk behind a PCI function.
type diskFacts struct {
	// id is the disk's key in [Loan.Disks].
	id string
	// mounted describes a mount of the disk in another mount namespace, and data describes what the disk may hold. Each is "" if there is
	// none. Either may be a pod's doing, so neither is remembered as proof that the host needs the disk.
	mounted, data string
}

func readDiskFacts(view *host.View, d *host.Disk) diskFacts {
	disk := diskFacts{id: strings.TrimSpace(d.WWID + " " + d.Serial), mounted: view.MountedElsewhere(d)}
	if d.Network() != "" {
		disk.data = d.Name + " is a network volume"
	} else if !d.IsOptical() {
		disk.data = view.Content(d, d.Volume).Refusal(d.Name) // This is "" if the whole disk is known to be blank.
	}
	return disk
}

// nextLoans brings the previous plan's loans up to date. A loan stays as it is while its function, or the whole PCI bus, cannot be read.
func (p *planner) nextLoans() Loans {
	loans := Loans{}
	maps.Copy(loans, p.input.Loans)
	if p.facts.busProblem != "" {
		return loans
	}
	for _, f := range p.facts.bus.Functions {
		binding, weBoundIt := p.input.Record.Bindings[f.Address]
		hasNewDriver := weBoundIt && f.Driver == binding.Override // Override is the driver that nodefit has given it.
		if p.facts.unreadable[f.Address] != nil {
			continue
		}
		// A function that is no storage controller, such as a USB controller, gets a loan only once disks have been seen behind it.
		mayHaveDisks := strings.HasPrefix(f.Class, storageClass) || len(loans[f.Address].Disks) > 0
		switch {
		case !weBoundIt && len(p.facts.desired.drivers[f.Address]) == 0: // The function is the host's, and no HostSetup wants it.
			delete(loans, f.Address)
		case len(p.facts.disks[f.Address]) > 0: // The host sees the function's disks.
			loans[f.Address] = loans[f.Address].withVisibleDisks(p.facts.disks[f.Address])
		case hasNewDriver && mayHaveDisks: // The new driver hides the disks from the host.
			loans[f.Address] = loans[f.Address].withAllLent()
		}
	}
	return loans
}

// storageClass is how the PCI class code of a storage controller starts.
const storageClass = "01"

// withVisibleDisks returns the loan of a function whose disks the host can see. A lent disk stays lent, even if it is not among them: it
// may yet appear. A disk that is new to the loan is not lent, unless the loan was Unseen.
func (l Loan) withVisibleDisks(disks []diskFacts) Loan {
	next := Loan{Disks: map[string]bool{}}
	for _, disk := range disks {
		next.Disks[disk.id] = l.Unseen
	}
	for id, lent := range l.Disks {
		if lent {
			next.Disks[id] = true
		}
	}
	return next
}

// withAllLent returns the loan of a function that has its new driver, so that all of its disks are lent.
func (l Loan) withAllLent() Loan {
	next := Loan{Disks: map[string]bool{}, Unseen: len(l.Disks) == 0}
	for id := range l.Disks {
		next.Disks[id] = true
	}
	return next
}

// refuseForData refuses to unbind a controller if one of its disks is mounted, or may hold data and was never lent to pods.
// p.plan.Loans must have been set from nextLoans.
func (p *planner) refuseForData(address string) refusal {
	for _, disk := range p.facts.disks[address] {
		if disk.mounted != "" {
			return refuseAsProtected(disk.mounted)
		}
		if disk.data != "" && !p.plan.Loans[address].Disks[disk.id] {
			return refuseAsProtected(disk.data)
		}
	}
	return refusal{}
}
