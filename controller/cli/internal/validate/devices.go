package validate

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/nodefit/nodefit/api/policy"
	"github.com/nodefit/nodefit/api/setup"
)

var (
	// withoutDeviceFiles are the directories under /dev that are known to hold no device files.
	withoutDeviceFiles = []string{"/dev/shm", "/dev/hugepages", "/dev/mqueue", "/dev/log", "/dev/serial", "/dev/disk", "/dev/v4l"}
	// usualDeviceFiles are the names that policies most often list beside their devices.
	usualDeviceFiles = []string{"kvm", "kfd", "fuse", "tun", "vhost-net", "uinput", "nvidiactl"}
)

// mounts warns of a mount under /dev that no entry gives a device for. Only the node can tell what a path really holds.
func (c *checker) mounts(o *object, spec *policy.Spec) {
	for i, mount := range spec.Mounts {
		if !mayHaveDeviceFiles(mount.HostPath) {
			continue
		}
		if isDeviceFile(mount.HostPath) || !mayServeUnder(mount.HostPath, spec) {
			c.add(o, Warning, fmt.Sprintf("spec.mounts[%d].hostPath", i), "a container cannot open a device file through mounts: list it under paths or extraPaths")
		}
	}
}

func mayHaveDeviceFiles(hostPath string) bool {
	for _, dir := range withoutDeviceFiles {
		if isUnder(dir, hostPath) {
			return false
		}
	}
	return isUnder("/dev", hostPath)
}

// mayServeUnder reports whether a policy could give a container a device file in a directory.
func mayServeUnder(dir string, spec *policy.Spec) bool {
	for _, entry := range spec.Devices {
		if len(entry.Paths) == 0 && entry.Virtual == nil {
			return true // It selects hardware, whose files may be anywhere.
		}
		for _, p := range slices.Concat(entry.Paths, entry.ExtraPaths) {
			if isUnder(dir, p.Path) {
				return true
			}
		}
	}
	return false
}

// isUnder reports whether p is dir itself, or lies in dir.
func isUnder(dir, p string) bool { return strings.HasPrefix(path.Clean(p)+"/", path.Clean(dir)+"/") }

// isDeviceFile guesses from the name. It rules out /dev/bus/, where directories end in a number too.
func isDeviceFile(p string) bool {
	endsInNumber := strings.TrimRight(p, "0123456789") != p
	return endsInNumber && !strings.HasPrefix(p, "/dev/bus/") || slices.Contains(usualDeviceFiles, path.Base(p))
}

// cdiKinds notes each kind of CDI spec, since the plugin serves only the kinds that the chart allows.
func (c *checker) cdiKinds(o *object, spec *policy.Spec) {
	for i, entry := range spec.Devices {
		if entry.CDI != nil {
			c.note(o, fmt.Sprintf("spec.devices[%d].cdi.kind", i), "%.64q is served only if it is in the chart's plugin.allowCDIKinds", entry.CDI.Kind)
		}
	}
}

// modules notes each module that nodefit-setup loads only if the chart allows it.
func (c *checker) modules(o *object, spec *setup.Spec) {
	canonical := func(module string) string { return strings.ReplaceAll(module, "-", "_") }
	for i, module := range spec.Modules {
		if !slices.ContainsFunc(setup.DefaultAllowModules(), func(allowed string) bool { return canonical(allowed) == canonical(module) }) {
			c.note(o, fmt.Sprintf("spec.modules[%d]", i), "%.64q is loaded only if it is in the chart's setup.allowModules", module)
		}
	}
}
