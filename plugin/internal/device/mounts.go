package device

import (
	"cmp"
	"path"

	"github.com/nodefit/nodefit/api/policy"
	"github.com/nodefit/nodefit/plugin/internal/host"
)

// resolveMounts adds the policy's mounts to the resource being worked on, with their symlinks resolved. If a mount's source is missing or
// may not be handed out, it disables all the devices: none would be what the policy promises.
func (r *resolver) resolveMounts() {
	for _, mount := range r.resource.Policy.Spec.Mounts {
		source := r.View.File(path.Clean(mount.HostPath))
		if source.Refusal != "" {
			for i := range r.resource.Devices {
				r.resource.Devices[i].Disable("cannot mount: " + source.Refusal)
			}
			continue
		}
		r.noteDeviceMount(source)
		r.resource.Mounts = append(r.resource.Mounts, policy.Mount{
			HostPath:      source.Path,
			ContainerPath: path.Clean(cmp.Or(mount.ContainerPath, mount.HostPath)),
			ReadOnly:      mount.ReadOnly,
		})
	}
}

// noteDeviceMount warns if a mount contains device files and the resource serves none of them. A container may open only the device files
// that it was given as devices.
func (r *resolver) noteDeviceMount(source host.File) {
	files := []host.File{source}
	if source.Type == host.Directory {
		files, _ = r.View.Contents(source)
	} else if source.Type != host.Char && source.Type != host.Block {
		return
	}
	for _, file := range files {
		key, _ := r.Hardware.KeyOf(file)
		for other := range r.users.Overlapping(key) { // r.users indexes the devices that have been chosen so far, by their hardware.
			if other.resource == r.resource { // One of this resource's devices has the file's hardware.
				return
			}
		}
	}
	if len(files) > 0 {
		r.note("a container cannot open the device file %s through mounts: list it under paths or extraPaths", files[0].Name)
	}
}
