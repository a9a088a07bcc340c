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
	// ownNodes is true if the plugin may make device files of its own, called nodes, for links to lead to. One kind lets any user open a
	// device whose file on the host does not. The other kind stands in for a file that has gone.
	// cdi is true if the resource uses CDI.
	ownNodes, cdi bool
	// nodes are the paths of the nodes that the links lead to.
	nodes []string
}

// isSame reports whether two sets have the same links. A device has links for its Files. For its holders' sake, it also has links for the
// files that it no longer has (Retained), and for the slots whose files have gone (Spare).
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

// writeLinks brings the links of all resources up to date. It adds their paths to needed, so that the sync does not remove them. It returns
// the first error.
func (w *Writer) writeLinks(needed fileSet, resources []device.Resource, ownNodes bool) (first error) {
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
			needed.keepWithContents(dir)
			for _, node := range set.nodes {
				needed.keep(node)
			}
		} else if err := w.writeLinkSet(needed, r.Name, set); err != nil {
			first = cmp.Or(first, err)
			continue
		}
		w.linked[r.Name] = set
	}
	return first
}

// writeLinkSet points each link of a resource at its file. It disables a device whose link cannot be made, and returns the first error.
func (w *Writer) writeLinkSet(needed fileSet, resource string, set *linkSet) (first error) {
	written := fileSet{}
	for i := range set.devices {
		d := &set.devices[i]
		ref := device.Ref{Resource: resource, ID: d.ID}
		for _, file := range d.Reachable() {
			// The container's file gets the mode of the link's target, which is why a node helps. A CDI spec sets that mode itself.
			if err := w.writeLink(written, ref, file, set.ownNodes && !set.cdi); err != nil {
				d.Disable(fmt.Sprintf("cannot link to %s: %v", file.Path, err))
				first = cmp.Or(first, err)
			}
		}
		// The kubelet's stored reply still names the link of a Spare slot, and the container cannot restart if that link leads nowhere. So
		// point it at a node that cannot be opened. The "" says that the link does not depend on any hardware being there.
		for _, slot := range d.Spare {
			if set.ownNodes {
				first = cmp.Or(first, w.linkToNode(written, w.link(ref, slot), "", noDevice))
			}
		}
	}
	maps.Copy(needed, written)
	// Remember the nodes, so that a sync which skips this resource keeps them.
	nodesPrefix := w.path(nodesDir) + "/"
	for path := range written {
		if strings.HasPrefix(path, nodesPrefix) {
			set.nodes = append(set.nodes, path)
		}
	}
	return first
}

// blockPartial keeps a device from new containers if they would get too much of a directory. A Partial directory has files that are not
// the device's. Without CDI, only the plugin's own copy of the directory can leave those out, and a directory with no Slot has no copy.
// blockPartial is called only for resources without CDI.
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
