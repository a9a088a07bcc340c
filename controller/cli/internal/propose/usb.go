package propose

import (
	"fmt"
	"slices"
	"strings"

	"github.com/nodefit/nodefit/api/policy"
	"github.com/nodefit/nodefit/internal/deviceid"
)

type usbID struct{ vendor, product string }

// usbDevice is one physical device. The usb.device feature has one instance for each of its classes.
type usbDevice struct {
	usbID
	port, serial string
	classes      []string
}

var (
	// coral is the USB Coral before and after its first user has loaded its firmware.
	coral = []usbID{{"1a6e", "089a"}, {"18d1", "9302"}}
	// serialBridges have one port: CP210x, CH340, FT232R, FT-X and PL2303.
	serialBridges = []usbID{{"10c4", "ea60"}, {"1a86", "7523"}, {"0403", "6001"}, {"0403", "6015"}, {"067b", "2303"}}
	// multiPortBridges have a port on each interface: FT2232, FT4232, CP2105 and CP2108.
	multiPortBridges = []usbID{{"0403", "6010"}, {"0403", "6011"}, {"10c4", "ea70"}, {"10c4", "ea71"}}

	usbClasses = map[string]string{
		"01": "audio device", "02": "communications device", "03": "input device", "07": "printer", "08": "disk",
		"09": "hub", "0b": "smart card reader", "0e": "camera", "e0": "wireless controller",
	}
)

func usbKinds(instances []map[string]string) map[string]*kind {
	var devices []*usbDevice
	for _, i := range instances {
		s := usbDevice{usbID{i["vendor"], i["device"]}, i["port"], i["serial"], nil}
		if n := len(devices); n == 0 || devices[n-1].usbID != s.usbID || devices[n-1].port != s.port || devices[n-1].serial != s.serial {
			devices = append(devices, &s)
		}
		last := devices[len(devices)-1]
		last.classes = append(last.classes, i["class"])
	}

	kinds := map[string]*kind{}
	for _, s := range devices {
		k := s.kind()
		if known := kinds[k.name]; known != nil {
			k = known
			k.notes = []string{"These are pooled. To tell them apart, make a policy for each, with serials or ports under usb."}
		}
		usual, twin := deviceid.USBNames(s.serial, s.port)
		u := unit{place: s.port, names: []string{twin}}
		// Of two devices with the same serial, the first to appear gets the usual name. If they are different
		// products, that name could be either's, so it is not used.
		if !slices.ContainsFunc(devices, func(o *usbDevice) bool { return o.serial == s.serial && o.usbID != s.usbID }) {
			u.names = append(u.names, usual)
		}
		k.units, kinds[k.name] = append(k.units, u), k
	}
	return kinds
}

func (s *usbDevice) kind() *kind {
	k := &kind{
		name: strings.ToLower("usb-" + s.vendor + "-" + s.product), forPods: s.classes[0] != "09",
		spec: policy.Spec{Devices: []policy.Entry{s.entry()}},
	}
	what, known := usbClasses[s.classes[0]]
	switch {
	case slices.Contains(coral, s.usbID):
		k.name, k.hardware, k.spec.Devices = "coral", "USB Coral", []policy.Entry{coral[0].entry(), coral[1].entry()}
		return k
	case slices.Contains(serialBridges, s.usbID):
		what = "serial bridge"
		k.spec.Devices[0].Expose, k.spec.Devices[0].ContainerPath = []policy.NodeKind{policy.NodeTTY}, "/dev/"+k.name
	case slices.Contains(multiPortBridges, s.usbID):
		what = "serial adapter with several ports"
		k.spec.Devices[0].Expose, k.spec.Devices[0].ContainerPath = []policy.NodeKind{policy.NodeTTY}, "/dev/"+k.name
		for n := range int32(len(s.classes)) {
			k.spec.Devices[0].USB.Interfaces = append(k.spec.Devices[0].USB.Interfaces, n)
		}
	case !slices.ContainsFunc(s.classes, func(class string) bool { return class != "08" }):
		k.forPods = false // A block entry serves a disk better.
	case !known:
		what = "device"
	}
	k.hardware = fmt.Sprintf("USB %s %s:%s", what, s.vendor, s.product)
	return k
}

// narrow limits a kind's policy to its own ports, if it would otherwise select a device that the host needs.
func (k *kind) narrow(all instances, needed map[string]bool) {
	selector := k.spec.Devices[0].USB
	if slices.ContainsFunc(all, func(i map[string]string) bool {
		return needed[i["port"]] && selector.Vendors[0].Is(i["vendor"]) && selector.Products[0].Is(i["device"])
	}) {
		for _, u := range k.units {
			selector.Ports = append(selector.Ports, u.place)
		}
	}
}

func (id usbID) entry() policy.Entry {
	return policy.Entry{USB: &policy.USB{Vendors: []policy.HexID{policy.HexID(id.vendor)}, Products: []policy.HexID{policy.HexID(id.product)}}}
}
