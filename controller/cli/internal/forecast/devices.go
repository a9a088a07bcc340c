package forecast

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/nodefit/nodefit/api/v1alpha1"
	"github.com/nodefit/nodefit/internal/text"
)

// This file compares a node's NodeDevices before and after a planned change, and lists the devices that would come, go or differ.

// DeviceChange is what would become of a device.
type DeviceChange string

// The changes.
const (
	Gained  DeviceChange = "Gained"
	Lost    DeviceChange = "Lost"
	Changed DeviceChange = "Changed"
)

func (c DeviceChange) sign() string {
	switch c {
	case Gained:
		return "+"
	case Lost:
		return "-"
	default:
		return "~"
	}
}

// Device is a device that a node would gain, lose, or offer differently.
type Device struct {
	Node     string       `json:"node"`
	Resource string       `json:"resource"`
	ID       string       `json:"id"`
	Change   DeviceChange `json:"change"`
	// HostPaths lists the device's files after the change or, for a lost device, before the change.
	HostPaths []string `json:"hostPaths,omitempty"`
	// Details say what would change about the device, and why it would be unhealthy.
	Details []string `json:"details,omitempty"`
}

// String describes the change, as in "~device nodefit.io/zigbee usb:0001: becomes healthy".
func (d Device) String() string {
	line := fmt.Sprintf("%sdevice %s %s", d.Change.sign(), d.Resource, d.ID)
	if len(d.Details) > 0 {
		line += ": " + strings.Join(d.Details, "; ")
	}
	return line
}

// Step is one change that a HostSetup would make to a node's host.
type Step struct {
	Node string `json:"node"`
	v1alpha1.SetupStep
}

// deviceKey identifies a device on a node.
type deviceKey struct{ resource, id string }

// listedDevice is a device in a report, with the resource that it is listed under.
type listedDevice struct {
	device   *v1alpha1.Device
	resource *v1alpha1.Resource
}

// isGone reports whether a device is unhealthy and has no device files, which the API calls Nodes.
// Such a device is listed only for the sake of its holders, or in case it returns.
func (d listedDevice) isGone() bool { return !d.device.Healthy && len(d.device.Nodes) == 0 }

func devicesIn(report *v1alpha1.NodeDevices) map[deviceKey]listedDevice {
	all := map[deviceKey]listedDevice{}
	for i := range report.Status.Resources {
		r := &report.Status.Resources[i]
		for j := range r.Devices {
			all[deviceKey{r.Name, r.Devices[j].ID}] = listedDevice{&r.Devices[j], r}
		}
	}
	return all
}

// deviceChanges compares two reports of one node.
func deviceChanges(before, after *v1alpha1.NodeDevices) (all []Device) {
	add := func(change DeviceChange, d listedDevice, details []string) {
		all = append(all, Device{
			Node: before.Name, Resource: d.resource.Name, ID: d.device.ID, Change: change, HostPaths: d.hostPaths(), Details: details,
		})
	}
	devicesBefore, devicesAfter := devicesIn(before), devicesIn(after)
	for key, was := range devicesBefore {
		if _, isListed := devicesAfter[key]; !isListed {
			add(Lost, was, nil)
		}
	}
	for key, now := range devicesAfter {
		was, wasListed := devicesBefore[key]
		switch {
		case !wasListed:
			add(Gained, now, now.health())
		case was.isGone() && now.isGone(): // Nothing changes.
		case was.isGone(): // It was listed without its files, and is back.
			add(Gained, now, now.health())
		case now.isGone() && len(was.device.Nodes) == 0:
			// A device that never had files, such as a virtual one, looks gone whenever it is unhealthy. So give the reason:
			// the device may only be waiting for a holder.
			add(Lost, was, now.health())
		case now.isGone():
			add(Lost, was, nil)
		default:
			if details := differences(was, now); len(details) > 0 {
				add(Changed, now, details)
			}
		}
	}
	slices.SortFunc(all, func(a, b Device) int {
		return cmp.Or(strings.Compare(a.Resource, b.Resource), text.CompareNatural(a.ID, b.ID))
	})
	return all
}

func (d listedDevice) hostPaths() (paths []string) {
	for _, file := range d.device.Nodes {
		paths = append(paths, file.HostPath)
	}
	return paths
}

// health returns the detail that says why a device is unhealthy, or nil.
func (d listedDevice) health() []string {
	if d.device.Healthy {
		return nil
	}
	return []string{"unhealthy: " + d.device.Reason}
}

func differences(was, now listedDevice) (details []string) {
	switch {
	case now.resource.DRA && !was.resource.DRA:
		details = append(details, "moves to DRA")
	case was.resource.DRA && !now.resource.DRA:
		details = append(details, "moves to the device-plugin API")
	}
	if was.device.Shares != now.device.Shares {
		details = append(details, fmt.Sprintf("shares go from %d to %d", was.device.Shares, now.device.Shares))
	}
	details = slices.Concat(details, filesOnlyIn(was, now, "loses"), filesOnlyIn(now, was, "gains"))
	if now.device.Healthy && !was.device.Healthy {
		details = append(details, "becomes healthy")
	} else if now.device.Reason != was.device.Reason {
		details = append(details, now.health()...)
	}
	return details
}

// filesOnlyIn describes each file that d has and other lacks, as in "loses /dev/ttyUSB0". verb is the first word.
func filesOnlyIn(d, other listedDevice, verb string) (details []string) {
	for _, file := range d.device.Nodes {
		if slices.Contains(other.device.Nodes, file) {
			continue
		}
		detail := verb + " " + file.HostPath
		if file.ContainerPath != file.HostPath {
			detail += " as " + file.ContainerPath
		}
		details = append(details, detail)
	}
	return details
}
