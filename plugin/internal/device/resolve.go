package device

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/nodefit/nodefit/api/policy"
	"github.com/nodefit/nodefit/internal/deviceid"
	"github.com/nodefit/nodefit/plugin/internal/hardware"
	"github.com/nodefit/nodefit/plugin/internal/host"
)

const (
	defaultPermissions = "rw"
	maxNotes           = 20
)

// Limits on all the policies of one node, which keep the plugin within the chart's memory limit.
const (
	MaxDevices = 8192
	MaxShares  = 100_000
)

// noEntry stands for an entry that overrides nothing.
var noEntry policy.Entry

// Input is what devices are chosen from. Only Policies and View are required.
type Input struct {
	Policies []Policy
	View     *host.View
	// Issued has the devices that have been advertised, by resource and ID. They keep their IDs, names and partners.
	Issued   map[string]map[string]Issued
	USBNames []hardware.USBName
	// Marks say which disks were last written by holders.
	Marks   hardware.Marks
	Cordons []Cordon
	// CDI is the default for policies that do not say whether to use it.
	CDI bool
	// LinkAll gives a slot to every file that is not handed over through CDI.
	LinkAll bool
}

// Resolve returns what the policies select, ordered by resource name, and a Finder that gives hardware the same keys.
func Resolve(in Input) ([]Resource, Finder) {
	r := resolver{Finder: Finder{in.View, hardware.NewResolver(in.View, in.USBNames)}, issued: in.Issued, cordons: in.Cordons}
	r.Hardware.ReviewMarks(in.Marks, holdingsOf(in))
	policies := slices.SortedFunc(slices.Values(in.Policies), Precedence)
	resources := make([]Resource, len(policies))
	for i, p := range policies {
		resources[i] = Resource{Name: p.Resource(), Policy: p, Selection: selectionOf(&p.Spec), Absences: map[string]string{}}
		resources[i].CDI = p.Spec.API != policy.DRA && *cmp.Or(p.Spec.CDI, &in.CDI)
	}
	// A policy with allocation: All gets what the others leave, whatever its precedence.
	for _, all := range []bool{false, true} {
		for _, step := range []func(){r.addDevices, r.addIncidentals} {
			for i := range resources {
				if r.resource = &resources[i]; all == (r.resource.Policy.Spec.Allocation == policy.All) {
					step()
				}
			}
		}
	}
	names := r.Hardware.USBNames()
	for i := range resources {
		r.resource = &resources[i]
		r.finish(names, in.LinkAll && !r.resource.UsesCDI())
	}
	slices.SortFunc(resources, func(a, b Resource) int { return strings.Compare(a.Name, b.Name) })
	return resources, r.Finder
}

// Precedence orders policies by who wins a contest: the higher priority, then the older, then the name.
func Precedence(a, b Policy) int {
	return cmp.Or(
		cmp.Compare(b.Spec.Priority, a.Spec.Priority), cmp.Compare(a.Created, b.Created), cmp.Compare(a.Arrival, b.Arrival),
		strings.Compare(a.Name, b.Name),
	)
}

type resolver struct {
	Finder
	issued  map[string]map[string]Issued
	cordons []Cordon
	// users has the hardware of the devices so far.
	users hardware.Index[user]
	// namedPaths has the paths and globs of the policies so far, but for those with allocation: All.
	namedPaths []string

	// The resource being worked on, and the IDs that it has so far.
	resource *Resource
	ids      map[string]bool
	// unmatched has a note for each of its entries that matches nothing.
	unmatched []string

	// These are nil until they are needed.
	reservations *hardware.Index[Ref]
	// vdpas has the vDPA devices by their parents' names.
	vdpas map[string]host.VDPA
}

func (r *resolver) note(format string, args ...any) {
	note := fmt.Sprintf(format, args...)
	if notes := r.resource.Notes; !slices.Contains(notes[:min(len(notes), maxNotes)], note) {
		r.resource.Notes = append(r.resource.Notes, note)
	}
}

// noteUnmatched notes that an entry matches nothing, unless another entry gives a device: entries are often
// alternatives, as a Coral's two IDs are.
func (r *resolver) noteUnmatched(format string, args ...any) {
	r.unmatched = append(r.unmatched, fmt.Sprintf(format, args...))
}

// addDevices gives the resource being worked on the devices of its entries.
func (r *resolver) addDevices() {
	spec := &r.resource.Policy.Spec
	var devices []Device
	for i := range spec.Devices {
		entry := &spec.Devices[i]
		selected := r.spare(r.entry(entry))
		r.addExtras(selected, entry.ExtraPaths)
		for j := range selected {
			d := &selected[j]
			d.Name, d.Shares = r.Hardware.NameOf(d.mainKey()), cmp.Or(d.Shares, spec.SharesOf(entry))
			if r.resource.IsDRA() {
				d.Attributes = r.attributesOf(d, entry)
			}
		}
		if len(devices) == 0 {
			devices = selected // Most policies have one entry, which may have a thousand devices.
		} else {
			devices = append(devices, selected...)
		}
	}
	if len(devices) == 0 {
		for _, note := range r.unmatched {
			r.note("%s", note)
		}
	}
	r.unmatched = nil
	if spec.Allocation == policy.All {
		devices = []Device{r.all(devices)}
		if r.resource.IsDRA() {
			devices[0].Attributes = r.attributesOf(&Device{ID: deviceid.All}, &noEntry)
		}
	}
	r.ids = make(map[string]bool, len(devices))
	r.resource.Devices = devices[:0] // Each is read before its place is taken.
	for _, d := range devices {
		r.add(d)
	}
}

// finish completes the resource being worked on, once all resources have their hardware.
func (r *resolver) finish(names map[string]hardware.USBName, linkAll bool) {
	var keys []hardware.Key
	for i := range r.resource.Devices {
		d := &r.resource.Devices[i]
		keys = append(keys[:0], d.Whole...)
		for j := range d.Files {
			file := &d.Files[j]
			keys = append(keys, file.Key)
			if linkAll {
				file.Slot = file.RecordName()
			}
			if r.resource.Policy.Spec.Udev {
				r.addUdev(file)
			}
		}
		d.USBNames, d.Hardware = USBNamesOf(keys, names), hardwareOf(d)
		r.applyCordons(d)
	}
	r.mounts()
	r.resource.Sort()
	r.noteOverlaps()
	if more := len(r.resource.Notes) - maxNotes; more > 0 {
		r.resource.Notes = append(r.resource.Notes[:maxNotes], fmt.Sprintf("and %d more", more))
	}
}

func (r *resolver) entry(entry *policy.Entry) []Device {
	switch {
	case entry.Virtual != nil:
		return []Device{{ID: deviceid.Virtual}}
	case entry.USB != nil:
		return r.usbDevices(entry)
	case entry.PCI != nil:
		return r.pciDevices(entry)
	case entry.Block != nil:
		return r.blockDevices(entry)
	case entry.Mdev != nil:
		return r.mdevDevices(entry)
	case entry.Auxiliary != nil:
		return r.auxiliaryDevices(entry)
	case entry.CDI != nil:
		return r.cdiDevices(entry)
	}
	return r.pathDevices(entry)
}

// field returns where an entry is in its policy.
func (r *resolver) field(entry *policy.Entry) string {
	i := 0
	for &r.resource.Policy.Spec.Devices[i] != entry {
		i++
	}
	return fmt.Sprintf("spec.devices[%d]", i)
}

// mounts resolves the policy's mounts. Without one, no device is what the policy promises.
func (r *resolver) mounts() {
	for _, mount := range r.resource.Policy.Spec.Mounts {
		source := r.View.File(path.Clean(mount.HostPath))
		if source.Refusal != "" {
			for i := range r.resource.Devices {
				r.resource.Devices[i].Disable("cannot mount: " + source.Refusal)
			}
			continue
		}
		r.noteDeviceMount(source)
		r.resource.Mounts = append(r.resource.Mounts, policy.Mount{
			HostPath:      source.Path,
			ContainerPath: path.Clean(cmp.Or(mount.ContainerPath, mount.HostPath)),
			ReadOnly:      mount.ReadOnly,
		})
	}
}

// noteDeviceMount warns of a mount that has device files and no device for them. A container
// may open only the device files that it was given as devices.
func (r *resolver) noteDeviceMount(source host.File) {
	files := []host.File{source}
	if source.Type == host.Directory {
		files, _ = r.View.Contents(source)
	} else if source.Type != host.Char && source.Type != host.Block {
		return
	}
	for _, file := range files {
		key, _ := r.Hardware.KeyOf(file)
		for other := range r.users.Overlapping(key) {
			if other.resource == r.resource {
				return
			}
		}
	}
	if len(files) > 0 {
		r.note("a container cannot open the device file %s through mounts: list it under paths or extraPaths", files[0].Name)
	}
}

// refusal says why a device file cannot be a device of a container, or returns "".
func refusal(file host.File) string {
	if file.Refusal == "" && file.Type == host.Regular {
		return file.Name + " is not a device file or a directory; hand it over with mounts"
	}
	return file.Refusal
}

// Helper device files only give access to others, so any number of resources may have them.
const (
	vfioContainer = "/dev/vfio/vfio"
	iommufd       = "/dev/iommu"
	tun           = "/dev/net/tun"
	vhostNet      = "/dev/vhost-net"
	rdmaCM        = "/dev/infiniband/rdma_cm"
)

// IsHelper reports whether a path is that of a helper file.
func IsHelper(name string) bool {
	return name == vfioContainer || name == iommufd || name == tun || name == vhostNet || name == rdmaCM
}
