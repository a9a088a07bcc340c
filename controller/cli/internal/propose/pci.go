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

func pciKind(function map[string]string, listed v1alpha1.Hardware) *kind {
	vendor, device, class, driver := function["vendor"], function["device"], function["class"], function["driver"]
	vfio := function["vfio"] == "true"
	selector := &policy.PCI{Vendors: []policy.HexID{policy.HexID(vendor)}, Devices: []policy.HexID{policy.HexID(device)}}
	what := usefulClass(class)
	k := &kind{
		name:     "pci-" + vendor + "-" + device,
		hardware: fmt.Sprintf("PCI %s %s:%s", cmp.Or(what, "function"), vendor, device),
		product:  listed.Name,
		spec:     policy.Spec{Devices: []policy.Entry{{PCI: selector}}},
		units:    []unit{{place: function["address"]}},
		// These drivers exist to hand a function of any class to a program. apex is the Coral's driver.
		forPods: what != "" || driver == "apex" || vfio || strings.Contains(driver, "uio"),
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
	hasRenderNode := slices.ContainsFunc(listed.Files, func(file string) bool { return strings.HasPrefix(file, "/dev/dri/renderD") })
	if hasRenderNode {
		entry.Expose, k.spec.Shares = []policy.NodeKind{policy.NodeRender}, new(int32(gpuShares))
	} else if strings.HasPrefix(class, pciDisplay) && !vfio {
		k.forPods = false
	}
	if driver == "amdgpu" {
		entry.ExtraPaths = []policy.Path{{Path: "/dev/kfd", Optional: true}} // for ROCm
	}
	if strings.HasPrefix(class, pciStorage) && !vfio {
		entry.Expose = []policy.NodeKind{policy.NodeStorage}
	}

	switch {
	case driver == "":
		k.notes = []string{"It is unhealthy until a driver is bound."}
	case vfio: // The notes below do not apply to a function that is handed over through VFIO.
	case driver == "nvidia":
		k.notes = []string{"This hands over the render node alone. CUDA needs NVIDIA's own device plugin."}
	case strings.HasPrefix(class, pciNetwork):
		k.notes = []string{"A CNI must move its link into the pod. One that has an address, a route or VFs is never offered."}
	}
	return k
}
