package adopt

import (
	"encoding/json"
	"fmt"
	"math"
	"path"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/nodefit/nodefit/api/policy"
	"github.com/nodefit/nodefit/api/v1alpha1"
	"github.com/nodefit/nodefit/controller/cli/internal/preview"
	"github.com/nodefit/nodefit/internal/fswatch"
)

// The CLI cannot look at a node's /dev. But it can ask a node which devices a policy would have there, without applying the
// policy. This file uses that to learn what a workload's paths lead to: a Probe is the question, and a Host is one node's answer.

const (
	// maxPaths is how many host paths a workload may have.
	maxPaths = 64

	// These name the probe's policies, so that each policy's devices can be found in an answer.
	probePrefix = "adopt-probe-"
	usbProbe    = probePrefix + "usb"
	byIDProbe   = probePrefix + "by-id"
	byPathProbe = probePrefix + "by-path"

	// directory is the type of a reported device file that is a directory.
	directory = "directory"
)

// usbClasses lists the USB classes other than hubs (09), so that a probe selects every other USB device.
var usbClasses = []policy.HexID{
	"00", "01", "02", "03", "05", "06", "07", "08", "0a", "0b", "0d", "0e", "0f", "10", "11", "12", "13", "14", "3c", "dc", "e0", "ef", "fe", "ff",
}

// usbInterfaces are the interface numbers that a probe asks about.
var usbInterfaces = []int32{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15}

// Probe is a question to nodes about a workload's paths. It consists of trial policies that are never served: one for each
// path, one for all USB devices, and two for udev's links. The devices that a node would find for them show what each path leads to.
type Probe struct {
	paths    []string
	Policies []v1alpha1.Proposal
}

// NewProbe returns the probe for a workload.
func NewProbe(w *Workload) (*Probe, error) {
	p := &Probe{}
	for _, u := range w.uses() {
		// A mount of udev's database is no device, so there is nothing to ask about it.
		if !u.isUdev() && !slices.Contains(p.paths, u.hostPath) {
			p.add(pathProbe(len(p.paths)), entriesToList(u.hostPath))
			p.paths = append(p.paths, u.hostPath)
		}
	}
	if len(p.paths) > maxPaths {
		return nil, fmt.Errorf("it has %d host paths, and the limit is %d", len(p.paths), maxPaths)
	}
	wholeDevices := policy.Entry{USB: &policy.USB{Classes: usbClasses}}
	eachInterface := policy.Entry{USB: &policy.USB{Classes: usbClasses, Interfaces: usbInterfaces}}
	p.add(usbProbe, []policy.Entry{wholeDevices, eachInterface})
	p.add(byIDProbe, entriesFor("/dev/serial/by-id/*", "/dev/v4l/by-id/*", "/dev/input/by-id/*"))
	p.add(byPathProbe, entriesFor("/dev/serial/by-path/*", "/dev/v4l/by-path/*", "/dev/input/by-path/*", "/dev/dri/by-path/*"))
	return p, nil
}

// IsEmpty reports whether the workload has no path to ask about.
func (p *Probe) IsEmpty() bool { return len(p.paths) == 0 }

// pathProbe names the policy that asks about the probe's path with index i.
func pathProbe(i int) string { return probePrefix + strconv.Itoa(i) }

// add adds a policy to the probe. It has the highest priority, so that it finds even hardware that a real policy serves.
// It has two shares, because the probe's policies select the same hardware, and only policies with several shares may do that.
func (p *Probe) add(name string, entries []policy.Entry) {
	p.Policies = append(p.Policies, proposalOf(name, policy.Spec{Devices: entries, Priority: math.MaxInt32, Shares: new(int32(2))}))
}

func proposalOf(name string, spec policy.Spec) v1alpha1.Proposal {
	data, _ := json.Marshal(spec) // Plain data cannot fail.
	return v1alpha1.Proposal{Name: name, Spec: &runtime.RawExtension{Raw: data}}
}

// entriesToList returns entries that select a path and, in case it is a directory, the files in it.
func entriesToList(name string) []policy.Entry {
	if isHotplug(name) { // A directory such as /dev or /dev/serial, in which devices come and go, has globs of its own.
		return entriesFor(hotplugGlobs(name)...)
	}
	literal := fswatch.Literal(name) // This escapes any wildcard in the name.
	return entriesFor(literal, path.Join(literal, "*"), path.Join(literal, "*/*"))
}

func entriesFor(globs ...string) (entries []policy.Entry) {
	for _, glob := range globs {
		entries = append(entries, policy.Entry{Paths: []policy.Path{{Path: glob}}})
	}
	return entries
}

// Host is what a node has said in answer to a probe.
type Host struct {
	Node *corev1.Node

	// resources and hardware are from the node's report: the resources that it serves now, and all of its hardware.
	resources []v1alpha1.Resource
	hardware  []v1alpha1.Hardware
	// paths maps each path of the probe to what it leads to.
	paths map[string]target
	// usb lists each USB device and interface, with its files.
	usb []v1alpha1.Device
	// byID and byPath map a device file to udev's link to that file.
	byID, byPath map[string]string
}

// A target is what a path leads to on a host.
type target struct {
	// files are device files, with links resolved. The list is empty if the path is missing, or is not a device.
	files       []string
	isDirectory bool
	isDisk      bool
}

// Host decodes a node's answer to the probe. It fails if the node cannot answer, or would refuse a policy for a device's path.
func (p *Probe) Host(node *corev1.Node, answer preview.Answer) (*Host, error) {
	if answer.Problem != "" {
		return nil, fmt.Errorf("node %s: %s", node.Name, answer.Problem)
	}
	h := &Host{
		Node:      node,
		resources: answer.Report.Status.Resources,
		hardware:  answer.Report.Status.Hardware,
		paths:     map[string]target{},
		usb:       devicesOf(answer, usbProbe),
		byID:      linksOf(answer, byIDProbe),
		byPath:    linksOf(answer, byPathProbe),
	}
	for i, name := range p.paths {
		for _, refusal := range answer.Refusals {
			reason, isAboutPath := strings.CutPrefix(refusal, "DevicePolicy "+pathProbe(i)+": ")
			if isAboutPath && looksLikeDevice(name) { // A path unlike a device's may be ordinary data, which needs no policy.
				return nil, fmt.Errorf("node %s would refuse a policy for %s: %s", node.Name, name, reason)
			}
		}
		h.paths[name] = targetOf(name, devicesOf(answer, pathProbe(i)))
	}
	return h, nil
}

func devicesOf(answer preview.Answer, policyName string) []v1alpha1.Device {
	for _, r := range answer.Resources {
		if r.Policy == policyName {
			return r.Devices
		}
	}
	return nil
}

// linksOf maps each device file that a policy of the probe has found to the link that led to that file.
// In an answer, a device's Nodes are its files. HostPath has links resolved, and ContainerPath is the path that the policy matched.
func linksOf(answer preview.Answer, policyName string) map[string]string {
	links := map[string]string{}
	for _, d := range devicesOf(answer, policyName) {
		for _, file := range d.Nodes {
			links[file.HostPath] = file.ContainerPath
		}
	}
	return links
}

// targetOf works out what a path leads to, from the devices that its probe has found.
func targetOf(name string, devices []v1alpha1.Device) (t target) {
	for _, d := range devices {
		for _, file := range d.Nodes {
			if file.Type == directory {
				continue
			}
			if file.ContainerPath == name { // The path itself has matched, so it is a device file or a link to one.
				return target{files: []string{file.HostPath}, isDisk: file.Type == "block"}
			}
			t.isDirectory = true // The file is below the path.
			if !slices.Contains(t.files, file.HostPath) {
				t.files = append(t.files, file.HostPath)
			}
		}
	}
	return t
}

func (h *Host) hasDeviceAt(name string) bool { return len(h.paths[name].files) > 0 }

// countDevicePaths counts the paths that lead to a device.
func (h *Host) countDevicePaths() (count int) {
	for _, t := range h.paths {
		if len(t.files) > 0 {
			count++
		}
	}
	return count
}

func filesOf(d v1alpha1.Device) (files []string) {
	for _, file := range d.Nodes {
		files = append(files, file.HostPath)
	}
	return files
}

// usbFiles returns the files of the USB device or interface with an ID.
func (h *Host) usbFiles(id string) []string {
	for _, d := range h.usb {
		if d.ID == id {
			return filesOf(d)
		}
	}
	return nil
}

// usbID returns the ID of the whole USB device that a file belongs to, or "". h.usb lists interfaces too, but only a whole
// device has a file in /dev/bus/usb.
func (h *Host) usbID(file string) string {
	for _, d := range h.usb {
		if files := filesOf(d); slices.Contains(files, file) && slices.ContainsFunc(files, isRawUSB) {
			return d.ID
		}
	}
	return ""
}

// isRawUSB reports whether a file is that of a whole USB device, which libusb opens.
func isRawUSB(file string) bool { return within(file, "/dev/bus/usb") }
