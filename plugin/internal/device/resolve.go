package device

import (
	"cmp"
	"fmt"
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

// noEntry is an empty entry. It is passed where only the policy's own settings apply, as for the one device of allocation: All.
var noEntry policy.Entry

// Input is what devices are chosen from. Only Policies and View are required.
type Input struct {
	Policies []Policy
	View     *host.View
	// Issued lists the devices that earlier syncs have advertised, by resource and ID, and USBNames the names that those syncs gave to USB
	// devices. With these, devices keep their IDs and their files.
	Issued   map[string]map[string]Issued
	USBNames []hardware.USBName
	// Marks say which disks were last written by holders.
	Marks   hardware.Marks
	Cordons []Cordon
	// CDI is the default for policies that do not say whether to use it.
	CDI bool
	// LinkAll makes containers reach every file through a symlink, unless the file is handed over through CDI.
	LinkAll bool
}

// Resolve returns what the policies select, ordered by resource name. It also returns the Finder that it has used, so that later look-ups
// give hardware the same keys as the resources have.
func Resolve(in Input) ([]Resource, Finder) {
	r := resolver{Finder: Finder{in.View, hardware.NewResolver(in.View, in.USBNames)}, issued: in.Issued, cordons: in.Cordons}
	r.Hardware.ReviewMarks(in.Marks, holdingsOf(in)) // This updates the marks from the disks that holders may write to now.
	policies := slices.SortedFunc(slices.Values(in.Policies), Precedence)
	resources := make([]Resource, len(policies))
	for i, p := range policies {
		resources[i] = newResource(p, in.CDI)
	}
	// A policy with allocation: All gets what the others leave, whatever its precedence.
	var ordinary, takingAll []*Resource
	for i := range resources {
		if resources[i].Policy.Spec.Allocation == policy.All {
			takingAll = append(takingAll, &resources[i])
		} else {
			ordinary = append(ordinary, &resources[i])
		}
	}
	r.fill(ordinary)
	r.fill(takingAll)
	names := r.Hardware.USBNames()
	for i := range resources {
		r.resource = &resources[i]
		r.finish(names, in.LinkAll && !r.resource.UsesCDI())
	}
	slices.SortFunc(resources, func(a, b Resource) int { return strings.Compare(a.Name, b.Name) })
	return resources, r.Finder
}

// newResource returns a resource with no devices. The policy's own cdi overrides the default. The field CDI is only for the
// device-plugin API, since DRA always uses CDI.
func newResource(p Policy, cdi bool) Resource {
	if p.Spec.CDI != nil {
		cdi = *p.Spec.CDI
	}
	return Resource{
		Name: p.Resource(), Policy: p, Selection: selectionOf(&p.Spec), Absences: map[string]string{},
		CDI: cdi && p.Spec.API != policy.DRA,
	}
}

// Precedence orders policies by who wins a contest: the higher priority, then the older, then the name. Arrival tells the older of two
// that were created in the same second.
func Precedence(a, b Policy) int {
	return cmp.Or(
		cmp.Compare(b.Spec.Priority, a.Spec.Priority), cmp.Compare(a.Created, b.Created), cmp.Compare(a.Arrival, b.Arrival),
		strings.Compare(a.Name, b.Name),
	)
}

// A resolver chooses the devices of all policies, one resource at a time.
type resolver struct {
	Finder // It has View, the snapshot of the host, and Hardware, which gives keys to the hardware in that snapshot.

	issued  map[string]map[string]Issued
	cordons []Cordon
	// users indexes the hardware of the devices that have been chosen so far.
	users hardware.Index[user]
	// namedPaths lists the paths and globs of the policies so far, except for policies with allocation: All.
	namedPaths []string

	// The resource being worked on, and the IDs that it has so far.
	resource *Resource
	ids      map[string]bool
	// unmatched has a note for each of the resource's entries that matches nothing. The notes are shown only if no entry gives a device,
	// since entries are often alternatives: a Coral TPU has one USB ID before its firmware is loaded, and another after.
	unmatched []string

	// The rest are nil until they are needed.

	// reservations indexes the hardware of each one-share device in issued, even while that hardware is unplugged.
	reservations *hardware.Index[Ref]
	// vdpas maps a parent's name to its vDPA device.
	vdpas map[string]host.VDPA
}

// fill first gives every resource the devices that its policy names. Only then does it add their incidental files, which are
// extraPaths and the contents of directories. So a policy that names some hardware wins it over one that only gets it incidentally.
func (r *resolver) fill(resources []*Resource) {
	for _, resource := range resources {
		r.resource = resource
		r.addDevices()
	}
	for _, resource := range resources {
		r.resource = resource
		r.addIncidentals()
	}
}

// addDevices gives the resource being worked on the devices of its entries.
func (r *resolver) addDevices() {
	spec := &r.resource.Policy.Spec
	var devices []Device
	for i := range spec.Devices {
		selected := r.devicesOf(&spec.Devices[i])
		if len(devices) == 0 {
			devices = selected // Avoid a copy: most policies have one entry, which may have a thousand devices.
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
		devices = []Device{r.mergeIntoOne(devices)}
		if r.resource.IsDRA() { // The merged device stands for no particular hardware, so it takes no attributes from its parts.
			devices[0].Attributes = r.attributesOf(&Device{ID: deviceid.All}, &noEntry)
		}
	}
	r.ids = make(map[string]bool, len(devices))
	r.resource.Devices = devices[:0] // Filter in place: each device is read before it is overwritten.
	for _, d := range devices {
		r.add(d) // This drops a device whose hardware is taken already.
	}
}

// devicesOf returns the devices that an entry would give if there were no other entry or policy.
func (r *resolver) devicesOf(entry *policy.Entry) []Device {
	devices := r.dropHostHardware(r.selectedBy(entry))
	r.addExtras(devices, entry.ExtraPaths)
	for i := range devices {
		d := &devices[i]
		d.Name = r.Hardware.NameOf(d.mainKey())
		if d.Shares == 0 { // Shares is already set if the hardware allows no choice.
			d.Shares = r.resource.Policy.Spec.SharesOf(entry)
		}
		if r.resource.IsDRA() {
			d.Attributes = r.attributesOf(d, entry)
		}
	}
	return devices
}

func (r *resolver) selectedBy(entry *policy.Entry) []Device {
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

// finish completes the resource being worked on, once all resources have their hardware.
func (r *resolver) finish(names map[string]hardware.USBName, linkAll bool) {
	var keys []hardware.Key
	for i := range r.resource.Devices {
		d := &r.resource.Devices[i]
		keys = append(keys[:0], d.Whole...) // Whole is the hardware that the device takes entirely, beyond its files.
		for j := range d.Files {
			file := &d.Files[j]
			keys = append(keys, file.Key)
			if linkAll { // Only a file with a slot gets a symlink.
				file.Slot = file.RecordName() // That is its slot if it has one, and otherwise its name.
			}
			if r.resource.Policy.Spec.Udev {
				r.addUdev(file)
			}
		}
		d.USBNames, d.Hardware = USBNamesOf(keys, names), hardwareOf(d)
		r.applyCordons(d)
	}
	r.resolveMounts()
	r.resource.Sort()
	r.noteOverlaps()
	if more := len(r.resource.Notes) - maxNotes; more > 0 {
		r.resource.Notes = append(r.resource.Notes[:maxNotes], fmt.Sprintf("and %d more", more))
	}
}

// note adds a note, for the user to read, to the resource being worked on.
func (r *resolver) note(format string, args ...any) {
	note := fmt.Sprintf(format, args...)
	shown := r.resource.Notes[:min(len(r.resource.Notes), maxNotes)] // The rest are only counted.
	if !slices.Contains(shown, note) {
		r.resource.Notes = append(r.resource.Notes, note)
	}
}

// noteUnmatched notes that an entry matches nothing, unless another entry gives a device.
func (r *resolver) noteUnmatched(format string, args ...any) {
	r.unmatched = append(r.unmatched, fmt.Sprintf(format, args...))
}

// fieldPath returns where an entry is in its policy, such as spec.devices[2]. entry must point into the current policy's own list.
func (r *resolver) fieldPath(entry *policy.Entry) string {
	i := 0
	for &r.resource.Policy.Spec.Devices[i] != entry {
		i++
	}
	return fmt.Sprintf("spec.devices[%d]", i)
}
