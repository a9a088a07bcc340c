package hostplan

import (
	"maps"
	"strings"

	"github.com/nodefit/nodefit/plugin/internal/host"
)

// Loans lists, by address, the selected functions that have disks, such as an NVMe controller that is to go to VFIO. A disk is lent
// once its controller has been bound to the new driver, since pods can write to it from then on.
//
// A controller is not unbound while one of its disks has data. But after a reboot the host's driver has the controller again,
// and its disks show what pods have written. The loans outlast the boot, and say that such data is no reason to refuse.
type Loans map[string]Loan

// Loan says which of a function's disks have gone to pods with it.
type Loan struct {
	// Disks lists the disks that were last seen, by WWID and serial number. The value is true if the disk was lent, which means that the
	// function got its new driver after the disk was seen.
	Disks map[string]bool `json:"disks,omitempty"`
	// Unseen is true if the function was bound already when it was first read, so that its disks are not known yet.
	Unseen bool `json:"unseen,omitempty"`
}

// diskFacts is what is known of one disk behind a function.
type diskFacts struct {
	id string
	// mounted describes a mount of the disk in another namespace, and data what the disk may hold. Each is "" for none.
	// Neither goes into [Uses], since the mount or the data may be a pod's.
	mounted, data string
}

func readDiskFacts(view *host.View, d *host.Disk) diskFacts {
	disk := diskFacts{id: strings.TrimSpace(d.WWID + " " + d.Serial), mounted: view.MountedElsewhere(d)}
	if d.Network() != "" {
		disk.data = d.Name + " is a network volume"
	} else if !d.IsOptical() {
		disk.data = view.Content(d, d.Volume).Refusal(d.Name)
	}
	return disk
}

// nextLoans brings the previous plan's loans up to date. A loan ends when no HostSetup wants its function any more.
func (p *planner) nextLoans() Loans {
	loans := Loans{}
	maps.Copy(loans, p.Loans)
	if p.busProblem != "" {
		return loans
	}
	for _, f := range p.bus.Functions {
		binding, weBoundIt := p.Record.Bindings[f.Address]
		isBound := weBoundIt && f.Driver == binding.Override
		if p.unreadable[f.Address] != nil {
			continue
		}
		mayHaveDisks := strings.HasPrefix(f.Class, storageClass) || len(loans[f.Address].Disks) > 0
		switch {
		case !weBoundIt && len(p.desired.drivers[f.Address]) == 0:
			delete(loans, f.Address)
		case len(p.disks[f.Address]) > 0:
			loans[f.Address] = loans[f.Address].withVisibleDisks(p.disks[f.Address])
		case isBound && mayHaveDisks:
			loans[f.Address] = loans[f.Address].withAllLent()
		}
	}
	return loans
}

// storageClass starts the class of a storage controller.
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

// refuseForData says why one of a function's disks may have data that no pod wrote through that function.
func (p *planner) refuseForData(address string) refusal {
	for _, disk := range p.disks[address] {
		if disk.mounted != "" {
			return refuseAsProtected(disk.mounted)
		}
		if disk.data != "" && !p.plan.Loans[address].Disks[disk.id] {
			return refuseAsProtected(disk.data)
		}
	}
	return refusal{}
}
