package ledger

import (
	"github.com/nodefit/nodefit/plugin/internal/device"
	"github.com/nodefit/nodefit/plugin/internal/host"
)

// Delivery lists the files that the containers of one holder should have now. Each sync works it out anew: after a replug, it may have the
// host's /dev/ttyUSB1 where the holder was first given /dev/ttyUSB0.
type Delivery struct {
	Holder *Holder
	Files  []File
	// Lacks says why the holder's containers may not start, as when a device is gone. It is empty if they may start.
	Lacks string
}

// File is one of a holder's files.
type File struct {
	// The embedded ContainerPath follows the file's present name on the host: after a replug it may be /dev/ttyUSB1.
	device.File
	Device device.Ref
	// AdmittedPath is the container path at which the holder first had the file, such as /dev/ttyUSB0. A restarted container gets the file
	// there too.
	AdmittedPath string
}

// NodesAtStart returns the device files that a container starts with: each file at its admitted path, and then at its current paths.
// Of two files with the same path, the first wins.
func (d *Delivery) NodesAtStart() (nodes []device.Node) {
	taken := map[string]bool{}
	add := func(file device.File) {
		for _, node := range file.Nodes() {
			for _, path := range node.Paths() { // These are the node's own path, and those of udev's links to it.
				if !taken[path] {
					taken[path] = true
					node.ContainerPath = path
					nodes = append(nodes, node)
				}
			}
		}
	}
	for _, file := range d.Files {
		admitted := file.File
		admitted.ContainerPath, admitted.Udev = file.AdmittedPath, nil // udev's paths are among the current ones, below.
		add(admitted)
	}
	for _, file := range d.Files {
		add(file.File)
	}
	return nodes
}

func (d *Delivery) hasFileAt(containerPath string) bool {
	for i := range d.Files {
		if d.Files[i].ContainerPath == containerPath {
			return true
		}
	}
	return false
}

// add adds a file of the device ref to the delivery, and returns the holder's new record of that file. was is the old record. Its Placement
// (the policy's containerPath) and permissions stay in force, so that an edit of the policy does not change a holder's files.
func (d *Delivery) add(ref device.Ref, file device.File, was device.FileRecord) device.FileRecord {
	file.Placement, file.Permissions = was.Placement, was.Permissions
	file.ContainerPath = device.Place(was.Placement, file.Name)
	record := file.Record()
	record.Linked, record.Gained = was.Linked, was.Gained
	// A file is Gained if the device got it after the holder was admitted. Any other file keeps its path from the time of admission.
	if !was.Gained {
		record.ContainerPath = was.ContainerPath
	}
	d.Files = append(d.Files, File{file, ref, record.ContainerPath})
	return record
}

// recordPaths adds to each [Holding.Paths] the paths at which the holder's next container gets its files. Only a holder that uses CDI gets
// new paths: the plugin can rewrite a CDI spec, but the kubelet replays the reply to Allocate unchanged.
func (d *Delivery) recordPaths() {
	for _, file := range d.Files {
		held := d.Holder.holding(file.Device)
		held.addPath(file.AdmittedPath)
		if file.Type == host.Directory {
			held.addPath(file.AdmittedPath + "/") // The slash makes the path stand for all that is below it.
		}
		if d.Holder.CDI {
			held.addPaths(&file.File)
		}
		for _, node := range file.Nodes() {
			// In a user namespace, the CDI spec names the device at one of two host paths, such as /dev/ttyUSB0 or /dev/char/188:0.
			if d.Holder.HasUserNamespace() && node.IsDevice() {
				held.addPath(node.Path)
				held.addPath(node.Number().Link())
			}
		}
	}
}
