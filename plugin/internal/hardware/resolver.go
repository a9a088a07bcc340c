package hardware

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"github.com/nodefit/nodefit/plugin/internal/host"
)

// Resolver gives keys to the hardware in one snapshot of the host. It reads a bus only when a question needs it.
type Resolver struct {
	view   *host.View
	issued []USBName
	// units has keys by ID. It is nil until it is needed.
	units map[string]Key

	usb   *usbIndex
	pci   *PCIIndex
	disks *diskIndex
	// doors has the sysfs directory that each of some files leads to. See [Resolver.doorOf].
	doors map[id]string
	// auxiliaries is that of [Resolver.auxiliaryDirs].
	auxiliaries map[string]string
	// marks are those of [Resolver.ReviewMarks]. held has the volumes that it was given, each with [Holding.FromPool].
	marks Marks
	held  map[string]bool
}

// NewResolver returns a Resolver under which USB devices keep the names that they were issued.
func NewResolver(view *host.View, issued []USBName) *Resolver {
	return &Resolver{view: view, issued: issued, doors: map[id]string{}}
}

// KeyOf returns the key of a device file or directory. It returns false while the file's USB
// device or disk is being added or removed, or cannot be read.
func (r *Resolver) KeyOf(file host.File) (Key, bool) {
	key, known := r.identify(file)
	if dir := r.doorOf(file); known && dir != "" {
		r.doors[key.id()] = dir
	}
	return key, known
}

func (r *Resolver) identify(file host.File) (Key, bool) {
	if key, found := r.groupKey(file); found {
		return key, true
	}
	switch anchor := host.AnchorOf(file.SysPath); {
	case file.Type != host.Char && file.Type != host.Block:
		return cmp.Or(r.keyByName(file), Key{Kind: Path, Name: file.Path}), true
	case file.SysPath == "":
		return cmp.Or(r.keyByName(file), NumberKey(file.Type, file.Major, file.Minor)), true
	case file.Type == host.Block:
		return r.volumeKey(file.SysPath)
	case host.IsUSBPort(path.Base(anchor)):
		key, known := r.usbIndex().files[file.SysPath]
		return r.underItsDisk(key, file), known
	default:
		key := r.charKey(file, anchor)
		if partition := r.partitionOf(file.SysPath); partition.Kind != "" {
			key = partition.child(key.Kind, key.Name)
		}
		return key, true
	}
}

// keyByName finds a USB device's file that /sys/dev does not list, as in a copy of sysfs.
func (r *Resolver) keyByName(file host.File) Key {
	if file.Type == host.Directory || host.KindOf(file.Path) == "" {
		return Key{}
	}
	return r.usbIndex().files[file.Path]
}

// underItsDisk makes a file such as /dev/sg0 a part of the disk that it leads to.
func (r *Resolver) underItsDisk(key Key, file host.File) Key {
	if disks := r.DisksOf(file); len(disks) == 1 && path.Base(path.Dir(file.SysPath)) != "nvme" && !strings.HasSuffix(file.SysPath, "rpmb") {
		if disk, known := r.DiskKey(disks[0]); known {
			return disk.child(key.Kind, cmp.Or(key.Name, disk.Name+"/"+path.Base(path.Dir(file.SysPath))))
		}
	}
	return key
}

// charKey returns the key of a character device that is not on USB.
func (r *Resolver) charKey(file host.File, anchor string) Key {
	if key := r.underItsDisk(Key{Kind: File}, file); key.Name != "" {
		return key
	}
	owner := r.ParentDir(file.SysPath)
	if owner == "" || isVirtual(file.SysPath) {
		return NumberKey(file.Type, file.Major, file.Minor)
	}
	if anchor == "" {
		return Key{Kind: File, Name: strings.TrimPrefix(owner, "/sys/devices/") + "/" + r.slotOf(file.SysPath, owner)}
	}
	if sub := r.subdeviceKey(file.SysPath, anchor); sub.Kind != "" {
		return sub.child(File, sub.Name+"/"+host.Stem(file.SysPath))
	}
	function, _ := r.anchorKey(anchor)
	return function.child(File, function.Name+"/"+r.slotOf(file.SysPath, owner))
}

// slotOf returns a name for a device file that is unique within the hardware at owner. Where the
// kernel's conventions allow, it leaves out the number that depends on the order of discovery.
func (r *Resolver) slotOf(sysPath, owner string) string {
	reader, name := r.view.Root().Reader(), path.Base(sysPath)
	dir := path.Dir(sysPath)
	classDir := dir
	var short func(name string) string
	switch stem := host.Stem(name); {
	case stem == "media":
		short, classDir = host.Stem, sysPath
	case slices.Contains([]string{"drm", "accel", "nvme", "apex", "infiniband_verbs", "vfio-dev"}, path.Base(dir)):
		short = host.Stem
	case path.Base(dir) == "video4linux":
		short = func(name string) string { return host.Stem(name) + reader.Optional(path.Join(dir, name, "index")) }
	case path.Base(path.Dir(dir)) == "sound":
		if cards, _ := reader.List(path.Dir(dir)); len(cards) == 1 {
			classDir = path.Dir(dir)
			short = func(name string) string {
				return strings.Replace(name, "C"+strings.TrimPrefix(path.Base(dir), "card"), "C", 1)
			}
		}
	}
	if holder := path.Dir(classDir); short == nil || holder != owner && host.Stem(holder) != "virtio" {
		return name
	}
	siblings, _ := reader.List(dir)
	slot := short(name)
	if slices.ContainsFunc(siblings, func(other string) bool { return other != name && short(other) == slot }) {
		return name
	}
	return slot
}

// ParentDir returns the sysfs directory of the hardware that a device file belongs to: the
// nearest USB device or PCI function, or else the device that it hangs from. A virtual device
// has none, except for a sound card, whose files belong together.
func (r *Resolver) ParentDir(sysPath string) string {
	if anchor := host.AnchorOf(sysPath); anchor != "" {
		return anchor
	}
	parts := strings.Split(sysPath, "/")
	if i := slices.Index(parts, "sound"); i >= 0 && i+2 < len(parts) && isVirtual(sysPath) {
		return strings.Join(parts[:i+2], "/")
	}
	if sysPath == "" || isVirtual(sysPath) {
		return ""
	}
	// The last of these is the class directory. A board's sound device may itself be called "sound".
	for i, part := range slices.Backward(parts) {
		if part == "input" || part == "sound" && i+2 < len(parts) {
			return strings.Join(parts[:i], "/")
		}
	}
	// A member of a bus, such as media0, has no class directory between it and its parent.
	if host.Stem(sysPath) == "media" || strings.HasPrefix(r.view.Root().Link(sysPath+"/subsystem"), "/sys/bus/") {
		return path.Dir(sysPath)
	}
	return path.Dir(path.Dir(sysPath))
}

func isVirtual(sysPath string) bool { return strings.HasPrefix(sysPath, "/sys/devices/virtual/") }

// anchorKey returns the key of what [host.AnchorOf] returned, and false for a USB device that has not been read.
func (r *Resolver) anchorKey(anchor string) (Key, bool) {
	switch name := path.Base(anchor); {
	case anchor == "":
		return Key{}, true
	case host.IsPCIAddress(name):
		return r.PCI().Key(name), true
	default:
		usb, known := r.usbIndex().names[name]
		return usb.Key(), known
	}
}

type usbIndex struct {
	devices []host.USBDevice
	names   map[string]USBName // by port
	byName  map[string]*host.USBDevice
	// files has the keys of the devices' files, both by sysfs directory and by path.
	files map[string]Key
}

func (r *Resolver) usbIndex() *usbIndex {
	if r.usb == nil {
		devices, _ := r.view.USB() // On an error these are the last known; the USB feature reports it.
		r.usb = &usbIndex{devices, nameUSBDevices(devices, r.issued), map[string]*host.USBDevice{}, map[string]Key{}}
		for i := range devices {
			r.usb.byName[r.usb.names[devices[i].Port].Name] = &devices[i]
			for _, file := range devices[i].Char {
				key := r.usb.names[devices[i].Port].FileKey(file.Slot)
				r.usb.files[file.SysPath], r.usb.files[file.Name] = key, key
			}
		}
	}
	return r.usb
}

// USBDevices returns the USB devices in order of port.
func (r *Resolver) USBDevices() []host.USBDevice { return r.usbIndex().devices }

// USBName returns the name of a USB device.
func (r *Resolver) USBName(d *host.USBDevice) USBName { return r.usbIndex().names[d.Port] }

// Serial returns the serial number of the disk or USB device that a key is part of, or "".
func (r *Resolver) Serial(key Key) string {
	if disk := r.Disk(key); disk != nil && disk.Serial != "" {
		return disk.Serial
	}
	return r.USBSerial(key)
}

// USBSerial returns the serial number of the USB device that a key is part of, or "".
func (r *Resolver) USBSerial(key Key) string {
	if usb := r.USBDevice(key); usb != nil {
		return usb.Serial
	}
	return ""
}

// USBNames returns what is known of each name: how its device is now, or else how it was last seen.
func (r *Resolver) USBNames() map[string]USBName {
	names := map[string]USBName{}
	for _, name := range r.issued {
		names[name.Name] = name
	}
	if r.usb != nil {
		for _, name := range r.usb.names {
			names[name.Name] = name
		}
	}
	return names
}

// USBDevice returns the USB device that a key is part of, or nil.
func (r *Resolver) USBDevice(key Key) *host.USBDevice {
	if usb := key.Ancestor(USB); usb.Kind != "" {
		return r.usbIndex().byName[usb.Name]
	}
	return nil
}
