package handover

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/nodefit/nodefit/plugin/internal/device"
)

// linkSet remembers what the symlinks of one resource's devices were written from. The kubelet is given those links in place of the host's
// paths. A sync compares the resource with its last linkSet, and touches no link if nothing has changed.
type linkSet struct {
	devices []device.Device
	// ownNodes is true if links may lead to device files that the plugin makes itself, which any user of a container can open.
	// cdi is true if the resource uses CDI.
	ownNodes, cdi bool
	// nodes are the paths of the plugin's own device files that the links lead to.
	nodes []string
}

// isSame reports whether two sets have the same links. Besides a device's Files, its holders may still need links for its Retained files,
// which it no longer has, and for its Spare slots, whose files have gone.
func (s *linkSet) isSame(other *linkSet) bool {
	if s.ownNodes != other.ownNodes || s.cdi != other.cdi || len(s.devices) != len(other.devices) {
		return false
	}
	for i := range s.devices {
		a, b := &s.devices[i], &other.devices[i]
		sameFiles := slices.EqualFunc(a.Files, b.Files, hasSameLink) && slices.EqualFunc(a.Retained, b.Retained, hasSameLink)
		if a.ID != b.ID || a.Unusable != b.Unusable || !sameFiles || !slices.Equal(a.Spare, b.Spare) {
			return false
		}
	}
	return true
}

func hasSameLink(a, b device.File) bool {
	return a.File == b.File && a.Slot == b.Slot && a.Target == b.Target && slices.Equal(a.Contents, b.Contents)
}

// Forget makes the next sync check every link again. Otherwise a sync skips each resource whose links should not have changed.
func (w *Writer) Forget() { w.linked = nil }

// writeLinks brings the links of all resources up to date, and adds their paths to files, the set to keep. It returns the first error.
func (w *Writer) writeLinks(files fileSet, resources []device.Resource, ownNodes bool) (first error) {
	previous := w.linked
	w.linked = make(map[string]*linkSet, len(resources))
	for i := range resources {
		r := &resources[i]
		set := &linkSet{devices: r.Devices, ownNodes: ownNodes, cdi: r.UsesCDI()}
		dir := w.path(linksDir, r.Name)
		was := previous[r.Name] // It is nil if the resource is new, or its last write failed.
		if was != nil && was.isSame(set) && isDir(dir) {
			// The links are as the previous sync left them, so keep them without looking.
			set.nodes = was.nodes
			files.keepWithContents(dir)
			for _, node := range set.nodes {
				files.keep(node)
			}
		} else if err := w.writeLinkSet(files, r.Name, set); err != nil {
			first = cmp.Or(first, err)
			continue
		}
		w.linked[r.Name] = set
	}
	return first
}

// writeLinkSet points each link of a resource at its file. It disables a device whose link cannot be made, and returns the first error.
func (w *Writer) writeLinkSet(files fileSet, resource string, set *linkSet) (first error) {
	written := fileSet{}
	for i := range set.devices {
		d := &set.devices[i]
		ref := device.Ref{Resource: resource, ID: d.ID}
		for _, file := range d.Reachable() {
			// A CDI spec sets the mode of the container's file itself, so with CDI the link leads to the host's file.
			if err := w.writeLink(written, ref, file, set.ownNodes && !set.cdi); err != nil {
				d.Disable(fmt.Sprintf("cannot link to %s: %v", file.Path, err))
				first = cmp.Or(first, err)
			}
		}
		// Spare names a holder's files that have gone from a device which works without them. Link a stand-in for each, so that the reply
		// which the kubelet replays still starts its container.
		for _, slot := range d.Spare {
			if set.ownNodes { // The stand-in is a device file that cannot be opened. It takes no detour through sysfs, hence the "".
				first = cmp.Or(first, w.linkToNode(written, w.link(ref, slot), "", noDevice))
			}
		}
	}
	maps.Copy(files, written)
	// Remember the plugin's own device files among the written paths, so that a sync which skips this resource keeps them.
	nodesPrefix := w.path(nodesDir) + "/"
	for path := range written {
		if strings.HasPrefix(path, nodesPrefix) {
			set.nodes = append(set.nodes, path)
		}
	}
	return first
}

// blockPartial keeps a device from new containers if it should give only some of a directory's files (Partial), and the directory has no
// link (Slot). The runtime would then get the host's directory, and hand over all its files. It is called for resources without CDI.
func blockPartial(r *device.Resource) {
	for i := range r.Devices {
		d := &r.Devices[i]
		for _, file := range d.Reachable() {
			if file.Partial && file.Slot == "" {
				d.Block(file.Name + " has files of another policy, and leaving those out takes CDI or live devices")
			}
		}
	}
}
