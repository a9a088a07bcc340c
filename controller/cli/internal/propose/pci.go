package propose

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/nodefit/nodefit/api/policy"
	"github.com/nodefit/nodefit/api/v1alpha1"
)

// pciClasses names the PCI classes that are useful to pods, by their leading digits.
var pciClasses = map[string]string{"02": "network function", "03": "GPU", "0b40": "co-processor", "12": "accelerator"}

// The leading digits of some PCI classes.
const (
	pciStorage = "01"
	pciNetwork = "02"
	pciDisplay = "03"
)

// gpuShares lets several containers transcode or compute at once, as a render node allows.
const gpuShares = 10

// pciKind returns the policy to propose for a PCI function. A deviceKind is such a policy together with the pieces of hardware (units)
// that it would serve. This one has a single unit, and the caller merges kinds of the same name.
// function holds the attributes from the node's pci.device feature, and reported is the function's item in the node's NodeDevices.
func pciKind(function map[string]string, reported v1alpha1.Hardware) *deviceKind {
	vendor, device, class, driver := function["vendor"], function["device"], function["class"], function["driver"]
	vfio := function["vfio"] == "true"
	selector := &policy.PCI{Vendors: []policy.HexID{policy.HexID(vendor)}, Devices: []policy.HexID{policy.HexID(device)}}
	className := usefulClass(class)
	// These drivers exist to hand a function of any class to a program. apex drives Google's Coral accelerator.
	hasUserspaceDriver := driver == "apex" || vfio || strings.Contains(driver, "uio")
	k := &deviceKind{
		name:         "pci-" + vendor + "-" + device,
		hardware:     fmt.Sprintf("PCI %s %s:%s", cmp.Or(className, "function"), vendor, device),
		product:      reported.Name,
		spec:         policy.Spec{Devices: []policy.Entry{{PCI: selector}}},
		units:        []unit{{place: function["address"]}},
		usefulToPods: className != "" || hasUserspaceDriver,
	}
	if driver != "" {
		selector.Drivers = []string{driver}
		k.name += "-" + strings.ReplaceAll(driver, "_", "-")
		k.hardware += " under " + driver
	}
	if vfio && !strings.Contains(k.name, "vfio") { // Tell a vGPU from its GPU, whose IDs and driver it may share.
		k.name += "-vfio"
		k.hardware += ", through VFIO"
	}
	k.name = strings.ToLower(k.name)

	k.chooseFiles(class, driver, vfio, reported.Files)
	k.notes = pciNotes(class, driver, vfio)
	return k
}

// chooseFiles sets which of a PCI function's device files a pod gets. files are those that the function has now.
func (k *deviceKind) chooseFiles(class, driver string, vfio bool, files []string) {
	entry := &k.spec.Devices[0]
	// Expose only a GPU's render node: its other files drive the host's console. A GPU with no render node is left to the host.
	hasRenderNode := slices.ContainsFunc(files, func(file string) bool { return strings.HasPrefix(file, "/dev/dri/renderD") })
	if hasRenderNode {
		entry.Expose = []policy.NodeKind{policy.NodeRender} // In these names, a node is a device file.
		k.spec.Shares = new(int32(gpuShares))
	} else if strings.HasPrefix(class, pciDisplay) && !vfio {
		k.usefulToPods = false
	}
	if driver == "amdgpu" {
		entry.ExtraPaths = []policy.Path{{Path: "/dev/kfd", Optional: true}} // for ROCm
	}
	if strings.HasPrefix(class, pciStorage) && !vfio {
		entry.Expose = []policy.NodeKind{policy.NodeStorage}
	}
}

// usefulClass returns the name of a class that is useful to pods, or "".
func usefulClass(class string) string {
	for digits, name := range pciClasses {
		if strings.HasPrefix(class, digits) {
			return name
		}
	}
	return ""
}

// pciNotes returns what the user must know before a pod can use a PCI function.
func pciNotes(class, driver string, vfio bool) []string {
	switch {
	case driver == "":
		return []string{"It is unhealthy until a driver is bound."}
	case vfio: // The notes below do not apply to a function that is handed over through VFIO.
		return nil
	case driver == "nvidia":
		return []string{"This hands over the render node alone. CUDA needs NVIDIA's own device plugin."}
	case strings.HasPrefix(class, pciNetwork):
		return []string{"A CNI must move its link into the pod. One that has an address, a route or VFs is never offered."}
	}
	return nil
}
