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

// usefulClass returns the name of a class that is useful to pods, or "".
func usefulClass(class string) string {
	for digits, name := range pciClasses {
		if strings.HasPrefix(class, digits) {
			return name
		}
	}
	return ""
}

// pciKind returns the kind of a PCI function, from its instance of the pci.device feature and its item in the node's list of hardware.
func pciKind(function map[string]string, reported v1alpha1.Hardware) *kind {
	vendor, device, class, driver := function["vendor"], function["device"], function["class"], function["driver"]
	vfio := function["vfio"] == "true"
	selector := &policy.PCI{Vendors: []policy.HexID{policy.HexID(vendor)}, Devices: []policy.HexID{policy.HexID(device)}}
	className := usefulClass(class)
	// These drivers exist to hand a function of any class to a program. apex is the Coral's driver.
	hasUserspaceDriver := driver == "apex" || vfio || strings.Contains(driver, "uio")
	k := &kind{
		name:     "pci-" + vendor + "-" + device,
		hardware: fmt.Sprintf("PCI %s %s:%s", cmp.Or(className, "function"), vendor, device),
		product:  reported.Name,
		spec:     policy.Spec{Devices: []policy.Entry{{PCI: selector}}},
		units:    []unit{{place: function["address"]}},
		forPods:  className != "" || hasUserspaceDriver,
	}
	if driver != "" {
		selector.Drivers = []string{driver}
		k.name += "-" + strings.ReplaceAll(driver, "_", "-")
		k.hardware += " under " + driver
	}
	if vfio && !strings.Contains(k.name, "vfio") { // A vGPU may have the IDs and the driver of its GPU.
		k.name += "-vfio"
		k.hardware += ", through VFIO"
	}
	k.name = strings.ToLower(k.name)

	entry := &k.spec.Devices[0]
	// Expose only a GPU's render node: its other files drive the host's console. A GPU with no render node is left to the host.
	hasRenderNode := slices.ContainsFunc(reported.Files, func(file string) bool { return strings.HasPrefix(file, "/dev/dri/renderD") })
	if hasRenderNode {
		entry.Expose = []policy.NodeKind{policy.NodeRender}
		k.spec.Shares = new(int32(gpuShares))
	} else if strings.HasPrefix(class, pciDisplay) && !vfio {
		k.forPods = false
	}
	if driver == "amdgpu" {
		entry.ExtraPaths = []policy.Path{{Path: "/dev/kfd", Optional: true}} // for ROCm
	}
	if strings.HasPrefix(class, pciStorage) && !vfio {
		entry.Expose = []policy.NodeKind{policy.NodeStorage}
	}
	k.notes = pciNotes(class, driver, vfio)
	return k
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
