package hostplan

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/nodefit/nodefit/plugin/internal/hardware"
	"github.com/nodefit/nodefit/plugin/internal/host"
)

// facts is a snapshot of all that a plan needs to know about the host. Apart from names, its maps are by PCI address.
//
// A function is a PCI function, a VF is an SR-IOV virtual function, and its parent is a PF. A link is a network interface. A function is
// "selected" if a HostSetup asks something of it, and "recorded" if nodefit has changed it in this boot.
type facts struct {
	bus *hardware.PCIIndex
	// busProblem is set if the bus cannot be listed.
	busProblem string
	// desired says what the HostSetups ask of each function.
	desired desired
	// details covers the functions that are selected or recorded, and their VFs, except while a change to them is under way.
	details map[string]details
	// unreadable has an error for a function if the function, its parent, or the use of its disks cannot be read.
	unreadable map[string]error
	// used lists the functions that the host depends on now.
	used Uses
	// unknownUse is set if a failed read leaves open which functions the host depends on.
	unknownUse error
	// disks lists the disks behind each function.
	disks map[string][]diskFacts
	// mdevs maps each function with mediated devices to the UUID of one of them.
	mdevs map[string]string
	// drivers lists the kernel's PCI drivers, and modules the wanted modules that are loaded or built in.
	drivers, modules []string
	// cannotLoad says why the kernel can be given no more modules.
	cannotLoad string
	// links covers the functions that are selected or recorded, and their VFs.
	links map[string]linkState
	// names says which function each link name in a selector, such as eth0, stands for. The next plan needs that if the link is renamed.
	names Names
	// stacked lists the functions on whose link a pod has a link of its own, such as a macvlan.
	stacked map[string]bool
}

// details has the sysfs attributes of a function that only planning needs, so that [host.PCIFunction] lacks them.
type details struct {
	override    string // driver_override
	autoprobe   string // sriov_drivers_autoprobe
	vfDevice    string // sriov_vf_device
	bootDisplay bool   // boot_vga
	// linkAbsent is true if the function's link is in another network namespace, such as a pod's.
	linkAbsent bool
}

// readFacts takes the snapshot that a plan needs.
func readFacts(view *host.View, in Input) *facts {
	h := &facts{
		bus:        hardware.NewResolver(view, nil).PCI(),
		details:    map[string]details{},
		unreadable: map[string]error{},
		used:       Uses{Links: map[string]string{}, Disks: map[string]string{}},
		mdevs:      map[string]string{},
		links:      map[string]linkState{},
		names:      Names{},
		stacked:    map[string]bool{},
	}
	if _, err := view.PCI(); err != nil {
		h.busProblem = err.Error()
	}
	for _, fault := range view.PCIFaults() {
		h.unreadable[fault.Name] = fault.Err
	}
	h.drivers, _ = view.Root().Reader().List("/sys/bus/pci/drivers") // If the list cannot be read, every driver counts as missing.
	h.readModules(view.Root(), in.Setups)
	// The resolver looks up the selectors' link names for desiredOf, and writes what it finds into the map h.names.
	names := &linkResolver{bus: h.bus, unreadable: h.unreadable, record: in.Record, previous: in.Names, current: h.names}
	h.desired = desiredOf(h.bus, in.Setups, names)
	h.readAffected(view, in)
	h.markVFsOfUnreadable()
	return h
}

// readAffected reads the settings of the functions that a plan may change, and what the host and its pods use them for.
func (h *facts) readAffected(view *host.View, in Input) {
	addresses := h.affectedAddresses(in.Record)
	for _, address := range addresses {
		f := h.bus.ByAddress[address]
		if f == nil {
			continue
		}
		h.links[address] = readLinks(view.Root(), f)
		if in.Busy[address] == "" && in.Busy[f.PF] == "" { // A change under way may hold the kernel lock that this read needs.
			h.readDetails(view, f)
		}
	}
	if len(addresses) > 0 {
		h.readLinkUse(view)
		h.readDiskUse(view)
		h.readMdevs(view)
		h.readStacked(view.Root())
	}
}

// affectedAddresses returns the sorted addresses of the functions that are selected or recorded. It includes the VFs of each function whose
// number of VFs or whose link may change.
func (h *facts) affectedAddresses(record Record) []string {
	// A HostSetup asks these for a number of VFs, or nodefit has made their VFs, brought their link up or changed their MTU.
	var parents []string
	parents = slices.AppendSeq(parents, maps.Keys(h.desired.counts))
	parents = slices.AppendSeq(parents, maps.Keys(record.VFs))
	parents = slices.AppendSeq(parents, maps.Keys(record.Raised))
	parents = slices.AppendSeq(parents, maps.Keys(record.MTUs))

	all := slices.Clone(parents)
	for _, address := range parents {
		if pf := h.bus.ByAddress[address]; pf != nil {
			all = append(all, vfsOf(pf)...)
		}
	}
	all = slices.AppendSeq(all, maps.Keys(h.desired.drivers))
	all = slices.AppendSeq(all, maps.Keys(record.Bindings))
	slices.Sort(all)
	return slices.Compact(all)
}

func (h *facts) readDetails(view *host.View, f *host.PCIFunction) {
	dir := f.SysPath
	isPF := f.TotalVFs != ""
	d, err := host.TimedRead(view.Inventory, "the settings of", f.Address, func(r host.Reader) (d details) {
		d.override = Override(r, dir)
		display, _ := r.Text(dir + "/boot_vga")
		d.bootDisplay = display == "1"
		if isPF {
			d.autoprobe, _ = r.Text(dir + "/sriov_drivers_autoprobe")
			d.vfDevice = r.Optional(dir + "/sriov_vf_device")
		}
		d.linkAbsent = hasAbsentLink(r, dir)
		return d
	})
	if err != nil {
		h.unreadable[f.Address] = err
	}
	h.details[f.Address] = d
}

// Override returns the driver_override of the function at a sysfs directory, or "" if none is set. The kernel takes the device's lock for
// this read, so it can block.
func Override(r host.Reader, dir string) string {
	override, _ := r.Text(dir + "/driver_override")
	return strings.TrimPrefix(override, "(null)") // The kernel shows an unset override as (null).
}

// hasAbsentLink reports whether the function at a sysfs directory has a link in another network namespace. sysfs then shows an empty net
// directory. A virtio function has its net directory one level down, as in virtio0/net.
func hasAbsentLink(r host.Reader, dir string) bool {
	netDirs := []string{path.Join(dir, "net")}
	entries, _ := r.List(dir)
	for _, entry := range entries {
		if host.Stem(entry) == "virtio" {
			netDirs = append(netDirs, path.Join(dir, entry, "net"))
		}
	}
	for _, netDir := range netDirs {
		if links, found := r.List(netDir); found && len(links) == 0 {
			return true
		}
	}
	return false
}

// readLinkUse notes the functions behind which the host uses a link.
func (h *facts) readLinkUse(view *host.View) {
	uses, err := view.Root().LinksInUse()
	if err != nil {
		h.unknownUse = fmt.Errorf("the host may use it, since its routes cannot be read: %w", err)
	}
	for _, name := range slices.Sorted(maps.Keys(uses)) {
		markFunctionsAbove(h.used.Links, view.Root().Link("/sys/class/net/"+name), "the host uses it: the link "+name+" "+uses[name])
	}
}

// readDiskUse notes the disks behind each function, and the functions behind which the host uses a disk.
func (h *facts) readDiskUse(view *host.View) {
	disks, err := view.Disks()
	if err != nil {
		h.unknownUse = fmt.Errorf("the host may use it, since its disks cannot be listed: %w", err)
	}
	mountsErr := view.MountsError()
	h.disks = map[string][]diskFacts{}
	for i := range disks {
		use := view.DiskUse(&disks[i])
		disk := readDiskFacts(view, &disks[i])
		for _, controller := range disks[i].Controllers {
			for _, address := range functionsAbove(controller) {
				h.disks[address] = append(h.disks[address], disk)
			}
			// A failure makes the function unreadable rather than used, since later plans would remember a use after the failure has ended.
			if mountsErr != nil {
				markFunctionsAbove(h.unreadable, controller, fmt.Errorf("the mounts of its disk %s: %w", disks[i].Name, mountsErr))
			} else if use != "" {
				markFunctionsAbove(h.used.Disks, controller, use)
			}
		}
	}
	for _, fault := range view.DiskFaults() {
		err := fmt.Errorf("its disk %s: %w", fault.Name, fault.Err)
		dir := view.Root().Link("/sys/block/" + fault.Name)
		markFunctionsAbove(h.unreadable, dir, err)
		if dir == "" || strings.Contains(dir, "/nvme-subsys") { // The disk's controllers are unknown, so any function may be in use.
			h.unknownUse = fmt.Errorf("the host may use it for %w", err)
		}
	}
}

func (h *facts) readMdevs(view *host.View) {
	mdevs, err := view.Mdevs()
	if err != nil {
		h.unknownUse = fmt.Errorf("it may have mediated devices, which cannot be read: %w", err)
	}
	for _, m := range mdevs {
		markFunctionsAbove(h.mdevs, m.SysPath, m.UUID)
	}
}

// markVFsOfUnreadable makes a VF count as unreadable if its parent is. Only the parent shows the VF's index, and has the link by
// whose name the VF may be selected.
func (h *facts) markVFsOfUnreadable() {
	for _, f := range h.bus.Functions {
		if err := h.unreadable[f.PF]; err != nil && h.unreadable[f.Address] == nil {
			h.unreadable[f.Address] = err
		}
	}
}

// markFunctionsAbove sets a map's entry for every PCI address in a sysfs path. An address that has an entry already keeps it.
func markFunctionsAbove[T any](byAddress map[string]T, sysPath string, value T) {
	for _, address := range functionsAbove(sysPath) {
		if _, marked := byAddress[address]; !marked {
			byAddress[address] = value
		}
	}
}

// functionsAbove returns every PCI address in a sysfs path. For a USB disk, these are the USB controller and the bridges that lead to it.
func functionsAbove(sysPath string) (addresses []string) {
	for name := range strings.SplitSeq(sysPath, "/") {
		if host.IsPCIAddress(name) {
			addresses = append(addresses, name)
		}
	}
	return addresses
}
