package host

import (
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/nodefit/nodefit/internal/text"
)

const pciBus = "/sys/bus/pci/devices"

// PCIFunction is one entry of /sys/bus/pci/devices. The fields' comments name the sysfs attributes that they are read from.
type PCIFunction struct {
	Address string
	SysPath string

	Model

	Driver       string // what driver points to; "" if unbound
	NUMA         int    // numa_node; -1 if it has none
	IOMMUGroup   string // what iommu_group points to
	IOMMUType    string // iommu_group/type
	IOMMUVersion string // iommu/intel-iommu/version

	TotalVFs string // sriov_totalvfs; "" unless this is an SR-IOV physical function
	HasVFs   bool   // true if [Reader.CountVFs] finds a virtual function
	// VFs maps the N of each virtfnN link to the virtual function's address.
	VFs map[int]string
	PF  string // what physfn points to; "" if it is not a virtual function

	// Links lists the function's network interfaces in our network namespace. An interface that has moved into a pod is not listed.
	Links []Link
	// Subdirs are the subdirectories in which [Inventory.FilesOf] looks for its device files. Subfunctions and mediated devices are left
	// out, since each may belong to another pod.
	Subdirs []string
	// HasRDMA stays true while the RDMA device is in a pod's network namespace. RDMADevice, the name in infiniband/, is "" meanwhile.
	HasRDMA    bool
	RDMADevice string
	PKey       string // the InfiniBand partition key: the first of infiniband/*/ports/1/pkeys
	ACPIIndex  string // acpi_index

	// VFIO is true if its driver offers it through VFIO: vfio-pci, a variant of that, or a GPU's own driver for a vGPU.
	VFIO bool
	// Partitions lists the render node of each working partition of a GPU that is split. The first is the function's own.
	Partitions []DeviceFile
}

// Model is what a PCI function is. The IDs are hex, without 0x.
type Model struct {
	Class           string // class: six digits
	Vendor          string // vendor
	Device          string // device
	SubsystemVendor string // subsystem_vendor
	SubsystemDevice string // subsystem_device
}

// IsNetwork reports whether the function is a network controller, which is PCI class 02, or has a network interface.
func (f *PCIFunction) IsNetwork() bool { return strings.HasPrefix(f.Class, "02") || len(f.Links) > 0 }

// readPCI reads all PCI functions. last is the previous result, from which a function that cannot be read now keeps its value.
func (i *Inventory) readPCI(last bus[PCIFunction]) (bus[PCIFunction], error) {
	reader := i.root.Reader()
	addresses, _ := reader.entries(pciBus)
	slices.SortFunc(addresses, func(a, b dirEntry) int { return strings.Compare(a.name, b.name) }) // Addresses are fixed-width hex.
	models := vfModels{byPF: map[string]Model{}}
	functions := readEach(i, pciBus, addresses, last, func(r Reader, address string, before *PCIFunction) (PCIFunction, bool) {
		f, found := r.readFunction(address, &models)
		if before != nil && f.HasRDMA && f.RDMADevice == "" { // The PKey cannot be read while a pod has the RDMA device.
			f.PKey = before.PKey
		}
		return f, found
	})
	return functions, reader.Err()
}

// readFunction reads the function at an address, and reports whether it is still there. models saves reading the IDs of each sibling VF.
func (r Reader) readFunction(address string, models *vfModels) (PCIFunction, bool) {
	f := PCIFunction{Address: address, SysPath: r.Root.deviceDir(path.Join(pciBus, address)), NUMA: -1}
	dir, found := r.Open(f.SysPath)
	if !found {
		return f, false
	}
	defer dir.Close()
	dir.readEntries(&f)
	if f.Driver == "amdgpu" { // Only AMD's GPUs show their partitions in sysfs.
		f.Partitions = dir.readPartitions(&f)
	}
	// Read the model last, so that a function that is removed meanwhile is left out rather than half read.
	if model, known := models.of(f.PF); known {
		f.Model = model
		return f, dir.Has("device") // A sibling VF gave the model, so only check that this VF is still there.
	}
	f.Model, found = dir.readModel()
	if found && f.PF != "" {
		models.set(f.PF, f.Model)
	}
	return f, found
}

func (r Reader) readModel() (m Model, found bool) {
	m.SubsystemVendor = hexDigits(r.Optional("subsystem_vendor"))
	m.SubsystemDevice = hexDigits(r.Optional("subsystem_device"))
	m.Class, _ = r.hexID("class")
	m.Vendor, _ = r.hexID("vendor")
	m.Device, _ = r.hexID("device")
	return m, m.Class != "" && m.Vendor != "" && m.Device != ""
}

// vfModels caches one model for the virtual functions of each physical function, since the kernel gives them all the same IDs. It needs
// a lock because a read that has timed out may still be using it.
type vfModels struct {
	mu   sync.Mutex
	byPF map[string]Model
}

func (v *vfModels) of(pf string) (Model, bool) {
	v.mu.Lock()
	defer v.mu.Unlock()
	model, known := v.byPF[pf]
	return model, known
}

func (v *vfModels) set(pf string, model Model) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.byPF[pf] = model
}

// readEntries fills in all of f that comes from the entries of the open directory, apart from the model.
func (r Reader) readEntries(f *PCIFunction) {
	entries, _ := r.ownEntries()
	for _, entry := range entries {
		r.readEntry(f, entry.name)
		if entry.isDir && mayHaveFiles(entry.name) && !IsMdevName(entry.name) && !IsSubfunctionName(entry.name) {
			f.Subdirs = append(f.Subdirs, entry.name)
		}
	}
	slices.SortFunc(f.Subdirs, text.CompareNatural)
}

// readEntry reads one entry of a function's directory. Reading only the entries that
// are listed saves a failed system call for each of the many that most functions lack.
func (r Reader) readEntry(f *PCIFunction, name string) {
	switch name {
	case "driver":
		f.Driver = r.linkName(name)
		// Before Linux 6.1 there is no vfio-dev, and only vfio-pci and variants such as mlx5_vfio_pci offer a function.
		f.VFIO = f.VFIO || f.Driver == "vfio-pci" || strings.HasSuffix(f.Driver, "_vfio_pci")
	case "vfio-dev":
		devices, _ := r.List(name)
		f.VFIO = f.VFIO || len(devices) > 0
	case "numa_node":
		if node, err := strconv.Atoi(r.Optional(name)); err == nil && node >= 0 {
			f.NUMA = node
		}
	case "iommu_group":
		f.IOMMUGroup, f.IOMMUType = r.linkName(name), r.Optional("iommu_group/type")
	case "iommu":
		f.IOMMUVersion = r.Optional("iommu/intel-iommu/version")
	case "sriov_totalvfs":
		f.TotalVFs = r.Optional(name)
	case "sriov_numvfs":
		f.HasVFs = r.CountVFs(".") > 0
	case "physfn":
		f.PF = r.linkName(name)
	case "net":
		f.Links = append(f.Links, r.links(name)...)
	case "acpi_index":
		f.ACPIIndex = r.Optional(name)
	case "infiniband_verbs", "infiniband_mad":
		f.HasRDMA = true
	case "infiniband":
		// A failure to list this directory does not fail the read of the function.
		if names, _ := r.lenient().List(name); len(names) > 0 {
			f.HasRDMA, f.RDMADevice = true, names[0]
			f.PKey = hexDigits(r.Optional(path.Join(name, names[0], "ports/1/pkeys/0")))
		}
	default:
		if number, isVF := strings.CutPrefix(name, "virtfn"); isVF {
			f.addVF(number, r.linkName(name))
		} else if strings.HasPrefix(name, "virtio") { // A virtio NIC has its interfaces one level down, as in virtio0/net.
			f.Links = append(f.Links, r.links(name+"/net")...)
		}
	}
}

// addVF records the virtual function that the link virtfn<number> points to.
func (f *PCIFunction) addVF(number, address string) {
	index, err := strconv.Atoi(number)
	if err != nil {
		return
	}
	if f.VFs == nil {
		f.VFs = map[int]string{}
	}
	f.VFs[index] = address
	f.HasVFs = true
}

// CountVFs returns how many virtual functions the PCI function at dir has. It counts their links,
// since reading sriov_numvfs takes the function's lock, which a blocked write can hold for ever.
func (r Reader) CountVFs(dir string) (count int) {
	names, _ := r.List(dir)
	for _, name := range names {
		if strings.HasPrefix(name, "virtfn") {
			count++
		}
	}
	if count == 0 && !r.Root.hasRealSysfs() { // A copy of sysfs may lack the links.
		count, _ = strconv.Atoi(r.Optional(dir + "/sriov_numvfs"))
	}
	return count
}
