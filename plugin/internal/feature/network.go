package feature

import (
	"path"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/nodefit/nodefit/plugin/internal/host"
)

const netClass = "/sys/class/net"

// networkReaders lists the features that describe network interfaces ("links"): network.device for those with hardware, and network.virtual
// for the others. Both go through /sys/class/net, and each read function returns nil for a link of the other kind.
// Each entry has the feature's name, the kind of change to the host after which it is read again, and the function that reads it.
func networkReaders() []featureReader {
	return []featureReader{
		{"network.device", host.ChangeNetwork, func(r *reading) Feature {
			return Feature{Instances: r.readInstances(netClass, readPhysicalLink)}
		}},
		{"network.virtual", host.ChangeNetwork, func(r *reading) Feature {
			return Feature{Instances: r.readInstances(netClass, readVirtualLink)}
		}},
	}
}

// readPhysicalLink returns the attributes of the link at a sysfs directory, or nil if the link has no hardware or is gone.
func readPhysicalLink(r host.Reader, dir string) map[string]string {
	opened, found := r.Open(dir)
	if !found {
		return nil
	}
	defer opened.Close()
	if !opened.Has("device") {
		return nil
	}
	link := attributesIn(opened, "device/sriov_totalvfs", "operstate", "speed")
	if opened.Has("device/sriov_numvfs") {
		// Count the symlinks to the virtual functions instead of reading this attribute, which takes the device's lock and so may hang.
		link["sriov_numvfs"] = strconv.Itoa(opened.CountVFs("device"))
	}
	// Every link has an MTU. So reading the MTU last shows whether the link was removed during the reads above.
	if mtu, found := opened.Word("mtu"); found {
		link["mtu"] = mtu
	} else if isBeingRemoved(r, dir) {
		return nil
	}
	return link
}

// readVirtualLink returns the attributes of the link at a sysfs directory. It returns nil for a link with hardware, for bonding_masters,
// which is a file and no link, and for a pod's link, which would change the feature with every pod.
func readVirtualLink(r host.Reader, dir string) map[string]string {
	if path.Base(dir) == "bonding_masters" || hasHardware(r, dir) || isPodLink(r, dir) {
		return nil
	}
	link := readAttributes(r, dir, "operstate", "speed", "mtu")
	if isBeingRemoved(r, dir) {
		return nil
	}
	return link
}

// isBeingRemoved reports whether a link's attributes have stopped answering. Callers drop such a link, since its missing attributes
// may have made it look like another kind.
func isBeingRemoved(r host.Reader, dir string) bool {
	if !r.Root.Exists(dir) {
		return true
	}
	// While the kernel removes a link, its attributes still exist but cannot be read. Optional then returns "".
	return r.Root.Exists(dir+"/ifindex") && r.Optional(dir+"/ifindex") == ""
}

func hasHardware(r host.Reader, dir string) bool { return r.Root.Exists(dir + "/device") }

// isPodLink reports whether a virtual link is one end of a veth or netkit pair.
func isPodLink(r host.Reader, dir string) bool {
	if strings.HasPrefix(path.Base(dir), "veth") {
		return true
	}
	if driver, known := linkDriver(r, dir); known {
		return driver == "veth" || driver == "netkit"
	}
	return looksLikePair(r, dir)
}

// looksLikePair guesses from sysfs, which does not name a link's kind, whether a link is one end of a veth or netkit pair. Such an end
// refers to another link (iflink), is Ethernet, and has no DEVTYPE. Unlike a macvlan, it is not stacked on that other link (lower_*).
func looksLikePair(r host.Reader, dir string) bool {
	const ethernet = "1"
	peer := r.Optional(dir + "/iflink")
	if peer == "" || peer == "0" || peer == r.Optional(dir+"/ifindex") {
		return false
	}
	if r.Optional(dir+"/type") != ethernet || strings.Contains(r.Optional(dir+"/uevent"), "DEVTYPE=") {
		return false
	}
	entries, _ := r.Root.Reader().List(dir)
	for _, entry := range entries {
		if strings.HasPrefix(entry, "lower_") {
			return false
		}
	}
	return true
}

// linkDriver asks the kernel for a link's driver, as ethtool -i does. It asks only if dir is on a real sysfs, since the running kernel
// knows nothing of the links in a copied or fake host root.
func linkDriver(r host.Reader, dir string) (driver string, known bool) {
	var filesystem unix.Statfs_t
	if unix.Statfs(r.Root.Local(dir), &filesystem) != nil || filesystem.Type != unix.SYSFS_MAGIC {
		return "", false
	}
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return "", false
	}
	defer func() { _ = unix.Close(socket) }()
	info, err := unix.IoctlGetEthtoolDrvinfo(socket, path.Base(dir))
	if err != nil {
		return "", false
	}
	return unix.ByteSliceToString(info.Driver[:]), true
}
