package host

import (
	"maps"
	"path"
	"slices"
	"strings"
	"sync"
)

// This file finds the network interfaces (links) that the host depends on, so that their hardware is not handed to a pod. A "use" is the
// reason, as text for a message. It deals with two relations:
//
//   - A link is "below" each directory on its sysfs path: eth0 is below its PCI function, and below the bridges that lead to that.
//   - A link is "beneath" the links that are built on it: eth0 is beneath bond0. If bond0 is in use, so is eth0.

const (
	netClass = "/sys/class/net"
	// ovsSystem is the link that every port of Open vSwitch is beneath. sysfs does not show which port belongs to which of its bridges.
	// So the code errs on the safe side: all ports always count as used, and as carrying the default route if the host has one.
	ovsSystem = "ovs-system"

	carriesDefault = "carries the default route"
)

// linkUses maps an interface's name to the reason why the host depends on that interface.
type linkUses map[string]string

// LinkUse says why the host depends on one of the interfaces below a sysfs directory, or returns "". It reads the
// routes only if there is such an interface.
func (i *Inventory) LinkUse(dir string) string {
	return i.useBelow(dir, func() (map[string]string, error) {
		return i.linkUses.get(func(linkUses) (linkUses, error) { return i.root.LinksInUse() })
	})
}

// UplinkUse is like [Inventory.LinkUse], but only the default routes count.
func (i *Inventory) UplinkUse(dir string) string { return i.useBelow(dir, i.Uplinks) }

// useBelow returns the first use of any interface below a sysfs directory. What cannot be read counts as a use.
func (i *Inventory) useBelow(dir string, readUses func() (map[string]string, error)) string {
	below, err := i.linksBelow.get(i.readLinksBelow)
	if err != nil {
		return "it may have a link that the host uses, and the links cannot be listed: " + err.Error()
	}
	for _, name := range below[dir] {
		uses, err := readUses()
		if err != nil {
			return "it may carry the default route, and the routes cannot be read: " + err.Error()
		}
		if uses[name] != "" {
			return "it " + uses[name] + ", as " + name
		}
	}
	return ""
}

// readLinksBelow returns the names of the interfaces below each sysfs directory that has hardware. A ppp link has no hardware in sysfs, so
// it counts as below every port that pppd has open. The argument, the previous result, is not needed.
func (i *Inventory) readLinksBelow(map[string][]string) (map[string][]string, error) {
	reader := i.root.Reader()
	below := map[string][]string{}
	pppPorts := sync.OnceValue(i.pppPorts)
	names, _ := reader.List(netClass)
	for _, name := range names {
		dirs := []string{i.root.Link(path.Join(netClass, name))}
		if !isHardware(dirs[0]) && reader.Optional(path.Join(netClass, name, "type")) == pppType {
			dirs = pppPorts()
		}
		for _, dir := range dirs {
			for ; isHardware(dir); dir = path.Dir(dir) {
				below[dir] = append(below[dir], name)
			}
		}
	}
	return below, reader.Err()
}

func isHardware(dir string) bool {
	return strings.HasPrefix(dir, "/sys/devices/") && !strings.HasPrefix(dir, "/sys/devices/virtual/")
}

// LinksInUse returns the interfaces that the host depends on, each with the reason: those with an address or a route, and those beneath
// them. An interface keeps the first reason that it is given, so the default routes are added first.
func (r Root) LinksInUse() (map[string]string, error) {
	table, err := r.readRoutes(false /* onlyDefault */)
	if err != nil {
		return nil, err
	}
	reader := r.Reader()
	// An IPv4 address gets a route at once. An IPv6 address gets none while it is tentative, so read those addresses too.
	addresses, _ := reader.File(maxRoutes, "/proc/net/if_inet6")
	for line := range strings.Lines(addresses) {
		// address, index, prefix length, scope, flags, interface
		if f := strings.Fields(line); len(f) == 6 && !isLinkLocalOrMulticast(f[0]) {
			table.add(f[5], false /* isDefault */)
		}
	}
	uses := uplinksOf(reader, table)
	for _, name := range slices.Sorted(maps.Keys(table)) {
		uses.add(reader, name, "has an address or a route")
	}
	// Read the PPPoE sessions too: the link beneath a ppp link needs no address, and sysfs does not show it.
	sessions, _ := reader.File(maxRoutes, "/proc/net/pppoe")
	for line := range strings.Lines(sessions) {
		if f := strings.Fields(line); len(f) == 3 && f[0] != "Id" && isLinkName(f[2]) { // Id Address Device
			uses.add(reader, f[2], "carries a PPPoE session")
		}
	}
	uses.add(reader, ovsSystem, "is Open vSwitch") // Without Open vSwitch, this names no real link and does no harm.
	return uses, reader.Err()
}

// readUplinks is like [Root.LinksInUse], but only the default routes count. The argument, the previous result, is not needed.
func (r Root) readUplinks(linkUses) (linkUses, error) {
	table, err := r.readRoutes(true /* onlyDefault */)
	if err != nil {
		return nil, err
	}
	reader := r.Reader()
	return uplinksOf(reader, table), reader.Err()
}

// uplinksOf returns the interfaces that the default routes depend on.
func uplinksOf(r Reader, table routes) linkUses {
	uses := linkUses{}
	for name, isDefault := range table {
		if isDefault {
			uses.add(r, name, carriesDefault)
			uses.add(r, ovsSystem, carriesDefault) // The interface may be a bridge of Open vSwitch.
		}
	}
	return uses
}

// add records the use of an interface, and of those beneath it: the members of a bond or a bridge, and the parent of a VLAN. An interface
// that has a use already keeps it.
func (u linkUses) add(r Reader, name, use string) {
	if u[name] != "" {
		return
	}
	u[name] = use
	if use != carriesDefault { // The links beneath carry the default route too, so that reason stays as it is.
		use = "is beneath " + name + ", which " + use
	}
	entries, _ := r.List(path.Join(netClass, name))
	for _, entry := range entries {
		if lower, found := strings.CutPrefix(entry, "lower_"); found {
			u.add(r, lower, use)
		}
	}
}

// IsSpareLink reports whether a new address or route on an interface would change an answer of [Inventory.LinkUse], and so needs a sync.
// That is so if the interface was unused at the last read, and is hardware or has unused hardware beneath it. A VLAN on an idle NIC is
// spare. A pod's veth is not, so the route that each new pod gets starts no sync.
func (i *Inventory) IsSpareLink(name string) bool {
	// If the cached uses are not fresh, the next LinkUse reads them again anyway.
	if !i.linkUses.fresh || i.linkUses.value[name] != "" {
		return false
	}
	selfAndLower := linkUses{} // Only the names in this map matter, not the reasons.
	selfAndLower.add(i.root.Reader(), name, "has an address or a route")
	for link := range selfAndLower {
		if i.linkUses.value[link] == "" && isHardware(i.root.Link(path.Join(netClass, link))) {
			return true
		}
	}
	return false
}
