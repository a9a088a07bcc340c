// Package devinfo keeps the device-info files from which Multus fills in a pod's network status. It writes a file for every listed
// function, rather than in Allocate: a reboot wipes the files' tmpfs, and the kubelet does not call Allocate again.
package devinfo

import (
	"cmp"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"

	"github.com/nodefit/nodefit/internal/statefile"
	"github.com/nodefit/nodefit/plugin/internal/device"
	"github.com/nodefit/nodefit/plugin/internal/host"
)

const directory = "/var/run/k8s.cni.cncf.io/devinfo/dp"

// file is the JSON of one device-info file, as the Network Plumbing Working Group's Device Information Specification defines it.
type file struct {
	Type    string `json:"type"`
	Version string `json:"version"`
	PCI     pci    `json:"pci,omitzero"`
	VDPA    vdpa   `json:"vdpa,omitzero"`
}

type pci struct {
	Address    string `json:"pci-address"`
	RDMADevice string `json:"rdma-device,omitempty"`
}

type vdpa struct {
	Name    string `json:"parent-device"`
	Driver  string `json:"driver"`
	Path    string `json:"path,omitempty"`
	Address string `json:"pci-address"`
}

// Writer remembers what it has written, so that a sync does not read a file for each of a thousand functions.
type Writer struct {
	written map[device.Ref]file
}

// Forget makes the next sync check every file again.
func (w *Writer) Forget() { w.written = nil }

// Sync writes a file for each network PCI function among the resources' devices, and removes the files of the dropped devices, which are no
// longer listed. Other plugins use the directory too, so nothing else is touched. It returns the first error.
func (w *Writer) Sync(root host.Root, resources []device.Resource, dropped []device.Ref) (first error) {
	resolved, _ := root.Resolve(directory) // /var/run is a symlink, and the rest need not exist yet.
	path := func(resource, id string) string {
		return filepath.Join(root.Local(resolved), strings.ReplaceAll(resource+"-"+id+"-device.json", "/", "-"))
	}
	last := w.written
	w.written = make(map[device.Ref]file, len(last))
	for _, resource := range resources {
		for _, d := range resource.Devices {
			// Multus finds the file by the device's ID, which must be the address of the device's first function.
			if len(d.Functions) == 0 || !d.Functions[0].Network || !host.IsPCIAddress(d.ID) {
				continue
			}
			ref, f := device.Ref{Resource: resource.Name, ID: d.ID}, d.Functions[0]
			if last[ref] != fileOf(f) {
				if err := write(path(resource.Name, d.ID), f); err != nil {
					first = cmp.Or(first, err)
					continue
				}
			}
			w.written[ref] = fileOf(f)
		}
	}
	for _, ref := range dropped {
		delete(w.written, ref)
		if host.IsPCIAddress(ref.ID) {
			first = cmp.Or(first, host.Remove(path(ref.Resource, ref.ID)))
		}
	}
	return first
}

func fileOf(f device.Function) file {
	info := file{Type: "pci", Version: "1.1.0", PCI: pci{f.Address, f.RDMADevice}}
	if v := f.VDPA; v.Type != "" { // The policy asks for the function's vDPA device. Type is vhost or virtio.
		info = file{Type: "vdpa", Version: info.Version, VDPA: vdpa{v.Name, v.Type, v.Path, f.Address}}
	}
	return info
}

func write(path string, f device.Function) error {
	content, _ := json.Marshal(fileOf(f)) // Plain data cannot fail.
	// Keep the existing file while a pod has taken the RDMA device into its own namespace: only that file still names the device.
	inPod := f.RDMA && f.RDMADevice == "" // The policy asks for RDMA, but the host does not see the RDMA device.
	if _, err := os.Lstat(path); err == nil && inPod {
		return nil
	}
	return statefile.Replace(path, content, 0o444)
}
