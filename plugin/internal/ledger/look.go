package ledger

import (
	"slices"

	"github.com/nodefit/nodefit/plugin/internal/cri"
	"github.com/nodefit/nodefit/plugin/internal/device"
	"github.com/nodefit/nodefit/plugin/internal/hardware"
	"github.com/nodefit/nodefit/plugin/internal/host"
)

// Sightings are what [Look] reads from the host, so that [Sync] can be a pure function. They cover what the policies' devices do not tell,
// such as where a holder's stick is now that no policy selects it.
type Sightings struct {
	// Files maps each holder's file to where it is now. A file that was not found has no entry.
	Files map[Sought]device.File
	// Owners maps each device number that a container has to the hardware behind that number.
	Owners map[host.Number]Owner
	// ByID is for held devices of which only the ID is known. It maps that ID to the hardware that the ID may stand for.
	ByID map[string][]hardware.Key
	// Functions describes, by address, each PCI function that a HostSetup is about to change.
	Functions map[string]Function
	// USBNames has the name and the port of each USB device, by name.
	USBNames map[string]hardware.USBName
	// Marks say which disks were last written by holders.
	Marks hardware.Marks
}

// Sought names one of a holder's files.
type Sought struct {
	Holder string // the holder's key
	Device device.Ref
	File   string // the name under which the holder's record has the file
}

// Owner is the hardware that has a device number. InSysfs is true if sysfs shows that hardware. While the hardware is being added or
// removed, both fields are zero.
type Owner struct {
	Key     hardware.Key
	InSysfs bool
}

// Function is a PCI function.
type Function struct {
	Keys []hardware.Key
	// Unreadable is true if the function cannot be read. Keys then lacks its IOMMU group, which is what a pod holds under VFIO.
	Unreadable bool
}

// Look reads the host, and returns the Sightings for an input whose other fields are filled in.
func Look(find device.Finder, in Input) Sightings {
	s := Sightings{
		Files: map[Sought]device.File{}, Owners: map[host.Number]Owner{}, ByID: map[string][]hardware.Key{}, Functions: map[string]Function{},
	}
	for h, held := range in.Ledger.holdings() {
		if !held.isIdentified() { // Only the ID is known, as for a device that another plugin handed out.
			s.ByID[held.ID] = find.Hardware.KeysOfID(held.ID)
		}
		for name, was := range held.Files {
			// was is the file as last recorded. held.Udev asks for udev's entries too.
			if file, found := find.Locate(name, was, held.Udev); found {
				s.Files[Sought{h.key(), held.Ref, name}] = file
			}
		}
	}
	for _, number := range in.numbersInUse() {
		if _, seen := s.Owners[number]; !seen {
			key, inSysfs := find.Hardware.OwnerOf(number.Type, number.Major, number.Minor)
			s.Owners[number] = Owner{key, inSysfs}
		}
	}
	for address := range in.Changing { // A HostSetup is about to change these PCI functions.
		s.Functions[address] = Function{Keys: find.Hardware.KeysBehind(address), Unreadable: isUnreadable(find, address)}
	}
	s.USBNames, s.Marks = find.Hardware.USBNames(), find.Hardware.Marks()
	return s
}

// isUnreadable reports whether a PCI function, or the whole bus, has failed to read, and no earlier read of the function is remembered.
func isUnreadable(find device.Finder, address string) bool {
	_, busErr := find.View.PCI()
	isFaulty := slices.ContainsFunc(find.View.PCIFaults(), func(fault host.Fault) bool { return fault.Name == address })
	isRemembered := find.Hardware.PCI().ByAddress[address] != nil
	return (busErr != nil || isFaulty) && !isRemembered
}

// numbersInUse returns the device numbers that containers were started with or have been given since.
func (in *Input) numbersInUse() (numbers []host.Number) {
	for _, pod := range in.Runtime.Pods {
		for _, c := range pod.Containers {
			if c.State == cri.Exited {
				continue
			}
			for _, d := range c.Devices {
				numbers = append(numbers, d.Number)
			}
			numbers = append(numbers, in.Results[c.ID].Numbers...) // Results has the outcome of the plugin's last change to each container.
		}
	}
	return numbers
}
