package plugin_test

import (
	"fmt"
	"strings"
	"testing"
)

// A copy of sysfs, or a tree made by hand, has no uevent files and few symlinks.
func TestScanReadsATreeMadeByHand(t *testing.T) {
	t.Parallel()
	const usb, pci = "/sys/bus/usb/devices/", "/sys/bus/pci/devices/"
	r := newRig(t)
	h := r.host
	h.Attributes(usb+"1-1", map[string]string{"idVendor": "10C4", "idProduct": "ea60", "serial": "A", "busnum": "1", "devnum": "4"})
	h.Dir(usb + "1-1:1.0/ttyUSB3/tty/ttyUSB3")
	h.Attributes("/sys/devices/usb1/1-2", map[string]string{"idVendor": "046d", "idProduct": "0825"})
	h.Attributes("/sys/devices/usb1/1-2/1-2:1.0", map[string]string{"bInterfaceClass": "0e"})
	h.Dir("/sys/devices/usb1/1-2/1-2:1.0/video4linux/video0")
	h.Symlink(usb+"1-2", h.Path("/sys/devices/usb1/1-2"))

	function := func(address, class, driver string) {
		h.Attributes(pci+address, map[string]string{"class": class, "vendor": "0x8086", "device": "0x1234"})
		h.Symlink(pci+address+"/driver", "../../drivers/"+driver)
	}
	function("0000:00:02.0", "0x030000", "i915")
	h.Dir(pci + "0000:00:02.0/drm/card1/card1-HDMI-A-1")
	h.Attributes(pci+"0000:00:02.0/drm/renderD128", map[string]string{"dev": "226:128"})
	function("0000:3b:00.0", "0x020000", "ice")
	h.File(pci+"0000:3b:00.0/sriov_numvfs", "1")
	h.Dir(pci + "0000:3b:00.0/net/ens1")
	function("0000:3b:01.0", "0x020000", "iavf")
	h.Symlink(pci+"0000:3b:01.0/physfn", "../0000:3b:00.0")
	h.DefaultRoute("eth0")
	for i, name := range strings.Fields("ttyUSB3 bus/usb/001/004 video0 dri/card1 dri/renderD128") {
		h.Char("/dev/"+name, 240, uint32(i))
	}

	r.policy("camera", `{devices: [{usb: {classes: [0e]}}]}`)
	r.policy("gpu", `{devices: [{pci: {classes: [03]}}]}`)
	r.policy("pf", `{devices: [{pci: {drivers: [ice]}}]}`)
	r.policy("stick", `{devices: [{usb: {vendors: [10c4]}}]}`)
	r.policy("vf", `{devices: [{pci: {physicalFunctions: [ens1]}}]}`)
	var got []string
	for _, resource := range r.scan().Resources {
		for _, d := range resource.Devices {
			got = append(got, fmt.Sprint(resource.Name, " ", d.ID, " ", d.Healthy, " ", d.HostPaths))
		}
	}
	r.equal(got,
		"nodefit.io/camera usb@1-2 true [/dev/video0]",
		"nodefit.io/gpu 0000:00:02.0 true [/dev/dri/card1 /dev/dri/renderD128]",
		"nodefit.io/stick usb:A true [/dev/bus/usb/001/004 /dev/ttyUSB3]",
		"nodefit.io/vf 0000:3b:01.0 true []",
	)
}
