package cgroup

import (
	"fmt"
	"path"
	"strings"
)

// Name says where a container's cgroup is.
type Name struct {
	// Path is absolute, from the root of the hierarchy.
	Path string
	// Unit is the scope that the cgroup belongs to, if systemd manages it.
	Unit string
}

// ParseName reads the cgroupsPath of an OCI spec: an absolute path, or under systemd slice:prefix:name. For example,
// kubepods.slice:crio:1f2e has the Unit crio-1f2e.scope, and the Path /kubepods.slice/crio-1f2e.scope.
func ParseName(text string) (Name, error) {
	if path.IsAbs(text) && path.Clean(text) != "/" {
		return Name{Path: path.Clean(text)}, nil
	}
	parts := strings.Split(text, ":")
	if len(parts) != 3 || parts[2] == "" || strings.Contains(text, "/") {
		return Name{}, fmt.Errorf("the runtime calls the container's cgroup %q, which is neither a path below the root nor slice:prefix:name", text)
	}
	unit := parts[2] + ".scope"
	if parts[1] != "" {
		unit = parts[1] + "-" + unit
	}
	return Name{Path: path.Join(slicePath(parts[0]), unit), Unit: unit}, nil
}

// slicePath turns a-b.slice into /a.slice/a-b.slice.
func slicePath(slice string) string {
	switch slice {
	case "": // This is the runtimes' default.
		return "/system.slice"
	case "-.slice": // This is systemd's name for the root.
		return "/"
	}
	var dir, prefix string
	for word := range strings.SplitSeq(strings.TrimSuffix(slice, ".slice"), "-") {
		dir += "/" + prefix + word + ".slice"
		prefix += word + "-"
	}
	return dir
}

// Contains reports whether a cgroup is the named one, or lies below it.
func (n Name) Contains(cgroup string) bool { return strings.HasPrefix(cgroup+"/", n.Path+"/") }
