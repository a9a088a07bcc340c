package hostplan

import (
	"maps"
	"strings"

	"github.com/nodefit/nodefit/plugin/internal/host"
)

// Binding a storage controller, such as an NVMe drive, to VFIO lets pods overwrite its disks. So a controller is not unbound while one of
// its disks has data. But after a reboot the host's driver has the controller again, and the disks show what pods have written. That data
// must not stop the controller from going back to the pods. So nodefit remembers, across reboots, which disks it has "lent" to pods. A disk
// is lent once its controller has been bound to the driver that a HostSetup asks for.

// Loans has a Loan, by PCI address, for each storage controller that a HostSetup selects.
type Loans map[string]Loan

// Loan says which of a controller's disks have been lent to pods.
type Loan struct {
	// Disks lists the disks that were last seen, by WWID and serial number. The value is true if the disk was lent, which means that the
	// controller got its new driver after the disk was seen.
	Disks map[string]bool `json:"disks,omitempty"`
	// Unseen is true if the controller had its new driver already when it was first read, so that its disks are not known yet.
	Unseen bool `json:"unseen,omitempty"`
}

// diskFacts is what is known of one disk behind a PCI function.
type diskFacts struct {
	// id is the disk's key in [Loan.Disks].
	id string
	// mounted describes a mount of the disk in another mount namespace, and data describes what the disk may hold. Each is "" if there is
	// none. Neither is remembered as a use by the host ([Uses]), since the mount or the data may be a pod's.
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

// nextLoans brings the previous plan's loans up to date. A loan ends when no HostSetup wants its function any more.
func (p *planner) nextLoans() Loans {
	loans := Loans{}
	maps.Copy(loans, p.input.Loans)
	if p.facts.busProblem != "" { // The PCI bus could not be read.
		return loans
	}
	for _, f := range p.facts.bus.Functions {
		binding, weBoundIt := p.input.Record.Bindings[f.Address]
		hasNewDriver := weBoundIt && f.Driver == binding.Override // Override is the driver that nodefit has given it.
		if p.facts.unreadable[f.Address] != nil {
			continue
		}
		// A function of another class, such as a USB controller, counts if disks have been seen behind it.
		mayHaveDisks := strings.HasPrefix(f.Class, storageClass) || len(loans[f.Address].Disks) > 0
		switch {
		case !weBoundIt && len(p.facts.desired.drivers[f.Address]) == 0: // No HostSetup wants the function.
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

// withVisibleDisks returns the loan of a function whose disks the host can see. It also keeps the lent disks that the host does not
// see, since they may yet appear.
func (l Loan) withVisibleDisks(disks []diskFacts) Loan {
	next := Loan{Disks: map[string]bool{}}
	for _, disk := range disks {
		next.Disks[disk.id] = l.Unseen // Disks that were hidden by our binding from the start count as lent.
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
