package ledger

import (
	"github.com/nodefit/nodefit/plugin/internal/device"
	"github.com/nodefit/nodefit/plugin/internal/host"
)

// Delivery is what the containers of a holder should have now.
type Delivery struct {
	Holder *Holder
	Files  []File
	// Lacks says why its containers may not start, or is empty.
	Lacks string
}

// File is one of a holder's files.
type File struct {
	// File.ContainerPath is where the holder's policy puts the file under its present name.
	device.File
	Device device.Ref
	// AdmittedPath is the container path at which the holder first had the file. A restarted container gets the file there too.
	AdmittedPath string
}

// NodesAtStart returns the device files that a container starts with: each file at its admitted path, and then at its current paths.
// Of two files with the same path, the first wins.
func (d *Delivery) NodesAtStart() (nodes []device.Node) {
	taken := map[string]bool{}
	add := func(file device.File) {
		for _, node := range file.Nodes() {
			for _, path := range node.Paths() {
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
		admitted.ContainerPath, admitted.Udev = file.AdmittedPath, nil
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

// add adds a file to the delivery, with the placement and permissions that the holder first got. It returns the file's new record.
func (d *Delivery) add(ref device.Ref, file device.File, was device.FileRecord) device.FileRecord {
	file.Placement, file.Permissions = was.Placement, was.Permissions
	file.ContainerPath = device.Place(was.Placement, file.Name)
	record := file.Record()
	record.Linked, record.Gained = was.Linked, was.Gained
	if !was.Gained {
		record.ContainerPath = was.ContainerPath
	}
	d.Files = append(d.Files, File{file, ref, record.ContainerPath})
	return record
}

// recordPaths records the paths at which the holder's next container gets its files. Only a CDI holder gets new paths, since the kubelet
// replays a reply unchanged.
func (d *Delivery) recordPaths() {
	for _, file := range d.Files {
		held := d.Holder.holding(file.Device)
		held.addPath(file.AdmittedPath)
		if file.Type == host.Directory {
			held.addPath(file.AdmittedPath + "/")
		}
		if d.Holder.CDI {
			held.addPaths(&file.File)
		}
		for _, node := range file.Nodes() {
			// In a user namespace, the CDI spec names the device at one of these two host paths.
			if d.Holder.HasUserNamespace() && node.IsDevice() {
				held.addPath(node.Path)
				held.addPath(node.Number().Link())
			}
		}
	}
}
