package device

import (
	"slices"
	"strings"
	"time"

	"github.com/nodefit/nodefit/api/policy"
	"github.com/nodefit/nodefit/plugin/internal/hardware"
)

// Policy is a valid DevicePolicy.
type Policy struct {
	Name       string `json:"name"`
	Generation int64  `json:"generation,omitempty"`
	File       string `json:"file,omitempty"` // empty if it came from the cluster
	// Created is when the object was made, or when the node first served the file, in seconds since 1970.
	Created int64 `json:"created,omitempty"`
	// Arrival grows with each policy that the node comes to serve. It tells the older of two that were made in one second.
	Arrival int64       `json:"arrival,omitempty"`
	Spec    policy.Spec `json:"spec"`
}

// Resource returns the name of the extended resource that the policy advertises.
func (p *Policy) Resource() string { return p.Spec.Resource(p.Name) }

// Resource is one policy as applied to this machine: the resource name that it advertises, and the devices that it selects here.
type Resource struct {
	Name   string
	Policy Policy
	// Selection is a hash of the policy's spec.devices. It shows whether those entries have been edited since a device was recorded.
	Selection string
	// Devices are ordered by ID.
	Devices []Device
	// Mounts are the policy's, with host paths resolved and defaults filled in.
	Mounts []policy.Mount
	// Restrictions limit the namespaces that may use the resource. They are empty if every namespace may.
	Restrictions policy.Restrictions
	// Notes say why something is not advertised, or is advertised twice.
	Notes []string

	// CDI is true if a device plugin's containers get their device files through CDI.
	CDI bool
	// HasPluginHolders is true if a container holds one of its devices through the device-plugin API.
	HasPluginHolders bool

	// Withdrawn is true if no policy serves the resource any more. It has only the devices that
	// containers still hold, and of its Policy only the name and the recovery are known.
	Withdrawn bool

	// Absences say, by ID, why hardware that is there is not among the devices.
	Absences map[string]string
}

// IsDRA reports whether the resource is served through DRA.
func (r *Resource) IsDRA() bool { return r.Policy.Spec.API == policy.DRA }

// UsesCDI reports whether its files are handed over through CDI, as they always are under DRA.
func (r *Resource) UsesCDI() bool { return r.CDI || r.IsDRA() }

// Sort orders the devices by ID.
func (r *Resource) Sort() {
	slices.SortFunc(r.Devices, func(a, b Device) int { return strings.Compare(a.ID, b.ID) })
}

// Block makes all of the resource's devices unavailable to new containers.
func (r *Resource) Block(reason string) {
	for i := range r.Devices {
		r.Devices[i].Block(reason)
	}
}

// Note adds a note, unless the resource has it already. The first maxNotes notes stay, and of any further ones only the latest.
func (r *Resource) Note(note string) {
	if !slices.Contains(r.Notes, note) {
		r.Notes = append(r.Notes[:min(len(r.Notes), maxNotes)], note)
	}
}

// Find returns the device with an ID, or nil.
func (r *Resource) Find(id string) *Device {
	i, found := slices.BinarySearchFunc(r.Devices, id, func(d Device, id string) int { return strings.Compare(d.ID, id) })
	if !found {
		return nil
	}
	return &r.Devices[i]
}

// FindResource returns the resource with a name among some that are ordered by name, or nil.
func FindResource(resources []Resource, name string) *Resource {
	i, found := slices.BinarySearchFunc(resources, name, func(r Resource, name string) int { return strings.Compare(r.Name, name) })
	if !found {
		return nil
	}
	return &resources[i]
}

// Find returns the device that ref names, by its resource and its ID, or nil. The resources must be ordered by name.
func Find(resources []Resource, ref Ref) *Device {
	if r := FindResource(resources, ref.Resource); r != nil {
		return r.Find(ref.ID)
	}
	return nil
}

// Device is what a policy advertises under one ID, however many shares it has.
type Device struct {
	ID string
	// Name is the product's name. Hardware lists the IDs of the device's hardware, which do not depend on the policy.
	Name     string
	Hardware []string
	// Cordoned is true if some of the hardware is out of service.
	Cordoned bool
	Shares   int
	NUMA     []int
	Files    []File
	// VendorCDI is its qualified name in a vendor's CDI spec, if it is from one.
	VendorCDI string
	// Attributes are set under DRA.
	Attributes Attributes
	// Functions are the device's PCI functions. The first is the one that the device is named after.
	Functions []Function

	// Reason says why the device is unhealthy, and is empty for a healthy one. There are three degrees, from mild to grave:
	//   - With neither flag, as when its link is down, it is still handed over if the kubelet asks.
	//   - Blocked: it works, and its holders keep it, but no new container gets it.
	//   - Unusable: there is nothing right to hand over, as when it has no device file.
	//
	// Reason is the first reason of the gravest degree.
	Reason   string
	Unusable bool
	Blocked  bool

	// Whole is hardware that the device takes besides its files, so that no other device gets it: its USB device, its PCI function or IOMMU
	// group, or the contents of a directory.
	Whole []hardware.Key
	// Lead is the hardware that the device was made for: one match of a glob, such as /dev/ttyUSB0 for /dev/ttyUSB*, or a disk that a
	// selector picked. A later sync recognises the device by it. Other devices have the zero Key.
	Lead hardware.Key
	// FollowsMatches is true if the device stands for whatever hardware matches now, under allocation: All or identity: Port.
	FollowsMatches bool
	// USBNames lists the names of the USB devices that the device is made of.
	USBNames []hardware.USBName
	// BySelector is true if the device comes from an entry such as usb or pci, and false for paths and virtual.
	BySelector bool

	Usage

	// serial and pciAddress are for the variables that the policy's deviceEnv asks for, and may be empty.
	serial, pciAddress string
	// kubeVirt is the environment variable through which KubeVirt finds the device, if a virtual machine can use it.
	kubeVirt variable
	// needsAddresses is true if the device's network interfaces have IP addresses on the host for the sake of pods, as with shared RDMA.
	// Such an address is then no sign that the host needs the device.
	needsAddresses bool

	// common is like Whole, but for hardware that the device shares with other devices on purpose.
	common []hardware.Key
}

// Absence is a period during which a device was not on the host. Either end is zero if the plugin did not see it happen.
type Absence struct {
	From  time.Time `json:"from,omitzero"`
	Until time.Time `json:"until,omitzero"`
}

// Usage is what a device's history and holders add to it. [Resolve] leaves it empty.
type Usage struct {
	// Gone is true while its hardware is not on the host. Losses counts the times that it has gone.
	Gone        bool
	Losses      int64
	LastAbsence Absence
	// InSetup is true while a HostSetup is about to change its hardware.
	InSetup bool
	// Retained are files that a holder was given, and that are no longer among the device's Files, as after an edit of the policy. The
	// holder keeps them, so their symlinks must stay.
	Retained []File
	// Spare are the slots of a holder's files that have gone, while the device works without them. A stand-in for each lets the holder's
	// containers start.
	Spare []string
	// Withheld has the shares that are held although the API that serves the device believes them free, as when they are held through the
	// other API (device plugin or DRA). It maps a share's number to its holder's name.
	Withheld map[int]string
	// Claimed lists the numbers of the shares that claims hold.
	Claimed []int
	// Running maps a share to its holder's name, if a running container has the share.
	Running map[int]string
}

// Healthy reports whether the device may be handed out.
func (d *Device) Healthy() bool { return d.Reason == "" }

// Disable marks the device as Unusable. Its reason replaces any but that of an earlier Disable.
func (d *Device) Disable(reason string) {
	if !d.Unusable {
		d.Reason, d.Unusable = reason, true
	}
}

// markUnhealthy gives a reason to a device that has none yet.
func (d *Device) markUnhealthy(reason string) {
	if d.Healthy() {
		d.Reason = reason
	}
}

// Block keeps the device from new containers. It does nothing to a device that is Blocked or Unusable already.
func (d *Device) Block(reason string) {
	if !d.Unusable && !d.Blocked {
		d.Reason, d.Blocked = reason, true
	}
}

// Reachable returns the files that containers may reach: the Files, unless the device is unusable, and those retained for a holder.
func (d *Device) Reachable() []File {
	if d.Unusable {
		return d.Retained
	} else if len(d.Retained) == 0 {
		return d.Files
	}
	return slices.Concat(d.Files, d.Retained)
}

// Present reports whether the device's hardware is known to be on the host. A usable device's is. For an unusable one, a retained file is
// the proof, unless the file is Common: several devices get such a file, so it says nothing about this one.
func (d *Device) Present() bool {
	return !d.Unusable || slices.ContainsFunc(d.Retained, func(f File) bool { return !f.Common })
}

// File returns the file whose [File.RecordName] is name, or nil. It returns nil for any file of an unusable device.
func (d *Device) File(name string) *File {
	for i := range d.Files {
		if !d.Unusable && d.Files[i].RecordName() == name {
			return &d.Files[i]
		}
	}
	return nil
}

// Use is one piece of hardware that a device takes. Uses are compared to find the devices that conflict.
type Use struct {
	Key hardware.Key
	// Name is what to call it in a message.
	Name string
	// Exclusive is true if only one container may have the hardware. Common is true if several devices get it on purpose.
	Exclusive, Common bool
	// bySelector is the device's [Device.BySelector].
	bySelector bool
	// incidental is true for a file that only comes along with the device, as from extraPaths. Such a file yields to other policies.
	incidental bool
}

// Uses returns the hardware of the device's files, and then the rest.
func (d *Device) Uses() []Use {
	uses := make([]Use, 0, len(d.Files)+len(d.Whole))
	for i := range d.Files {
		if file := &d.Files[i]; file.Key.Kind != "" { // A file such as /dev/vfio/vfio has no hardware of its own, and so no key.
			uses = append(uses, Use{
				file.Key, file.Path,
				d.Shares == 1 && !file.Common, // Exclusive
				file.Common, d.BySelector, file.incidental,
			})
		}
	}
	for _, key := range d.Whole {
		uses = append(uses, Use{Key: key, Name: key.Name, Exclusive: d.Shares == 1, bySelector: d.BySelector})
	}
	for _, key := range d.common {
		uses = append(uses, Use{Key: key, Name: key.Name, Common: true, bySelector: d.BySelector})
	}
	return uses
}

// OwnKeys returns the hardware that belongs to this device, with that of its retained files. It leaves out what is Common or incidental.
func (d *Device) OwnKeys() (keys []hardware.Key) {
	for _, u := range d.ownUses() {
		if !u.Common {
			keys = append(keys, u.Key)
		}
	}
	for i := range d.Retained {
		if !d.Retained[i].Common {
			keys = append(keys, d.Retained[i].Key)
		}
	}
	return keys
}

// ownUses returns the uses for which the device competes with other devices. These are all but the incidental ones, which always yield.
func (d *Device) ownUses() []Use {
	return slices.DeleteFunc(d.Uses(), func(u Use) bool { return u.incidental })
}
