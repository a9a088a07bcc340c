package host

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	specs "tags.cncf.io/container-device-interface/specs-go"

	"github.com/nodefit/nodefit/internal/text"
)

// This file reads the CDI specs that vendors' tools have written, such as /etc/cdi/nvidia.yaml, so that a policy can serve their devices. A
// spec has a kind, such as nvidia.com/gpu. Its "edits" are the device files, mounts and hooks that the runtime adds to a container.

const (
	// OwnCDIPrefix starts the names of the specs that nodefit writes.
	OwnCDIPrefix = "nodefit-"
	// maxCDISpec is some forty times the size of a spec for eight GPUs.
	maxCDISpec = 4 << 20
)

// CDIDirs returns the directories from which container runtimes read CDI specs. A later one overrides an earlier one.
func CDIDirs() []string { return []string{"/etc/cdi", "/var/run/cdi"} }

// CDIDevice is a device in a vendor's CDI spec.
type CDIDevice struct {
	Name string
	// Spec is the path of its spec.
	Spec string
	// Own has the edits of this device. Shared has the edits that the spec applies to all of its devices.
	Own, Shared CDIEdits
}

// CDIEdits is what a part of a CDI spec expects of the host.
type CDIEdits struct {
	Nodes []CDINode
	// Paths lists the host paths of the mounts and of the hooks' programs.
	Paths []string
}

// CDINode is a device file in a CDI spec.
type CDINode struct {
	// Path is on the host.
	Path string
	// Type is empty, and Major zero, where the spec leaves the runtime to take them from the host's file.
	Type         FileType
	Major, Minor int64
}

// Contradiction says how the host's file differs from what the spec records, or returns "".
func (n CDINode) Contradiction(file File) string {
	switch {
	case file.Type == "": // The file's type is unknown, as when it is missing, so there is nothing to compare.
		return ""
	case n.Type != "" && n.Type != file.Type:
		return fmt.Sprintf("%s has the type %s, not %s", n.Path, file.Type, n.Type)
	case n.Major != 0 && (n.Major != int64(file.Major) || n.Minor != int64(file.Minor)):
		return fmt.Sprintf("%s has the number %s, not %d:%d", n.Path, file.Number(), n.Major, n.Minor)
	}
	return ""
}

// cdiNodeTypes maps the letters of mknod(1), which specs use, to file types.
var cdiNodeTypes = map[string]FileType{"c": Char, "u": Char, "b": Block, "p": FIFO}

// cdiSpecs is the content of all vendors' specs.
type cdiSpecs struct {
	// byKind maps a kind and a name to the device.
	byKind map[string]map[string]CDIDevice
	// faults has an error for each spec that cannot be read, and for each device that is defined twice.
	faults []error
}

// ForbiddenCDI says why the devices of a CDI kind may not be handed out, or returns "".
func (v *View) ForbiddenCDI(kind string) string {
	if slices.Contains(v.cdiKinds, kind) {
		return ""
	}
	return kind + " is not an allowed CDI kind; see --allow-cdi-kind"
}

// CDIDevices returns the devices of a kind in natural order, and what is wrong with any spec that a runtime would skip.
func (v *View) CDIDevices(kind string) ([]CDIDevice, []error) {
	// v.cdiSpecs is a cache. If the read fails, get returns the last good specs with the error.
	all, err := v.cdiSpecs.get(func(cdiSpecs) (cdiSpecs, error) {
		return TimedRead(v.Inventory, "the directories of", "CDI specs", readCDISpecs)
	})
	devices := slices.SortedFunc(maps.Values(all.byKind[kind]), func(a, b CDIDevice) int { return text.CompareNatural(a.Name, b.Name) })
	if err != nil {
		return devices, []error{err}
	}
	return devices, all.faults
}

func readCDISpecs(r Reader) cdiSpecs {
	all := cdiSpecs{byKind: map[string]map[string]CDIDevice{}}
	for _, dir := range CDIDirs() {
		resolved, _ := r.Root.Resolve(dir) // A missing directory has no entries.
		names, _ := r.List(resolved)
		fileOf := map[string]string{}
		for _, name := range names {
			isSpec := path.Ext(name) == ".json" || path.Ext(name) == ".yaml"
			if !isSpec || strings.HasPrefix(name, OwnCDIPrefix) {
				continue
			}
			file := path.Join(dir, name)
			spec, err := r.Root.readCDISpec(file)
			if err != nil {
				all.faults = append(all.faults, err)
				continue
			}
			all.add(spec, file, fileOf)
		}
	}
	return all
}

func (r Root) readCDISpec(file string) (spec specs.Spec, err error) {
	content, err := r.ReadFile(file, maxCDISpec)
	if err != nil {
		return spec, err
	}
	if err := yaml.Unmarshal(content, &spec); err != nil {
		return spec, fmt.Errorf("%s: %w", file, err)
	}
	return spec, nil
}

// add records the devices of a spec. Like the runtimes, it drops a device that is defined twice in one directory. fileOf maps each
// device seen so far in this directory to its file.
func (s *cdiSpecs) add(spec specs.Spec, file string, fileOf map[string]string) {
	if s.byKind[spec.Kind] == nil {
		s.byKind[spec.Kind] = map[string]CDIDevice{}
	}
	shared := parseCDIEdits(&spec.ContainerEdits)
	for _, d := range spec.Devices {
		qualified := spec.Kind + "=" + d.Name
		if other, twice := fileOf[qualified]; twice {
			delete(s.byKind[spec.Kind], d.Name)
			s.faults = append(s.faults, fmt.Errorf("%s is in both %s and %s", qualified, other, file))
			continue
		}
		fileOf[qualified] = file
		s.byKind[spec.Kind][d.Name] = CDIDevice{Name: d.Name, Spec: file, Own: parseCDIEdits(&d.ContainerEdits), Shared: shared}
	}
}

func parseCDIEdits(spec *specs.ContainerEdits) (edits CDIEdits) {
	for _, node := range spec.DeviceNodes {
		if node == nil {
			continue
		}
		hostPath := node.HostPath
		if hostPath == "" {
			hostPath = node.Path
		}
		edits.Nodes = append(edits.Nodes, CDINode{
			Path: path.Clean("/" + hostPath), Type: cdiNodeTypes[node.Type], Major: node.Major, Minor: node.Minor,
		})
	}
	for _, mount := range spec.Mounts {
		if mount != nil && path.IsAbs(mount.HostPath) { // Skip a source that is no path, such as "tmpfs".
			edits.Paths = append(edits.Paths, mount.HostPath)
		}
	}
	for _, hook := range spec.Hooks {
		if hook != nil && path.IsAbs(hook.Path) {
			edits.Paths = append(edits.Paths, hook.Path)
		}
	}
	return edits
}
