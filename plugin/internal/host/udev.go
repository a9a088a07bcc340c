package host

import (
	"path"
	"strings"
)

// UdevData is the directory of udev's database.
const UdevData = "/run/udev/data"

// maxUdevEntry bounds one entry of that database. Those of disks, the longest, have a few KiB.
const maxUdevEntry = 64 << 10

// UdevEntry is what udev knows of a device file.
type UdevEntry struct {
	// Text is the entry as udev has stored it.
	Text string
	// Links are the paths of udev's links to the file.
	Links []string
	// Properties are those of its udev event, as KEY=value, without ACTION and SEQNUM.
	Properties []string
}

// Udev returns udev's entry for a device file, or nil. udev writes it some time after the file has appeared.
func (v *View) Udev(file File) *UdevEntry {
	if !file.IsDevice() {
		return nil
	}
	// The entry has a name such as c188:0. Watching it starts a sync when udev writes it.
	v.watch(UdevData, file.Number().Name())
	text, err := v.root.ReadFile(path.Join(UdevData, file.Number().Name()), maxUdevEntry)
	if err != nil {
		return nil
	}
	entry := &UdevEntry{Text: string(text), Properties: v.kernelProperties(file)}
	var tags []string
	for line := range strings.Lines(entry.Text) {
		kind, value, _ := strings.Cut(strings.TrimSuffix(line, "\n"), ":")
		switch kind {
		case "S": // a symlink, relative to /dev
			// The inner Join keeps ".." from leading out of /dev.
			entry.Links = append(entry.Links, path.Join("/dev", path.Join("/", value)))
		case "E": // a property
			entry.Properties = append(entry.Properties, value)
		case "I": // when udev first handled the device
			entry.Properties = append(entry.Properties, "USEC_INITIALIZED="+value)
		case "G": // a tag
			tags = append(tags, value)
		}
	}
	if len(entry.Links) > 0 {
		entry.Properties = append(entry.Properties, "DEVLINKS="+strings.Join(entry.Links, " "))
	}
	if len(tags) > 0 {
		list := ":" + strings.Join(tags, ":") + ":"
		entry.Properties = append(entry.Properties, "TAGS="+list, "CURRENT_TAGS="+list)
	}
	return entry
}

// HasUdev reports whether udev runs on the host, by the test that libudev uses.
func (v *View) HasUdev() bool { return v.root.Exists("/run/udev/control") }

// UdevIsBusy reports whether udev has events to work on, by the file that udevadm settle waits for.
func (v *View) UdevIsBusy() bool {
	v.watch("/run/udev", "queue")
	return v.root.Exists("/run/udev/queue")
}

// kernelProperties returns the properties that the kernel's own event for a file has.
func (v *View) kernelProperties(file File) []string {
	properties := []string{
		"DEVPATH=" + strings.TrimPrefix(file.SysPath, "/sys"),
		"SUBSYSTEM=" + path.Base(v.root.Link(file.SysPath+"/subsystem")),
		"DEVNAME=" + file.Path,
	}
	for line := range strings.Lines(v.root.Reader().Optional(file.SysPath + "/uevent")) {
		if !strings.HasPrefix(line, "DEVNAME=") { // The uevent file's DEVNAME lacks /dev/, so the one above replaces it.
			properties = append(properties, strings.TrimSuffix(line, "\n"))
		}
	}
	return properties
}
