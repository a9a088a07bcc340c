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
	// Representor is true if it stands for another function in a switch, rather than for a physical port.
	Representor bool
}

// linkType returns what policies call an ARPHRD_ number.
func linkType(number string) string {
	switch number {
	case "1":
		return "ether"
	case "32":
		return "infiniband"
	}
	return number
}

func (r Reader) links(dir string) []Link {
	names, _ := r.lenient().List(dir) // A directory that cannot be listed has no links.
	links := make([]Link, len(names))
	for i, name := range names {
		// Drivers that do not track the carrier say "unknown" while they are up.
		state := r.Optional(path.Join(dir, name, "operstate"))
		links[i] = Link{Name: name, Type: linkType(r.Optional(path.Join(dir, name, "type"))), Up: state == "up" || state == "unknown" || state == ""}
		if len(names) > 1 {
			// A physical port is p0 or p0s1. A representor is pf0vf1, pf0sf2, c1pf0, or on old kernels a number.
			port := r.Optional(path.Join(dir, name, "phys_port_name"))
			links[i].Representor = strings.Contains(port, "f") || port != "" && Stem(port) == ""
		}
	}
	return links
}
