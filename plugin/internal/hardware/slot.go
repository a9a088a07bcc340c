package hardware

import (
	"path"
	"slices"
	"strings"

	"github.com/nodefit/nodefit/plugin/internal/host"
)

// The kernel numbers device files in order of discovery, so a GPU's renderD128 may be renderD129 after a reboot. This file finds the
// hardware that a file belongs to, and a name for the file within that hardware, called its slot, which survives such renumbering.

// slotOf returns the slot of the device file at sysPath, which is unique within the hardware at hardwareDir. Where the kernel's conventions
// allow, it leaves out the number that depends on the order of discovery: renderD128 becomes renderD, video4 with the index 0 becomes
// video0, and pcmC2D0p becomes pcmCD0p. Otherwise the slot is the kernel's name.
func (r *Resolver) slotOf(sysPath, hardwareDir string) string {
	name := path.Base(sysPath)
	shorten, parent := r.conventionOf(sysPath)
	belongsDirectly := parent == hardwareDir || host.Stem(parent) == "virtio" // A virtio device is one level below its PCI function.
	if shorten == nil || !belongsDirectly {
		return name
	}
	// Use the short name only if no sibling shortens to the same.
	slot := shorten(name)
	siblings, _ := r.view.Root().Reader().List(path.Dir(sysPath))
	for _, other := range siblings {
		if other != name && shorten(other) == slot {
			return name
		}
	}
	return slot
}

// singleClasses are the sysfs classes in which hardware usually has just one file of each kind, such as card0 and renderD128. So their
// names stay unique when host.Stem removes the digits.
var singleClasses = []string{"drm", "accel", "nvme", "apex", "infiniband_verbs", "vfio-dev"}

// conventionOf returns a function that shortens the names of a device file and its siblings, and the sysfs directory of their parent
// device. The function is nil if the kernel has no convention for such files.
func (r *Resolver) conventionOf(sysPath string) (shorten func(name string) string, parent string) {
	reader, dir := r.view.Root().Reader(), path.Dir(sysPath)
	switch {
	case host.Stem(sysPath) == "media": // It has no class directory.
		return host.Stem, dir
	case slices.Contains(singleClasses, path.Base(dir)):
		return host.Stem, path.Dir(dir)
	case path.Base(dir) == "video4linux":
		byIndex := func(name string) string { return host.Stem(name) + reader.Optional(path.Join(dir, name, "index")) }
		return byIndex, path.Dir(dir)
	case path.Base(path.Dir(dir)) == "sound": // The file is in the directory of its card, as in sound/card2/pcmC2D0p.
		// If the hardware has several cards, only the card's number tells their files apart, so it must stay.
		if cards, _ := reader.List(path.Dir(dir)); len(cards) == 1 {
			card := "C" + strings.TrimPrefix(path.Base(dir), "card") // C2
			withoutCard := func(name string) string { return strings.Replace(name, card, "C", 1) }
			return withoutCard, path.Dir(path.Dir(dir))
		}
	}
	return nil, ""
}

// ParentDir returns the sysfs directory of the hardware that a device file belongs to: the
// nearest USB device or PCI function, or else the device that it hangs from. A virtual device
// has none, except for a sound card, whose files belong together.
func (r *Resolver) ParentDir(sysPath string) string {
	if anchor := host.AnchorOf(sysPath); anchor != "" { // The anchor is the nearest USB device or PCI function.
		return anchor
	}
	parts := strings.Split(sysPath, "/")
	// A sound file is at least two steps below its class directory, as in sound/card2/pcmC2D0p.
	isSoundClass := func(i int) bool { return parts[i] == "sound" && i+2 < len(parts) }
	if sysPath == "" || isVirtual(sysPath) {
		if i := slices.Index(parts, "sound"); i >= 0 && isSoundClass(i) {
			return strings.Join(parts[:i+2], "/") // /sys/devices/virtual/sound/card2
		}
		return ""
	}
	// Input and sound files lie two levels below their class directory, as in <parent>/input/input3/event3.
	// Search from the end for that directory, since a board's sound device may itself be called "sound".
	for i, part := range slices.Backward(parts) {
		if part == "input" || isSoundClass(i) {
			return strings.Join(parts[:i], "/")
		}
	}
	// A member of a bus, such as media0, has no class directory between it and its parent.
	if host.Stem(sysPath) == "media" || strings.HasPrefix(r.view.Root().Link(sysPath+"/subsystem"), "/sys/bus/") {
		return path.Dir(sysPath)
	}
	return path.Dir(path.Dir(sysPath)) // The usual layout is <parent>/<class>/<name>.
}

func isVirtual(sysPath string) bool { return strings.HasPrefix(sysPath, "/sys/devices/virtual/") }
