package host

import (
	"path"
	"strings"
)

// Link is a network interface.
type Link struct {
	Name string
	Type string // ether or infiniband, from type
	Up   bool   // whether it has a carrier, from operstate
	// Representor is true if the interface is a NIC's internal switch port for another function, such as a VF, and not a physical port.
	Representor bool
}

// linkType turns the ARPHRD_ number in an interface's type attribute into the name that policies use.
func linkType(number string) string {
	switch number {
	case "1":
		return "ether"
	case "32":
		return "infiniband"
	}
	return number
}

// links returns the interfaces in a device's net directory.
func (r Reader) links(dir string) []Link {
	names, _ := r.lenient().List(dir) // A directory that cannot be listed has no links.
	links := make([]Link, len(names))
	for i, name := range names {
		state := r.Optional(path.Join(dir, name, "operstate"))
		links[i] = Link{
			Name: name,
			Type: linkType(r.Optional(path.Join(dir, name, "type"))),
			// Drivers that do not track the carrier say "unknown" while they are up. A state that cannot be read counts as up too.
			Up: state == "up" || state == "unknown" || state == "",
		}
		if len(names) > 1 { // A device's only interface counts as its physical port.
			links[i].Representor = isRepresentor(r.Optional(path.Join(dir, name, "phys_port_name")))
		}
	}
	return links
}

// isRepresentor tells a representor from a physical port by its phys_port_name. A physical port is p0 or p0s1. A representor is pf0vf1,
// pf0sf2, c1pf0, or on old kernels a number.
func isRepresentor(port string) bool {
	isNumber := port != "" && Stem(port) == "" // Stem removes the digits.
	return isNumber || strings.Contains(port, "f")
}
