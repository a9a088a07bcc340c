package device

import (
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/nodefit/nodefit/api/policy"
	"github.com/nodefit/nodefit/plugin/internal/host"
)

// This file gives a device the files of its PCI functions, with what the entry's options add: RDMA, vDPA, VFIO and vhost-net. It also
// describes each function in the format of the SR-IOV device plugin, which existing workloads read.

// Function is what a container, and the CNI, are told of a PCI function or an auxiliary device.
type Function struct {
	// Address is the PCI address, or the name of an auxiliary device.
	Address string
	Network bool
	// RDMA is true if the entry asks for RDMA. RDMADevice is then the name of the function's RDMA device, unless a pod has taken that
	// into its own namespace.
	RDMA       bool
	RDMADevice string
	// VDPA is set if the entry asks for vDPA.
	VDPA struct{ Name, Type, Path string }

	// info holds the function's part of PCIDEVICE_*_INFO, by section and key. The SR-IOV device plugin sets the same, and DPDK workloads
	// look for it. For example: {"generic": {"deviceID": "0000:3b:02.1"}, "uio": {"mount": "/dev/uio0"}}.
	info map[string]map[string]string
}

// addFunctions gives a device its functions and their files. entry is the item of the policy's spec.devices that selects them, and options
// is its selector. The first function decides the device's NUMA node, and with linkHealth its health.
func (r *resolver) addFunctions(d *Device, entry *policy.Entry, options *policy.PCI, functions []*host.PCIFunction) {
	if !options.ExcludeTopology {
		d.NUMA = numaOf(functions[0])
	}
	for _, f := range functions {
		d.Functions = append(d.Functions, r.attachFunction(d, entry, options, f))
	}
	requireFiles(d, entry) // This disables the device if it has none of the files that the entry's expose asks for.
	if !options.LinkHealth {
		return
	}
	if link, down := (pciIndex{r.Hardware.PCI()}).linkDown(functions[0]); down {
		d.markUnhealthy("the link " + link + " is down")
	}
}

// numaOf returns the NUMA node of a function, if it has one. The function may be nil.
func numaOf(f *host.PCIFunction) []int {
	if f == nil || f.NUMA < 0 {
		return nil
	}
	return []int{f.NUMA}
}

// attachFunction gives a device the files of one of its functions, and returns the description of that function.
func (r *resolver) attachFunction(d *Device, entry *policy.Entry, options *policy.PCI, f *host.PCIFunction) Function {
	function := Function{Address: f.Address, Network: f.IsNetwork(), RDMA: options.RDMA}
	function.info = map[string]map[string]string{"generic": {"deviceID": f.Address}}

	available := r.filesOf(d, entry, f)
	files := exposed(available, entry.Expose) // These are the files to hand over. The options below may add more.
	if options.RDMA {
		files = withNeeded(files, available, isRDMA)
		function.RDMADevice = f.RDMADevice
		function.info["rdma"] = map[string]string{"rdma_dev": f.RDMADevice}
	}
	if options.VDPAType != "" {
		files = withNeeded(files, available, isVhostVDPA)
		function.VDPA.Name, function.VDPA.Type = r.vdpaOf(f).Name, options.VDPAType
		function.info["vdpa"] = map[string]string{}
	}
	if f.VFIO && f.IOMMUGroup != "" {
		files = slices.DeleteFunc(files, isVFIODevice) // attachVFIO decides whether the device gets this file.
		function.info["vfio"] = r.attachVFIO(d, entry.ContainerPath, f.IOMMUGroup, f.Address, available)
	}
	containerPaths := r.attachAll(d, entry, files)
	for _, file := range files {
		function.describeFile(file, containerPaths[file.Name])
	}
	if options.VDPAType == "vhost" && function.VDPA.Path == "" {
		d.Disable("has no vhost-vdpa file")
	}

	if options.VhostNet {
		function.info["vhost"] = map[string]string{"net-mount": r.attachHelper(d, vhostNet), "tun-mount": r.attachHelper(d, tun)}
	}
	if options.RDMA && !r.View.File(rdmaCM).Missing { // Its module is optional.
		function.info["rdma"]["rdma_cm"] = r.attachHelper(d, rdmaCM)
	}
	if extra := additionalInfo(options, f); len(extra) > 0 {
		function.info["extra"] = extra
	}
	return function
}

// filesOf returns the files that an entry may expose of a function. It disables the device if a read fails with no earlier result to use.
func (r *resolver) filesOf(d *Device, entry *policy.Entry, f *host.PCIFunction) []host.DeviceFile {
	own, err := r.View.FilesOf(f.SysPath, f.Subdirs)
	if err != nil && own.Char == nil { // With an error, own.Char has the character devices from the last good read.
		d.Disable(err.Error())
	}
	if len(entry.Expose) == 0 { // Disks are handed out only if expose asks for them.
		return own.Char
	}
	return slices.Concat(own.Char, volumes(r.Hardware.DisksBelow(f.SysPath)))
}

func isRDMA(file host.DeviceFile) bool      { return path.Dir(file.Name) == "/dev/infiniband" }
func isVhostVDPA(file host.DeviceFile) bool { return host.Stem(file.Name) == "vhost-vdpa-" } // Stem removes the directory and digits.

// isVFIODevice reports whether a file is one such as /dev/vfio/devices/vfio0, through which iommufd opens one device.
func isVFIODevice(file host.DeviceFile) bool { return file.Subsystem == "vfio-dev" }

// withNeeded returns the exposed files, plus those of the function's own files that an option needs. It marks the needed files as Primary,
// which makes them required.
func withNeeded(exposed, own []host.DeviceFile, isNeeded func(host.DeviceFile) bool) []host.DeviceFile {
	files := slices.DeleteFunc(exposed, isNeeded)
	for _, file := range own {
		if isNeeded(file) {
			file.Primary = true
			files = append(files, file)
		}
	}
	return files
}

// describeFile tells a workload where one of the function's files is, if the SR-IOV device plugin has a key for it.
func (f *Function) describeFile(file host.DeviceFile, containerPath string) {
	switch {
	case host.Stem(file.Name) == "uio":
		f.info["uio"] = map[string]string{"mount": containerPath}
	case f.RDMA && isRDMA(file):
		f.info["rdma"][host.Stem(file.Name)] = containerPath
	case f.VDPA.Type != "" && isVhostVDPA(file):
		f.info["vdpa"]["mount"], f.VDPA.Path = containerPath, containerPath
	}
}

// attachHelper gives a device a file that only gives access to others, such as /dev/net/tun, and returns where the container sees it.
func (r *resolver) attachHelper(d *Device, name string) string {
	return r.attach(d, host.DeviceFile{Name: name}, "") // With no containerPath, the file keeps its path on the host.
}

// attachVFIO gives a device the files for VFIO, and returns the "vfio" section of [Function.info]. A kernel may offer either or both of two
// interfaces: an IOMMU group's file, such as /dev/vfio/12, and iommufd's file, such as /dev/vfio/devices/vfio0.
//
// own lists the function's files, among which iommufd's file would be. slotPrefix tells that file from those of the device's other
// functions. containerPath is the policy's, and applies to the group's file.
func (r *resolver) attachVFIO(d *Device, containerPath, group, slotPrefix string, own []host.DeviceFile) (info map[string]string) {
	groupFile := host.DeviceFile{Name: r.Hardware.GroupFile(group), Slot: "vfio"} // The slot omits the number, which changes at each boot.
	i := slices.IndexFunc(own, isVFIODevice)
	hasIOMMUFD := i >= 0 && r.View.File(own[i].Name).Refusal == "" && r.View.File(iommufd).Refusal == ""
	hasOnlyIOMMUFD := hasIOMMUFD && r.View.File(groupFile.Name).Missing
	if !hasOnlyIOMMUFD {
		info = map[string]string{"mount": r.attachHelper(d, vfioContainer)}
		info["dev-mount"] = r.attach(d, groupFile, containerPath)
	}
	if hasIOMMUFD {
		r.attachHelper(d, iommufd)
		r.attach(d, host.DeviceFile{Name: own[i].Name, SysPath: own[i].SysPath, Slot: slotPrefix + "-vfio"}, "")
	}
	if strings.Contains(groupFile.Name, "noiommu") {
		r.note("%s is in VFIO's no-IOMMU mode: its holder needs CAP_SYS_RAWIO, and can reach all of the host's memory", groupFile.Name)
	}
	return info
}

// additionalInfo returns a selector's additionalInfo for a function, or for the parent of an auxiliary device. The most exact key wins.
func additionalInfo(p *policy.PCI, f *host.PCIFunction) map[string]string {
	if len(p.AdditionalInfo) == 0 {
		return nil
	}
	address := f.Address
	if !host.IsPCIAddress(address) { // f is an auxiliary device, whose parent is in PF.
		address = f.PF
	}
	extra := map[string]string{}
	short := strings.TrimPrefix(address, "0000:")
	for _, key := range []string{"*", strings.ToUpper(short), short, strings.ToUpper(address), address} {
		maps.Copy(extra, p.AdditionalInfo[key])
	}
	return extra
}
