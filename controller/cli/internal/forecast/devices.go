package forecast

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/nodefit/nodefit/api/v1alpha1"
	"github.com/nodefit/nodefit/internal/text"
)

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

// String describes the change, in the form of a [node.Change], such as "~device nodefit.io/zigbee usb:0001: becomes healthy".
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

// served is a device with its resource.
type served struct {
	*v1alpha1.Device
	resource *v1alpha1.Resource
}

// isGone reports whether a device is unhealthy and has no device files, which the API calls Nodes.
// Such a device is listed only for the sake of its holders, or in case it returns.
func (d served) isGone() bool { return !d.Healthy && len(d.Nodes) == 0 }

func devicesIn(report *v1alpha1.NodeDevices) map[deviceKey]served {
	all := map[deviceKey]served{}
	for i := range report.Status.Resources {
		r := &report.Status.Resources[i]
		for j := range r.Devices {
			all[deviceKey{r.Name, r.Devices[j].ID}] = served{&r.Devices[j], r}
		}
	}
	return all
}

// deviceChanges compares two reports of one node.
func deviceChanges(before, after *v1alpha1.NodeDevices) (all []Device) {
	add := func(change DeviceChange, d served, details []string) {
		all = append(all, Device{Node: before.Name, Resource: d.resource.Name, ID: d.ID, Change: change, HostPaths: d.hostPaths(), Details: details})
	}
	devicesBefore, devicesAfter := devicesIn(before), devicesIn(after)
	for key, was := range devicesBefore {
		if _, isListed := devicesAfter[key]; !isListed {
			add(Lost, was, nil)
		}
	}
	for key, is := range devicesAfter {
		was, wasListed := devicesBefore[key]
		switch {
		case !wasListed:
			add(Gained, is, is.health())
		case was.isGone() && is.isGone(): // Nothing changes.
		case was.isGone():
			add(Gained, is, is.health())
		case is.isGone() && len(was.Nodes) == 0: // Give the reason: a device that never had files may only be waiting for a holder.
			add(Lost, was, is.health())
		case is.isGone():
			add(Lost, was, nil)
		default:
			if details := differences(was, is); len(details) > 0 {
				add(Changed, is, details)
			}
		}
	}
	slices.SortFunc(all, func(a, b Device) int {
		return cmp.Or(strings.Compare(a.Resource, b.Resource), text.CompareNatural(a.ID, b.ID))
	})
	return all
}

func (d served) hostPaths() (paths []string) {
	for _, file := range d.Nodes {
		paths = append(paths, file.HostPath)
	}
	return paths
}

func (d served) health() []string {
	if d.Healthy {
		return nil
	}
	return []string{"unhealthy: " + d.Reason}
}

func differences(was, is served) (details []string) {
	switch {
	case is.resource.DRA && !was.resource.DRA:
		details = append(details, "moves to DRA")
	case was.resource.DRA && !is.resource.DRA:
		details = append(details, "moves to the device-plugin API")
	}
	if was.Shares != is.Shares {
		details = append(details, fmt.Sprintf("shares go from %d to %d", was.Shares, is.Shares))
	}
	details = slices.Concat(details, filesOnlyIn(was, is, "loses"), filesOnlyIn(is, was, "gains"))
	if is.Healthy && !was.Healthy {
		details = append(details, "becomes healthy")
	} else if is.Reason != was.Reason {
		details = append(details, is.health()...)
	}
	return details
}

// filesOnlyIn describes the files that one version of a device has and the other lacks.
func filesOnlyIn(d, other served, verb string) (details []string) {
	for _, file := range d.Nodes {
		if slices.Contains(other.Nodes, file) {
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
