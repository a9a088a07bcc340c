package hostplan

import (
	"encoding/binary"
	"os"
	"path"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/nodefit/nodefit/plugin/internal/host"
	"github.com/nodefit/nodefit/plugin/internal/live/proc"
)

// A pod may use a network card without holding its PCI function, through an interface ("link") such as a macvlan that is stacked on the
// card's own link. Unbinding the function would destroy the pod's link. Only the pod's network namespace shows such a link, so this file
// enters each namespace and lists its links over netlink.

// readStacked notes the functions on whose link a pod has stacked a link of its own.
func (h *facts) readStacked(root host.Root) {
	parents := parentsInPods(root)
	if len(parents) == 0 {
		return
	}
	reader := root.Reader()
	names, _ := reader.List("/sys/class/net")
	for _, name := range names {
		if index, _ := reader.Number(path.Join("/sys/class/net", name, "ifindex")); slices.Contains(parents, index) {
			h.markStacked(root, name)
		}
	}
}

// markStacked marks the function of a host's link, and the functions of the links beneath that link, such as a bond's members.
func (h *facts) markStacked(root host.Root, link string) {
	dir := root.Link("/sys/class/net/" + link)
	markFunctionsAbove(h.stacked, dir, true) // This sets h.stacked[address] to true for each PCI address in the path.
	entries, _ := root.Reader().List(dir)
	for _, entry := range entries {
		if lower, found := strings.CutPrefix(entry, "lower_"); found {
			h.markStacked(root, lower)
		}
	}
}

// parentsInPods returns the ifindex of each link on which a link in a pod is stacked. It skips a namespace that cannot be entered, such as
// one that is being made or removed. nodefit-plugin cannot enter them, but unlike nodefit-setup it makes plans only for previews.
func parentsInPods(root host.Root) (parents []int) {
	_ = proc.OnSpareThread(func() error {
		for _, dir := range []string{"/run/netns", "/run/docker/netns"} {
			names, _ := root.Reader().List(dir)
			for _, name := range names {
				parents = append(parents, parentsIn(root.Local(path.Join(dir, name)))...)
			}
		}
		return nil
	})
	return parents
}

// parentsIn is [parentsInPods] for the one network namespace at a file. It leaves the thread in that namespace.
func parentsIn(file string) (parents []int) {
	namespace, err := os.OpenFile(file, os.O_RDONLY|unix.O_NONBLOCK|unix.O_NOFOLLOW, 0)
	if err != nil {
		return nil
	}
	defer namespace.Close()
	if unix.Setns(int(namespace.Fd()), unix.CLONE_NEWNET) != nil {
		return nil
	}
	links, _ := syscall.NetlinkRIB(unix.RTM_GETLINK, unix.AF_UNSPEC)
	messages, _ := syscall.ParseNetlinkMessage(links)
	for i := range messages {
		if parent := parentOf(&messages[i]); parent != 0 {
			parents = append(parents, parent)
		}
	}
	return parents
}

// parentOf returns the index of the link in another namespace on which a link is stacked, or 0.
func parentOf(link *syscall.NetlinkMessage) (parent int) {
	var kind string
	var isElsewhere bool
	attributes, _ := syscall.ParseNetlinkRouteAttr(link) // The message that ends the list has none.
	for _, a := range attributes {
		switch a.Attr.Type &^ unix.NLA_F_NESTED {
		case unix.IFLA_LINK:
			parent = int(binary.NativeEndian.Uint32(a.Value))
		case unix.IFLA_LINK_NETNSID:
			isElsewhere = true
		case unix.IFLA_LINKINFO: // Its value starts with the nested attribute IFLA_INFO_KIND: a header, and then text such as "macvlan".
			kind = unix.ByteSliceToString(a.Value[min(len(a.Value), unix.SizeofRtAttr):])
		}
	}
	if !isElsewhere || !slices.Contains([]string{"macvlan", "macvtap", "ipvlan", "ipvtap", "ipoib", "vlan"}, kind) {
		return 0
	}
	return parent
}
