package handover

import (
	"cmp"
	"path/filepath"

	"github.com/nodefit/nodefit/api/policy"
	"github.com/nodefit/nodefit/internal/statefile"
	"github.com/nodefit/nodefit/plugin/internal/ledger"
)

// Mounts returns the plugin's own files and directories that a holder's containers mount: for a claim, a file with its devices' attributes,
// and under udev: true, a copy of udev's database that has only the held devices.
func (w *Writer) Mounts(h *ledger.Holder) (mounts []policy.Mount) {
	if h.Claim != nil {
		mounts = append(mounts, policy.Mount{HostPath: w.Plugin.MetadataFile(h), ContainerPath: metadataPath(h.Claim), ReadOnly: true})
	}
	if h.HasUdev() { // Each holder has a directory, named after its unique Token.
		mounts = append(mounts, policy.Mount{HostPath: w.path(udevDir, h.Token), ContainerPath: "/run/udev", ReadOnly: true})
	}
	return mounts
}

// writeMounted writes the files that the containers of d's holder mount, and adds their paths to files, the set to keep. all has the
// deliveries of the other holders too. It returns the first error.
func (w *Writer) writeMounted(files fileSet, d *ledger.Delivery, all []ledger.Delivery) (first error) {
	h := d.Holder
	write := func(path string, content []byte) {
		files.keep(path)
		first = cmp.Or(first, w.makeDirs(filepath.Dir(path)), statefile.Replace(path, content, 0o644))
	}
	if h.Claim != nil {
		write(w.Plugin.MetadataFile(h), metadataOf(h.Claim))
	}
	// In a user namespace the runtime cannot make device files, so the container mounts ones that the plugin makes.
	if h.HasUserNamespace() {
		for _, node := range d.NodesAtStart() {
			if w.needsOwnNode(h, node) {
				first = cmp.Or(first, w.makeNode(files, w.nodePath(node.Number()), node.Number()))
			}
		}
	}
	if !h.HasUdev() {
		return first
	}
	dir := w.path(udevDir, h.Token)
	write(filepath.Join(dir, "control"), nil) // libudev listens for events only if this exists.
	files.keep(filepath.Join(dir, "data"))
	first = cmp.Or(first, w.makeDirs(filepath.Join(dir, "data")))
	// A container is one holder for each resource that it has, but can mount only one directory at /run/udev. So write the udev entries of
	// all its holders.
	for _, other := range all {
		if !sameContainer(h, other.Holder) {
			continue
		}
		for _, file := range other.Files {
			for _, node := range file.Nodes() {
				if node.Udev != nil {
					write(filepath.Join(dir, "data", node.Number().Name()), []byte(node.Udev.Text))
				}
			}
		}
	}
	return first
}

// sameContainer reports whether two holders are the same holder, allocations for one container, or requests of one claim.
func sameContainer(a, b *ledger.Holder) bool {
	switch {
	case a == b:
		return true
	case a.Claim != nil && b.Claim != nil:
		// A holder is Released once the kubelet no longer lists it, so it does not go with one that the kubelet still lists.
		return a.Claim.UID == b.Claim.UID && a.Released == b.Released
	case a.Claim != nil || b.Claim != nil || len(a.Pods) == 0 || len(b.Pods) == 0:
		return false
	}
	return a.Pods[0].UID == b.Pods[0].UID && a.Container == b.Container // A holder with no claim has at most one pod.
}
