package feature

import (
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/nodefit/nodefit/plugin/internal/host"
)

// hardwareReaders lists the features that Node Feature Discovery lacks. They show users what else a DevicePolicy could select, and what the
// host needs for itself. Each feature is a list of instances, with one set of attributes for each device, and is absent on a machine
// without such hardware.
//
// View's argument says which device paths may be handed out. These readers hand out none, so they pass nil.
func hardwareReaders() []featureReader {
	return []featureReader{
		{"storage.disk", host.ChangeStorage | host.ChangeMounts, readDisks},
		{"network.uplink", host.ChangeNetwork, readUplinks},
		{"pci.mediated", host.ChangePCI, readMediated},
		{"pci.auxiliary", host.ChangePCI, readAuxiliaries},
		{"pci.vdpa", host.ChangePCI, readVDPAs},
		{"system.video", host.ChangeModules | host.ChangeSettings, readBoardVideo},
	}
}

// readDisks lists the physical disks that contain a medium.
func readDisks(r *reading) Feature {
	view := r.inventory.View(nil)
	disks, _ := view.Disks() // The plugin's main loop reports this error.
	var instances []map[string]string
	for i := range disks {
		if d := &disks[i]; !d.IsVirtual() && d.Bytes != 0 { // Bytes is 0 for an empty drive, and -1 if the size cannot be read.
			instances = append(instances, diskInstance(view, d))
		}
	}
	return Feature{Instances: instances}
}

func diskInstance(view *host.View, d *host.Disk) map[string]string {
	address, port := placeOf(d.Controllers[0]) // Every disk has a controller. Only an NVMe namespace may have several.
	inUse := view.DiskUse(d) != "" || view.MountedElsewhere(d) != ""
	spare := !inUse &&
		d.Network() == "" && // A network volume is usually somebody's PersistentVolume.
		view.Content(d, d.Volume).IsBlank()
	return instanceOf(
		"name", d.Name,
		"model", d.Model,
		"serial", d.Serial,
		"wwid", d.WWID,
		"transport", string(d.Transport()),
		"size", strconv.FormatInt(max(d.Bytes, 0), 10),
		"address", address,
		"port", port,
		"in_use", strconv.FormatBool(inUse),
		"spare", strconv.FormatBool(spare),
	)
}

// readUplinks lists the network interfaces on PCI or USB that the default routes depend on.
func readUplinks(r *reading) Feature {
	uplinks, err := r.inventory.Uplinks()
	r.reader.Fail(err)
	var instances []map[string]string
	for _, name := range slices.Sorted(maps.Keys(uplinks)) {
		dir := r.reader.Root.Link(path.Join(netClass, name))
		address, port := placeOf(dir)
		if address != "" || port != "" {
			instances = append(instances, instanceOf(
				"name", name, "address", address, "port", port, "subfunction", subfunctionOf(dir, address),
			))
		}
	}
	return Feature{Instances: instances}
}

// subfunctionOf returns the subfunction that follows a PCI address in a sysfs path, or "". For .../0000:3b:00.0/mlx5_core.sf.2/net/eth1 it
// returns mlx5_core.sf.2.
func subfunctionOf(sysPath, address string) string {
	_, below, _ := strings.Cut(sysPath, "/"+address+"/")
	name, _, _ := strings.Cut(below, "/")
	if !host.IsSubfunctionName(name) {
		return ""
	}
	return name
}

// placeOf returns the last PCI address and the last USB port in a sysfs path, which are the nearest to the device. Either may be "".
func placeOf(sysPath string) (address, port string) {
	for name := range strings.SplitSeq(sysPath, "/") {
		if host.IsPCIAddress(name) {
			address = name
		} else if host.IsUSBPort(name) {
			port = name
		}
	}
	return address, port
}

// readMediated lists the mediated devices, such as vGPUs.
func readMediated(r *reading) Feature {
	all, err := r.inventory.View(nil).Mdevs()
	r.reader.Fail(err)
	var instances []map[string]string
	for _, m := range all {
		instances = append(instances, instanceOf("name", m.UUID, "parent", m.Parent, "type", m.Type, "type_name", m.TypeName))
	}
	return Feature{Instances: instances}
}

// readAuxiliaries lists the devices on the auxiliary bus, such as a network card's subfunctions.
func readAuxiliaries(r *reading) Feature {
	all, err := r.inventory.View(nil).Auxiliaries()
	r.reader.Fail(err)
	var instances []map[string]string
	for _, a := range all {
		instances = append(instances, instanceOf("name", a.Address, "parent", a.PF, "type", a.Type))
	}
	return Feature{Instances: instances}
}

func readVDPAs(r *reading) Feature {
	all, err := r.inventory.View(nil).VDPAs()
	r.reader.Fail(err)
	var instances []map[string]string
	for _, v := range all {
		instances = append(instances, instanceOf("name", v.Name, "parent", v.Parent, "type", v.Type))
	}
	return Feature{Instances: instances}
}

// readBoardVideo lists the cameras and codecs that are on neither USB nor PCI.
func readBoardVideo(r *reading) Feature {
	const class = "/sys/class/video4linux"
	names, _ := r.reader.List(class)
	var instances []map[string]string
	for _, name := range names {
		dir := r.reader.Root.Link(path.Join(class, name)) // It ends with <parent>/video4linux/<name>.
		address, port := placeOf(dir)
		if address == "" && port == "" && host.Stem(name) == "video" { // This takes video0, but not radio0.
			instances = append(instances, instanceOf("name", name, "parent", path.Base(path.Dir(path.Dir(dir)))))
		}
	}
	return Feature{Instances: instances}
}
