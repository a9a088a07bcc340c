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
	// withoutDeviceFiles are the paths under /dev that are known to hold no device files. The last three have only symlinks to some.
	withoutDeviceFiles = []string{"/dev/shm", "/dev/hugepages", "/dev/mqueue", "/dev/log", "/dev/serial", "/dev/disk", "/dev/v4l"}
	// usualDeviceFiles are the names that policies most often list beside their devices.
	usualDeviceFiles = []string{"kvm", "kfd", "fuse", "tun", "vhost-net", "uinput", "nvidiactl"}
)

// checkMounts warns of a policy that tries to hand over a device file through spec.mounts. A mount does not give a container
// permission to open a device. Mounting a directory is fine if the policy's devices may lie in it.
// This is a guess from the path, since only the node can tell what a path really holds.
func (c *checker) checkMounts(o *object, spec *policy.Spec) {
	for i, mount := range spec.Mounts {
		if !mayHaveDeviceFiles(mount.HostPath) {
			continue
		}
		if looksLikeDeviceFile(mount.HostPath) || !mayServeUnder(mount.HostPath, spec) {
			c.add(o, Warning, fmt.Sprintf("spec.mounts[%d].hostPath", i),
				"a container cannot open a device file through mounts: list it under paths or extraPaths")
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
			return true // The entry selects hardware, such as a USB device, whose files may be anywhere.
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

// looksLikeDeviceFile is true for a well-known name such as /dev/kvm, and for one that ends in a number, such as /dev/video0.
// The latter does not count under /dev/bus/, where directories end in a number too.
func looksLikeDeviceFile(p string) bool {
	endsInNumber := strings.TrimRight(p, "0123456789") != p
	return (endsInNumber && !strings.HasPrefix(p, "/dev/bus/")) || slices.Contains(usualDeviceFiles, path.Base(p))
}

// noteCDIKinds notes each kind of CDI spec, since the plugin serves only the kinds that the chart allows.
func (c *checker) noteCDIKinds(o *object, spec *policy.Spec) {
	for i, entry := range spec.Devices {
		if entry.CDI != nil {
			c.note(o, fmt.Sprintf("spec.devices[%d].cdi.kind", i),
				"%.64q is served only if it is in the chart's plugin.allowCDIKinds", entry.CDI.Kind)
		}
	}
}

// noteModules notes each module that nodefit-setup loads only if the chart allows it.
func (c *checker) noteModules(o *object, spec *setup.Spec) {
	// The kernel treats - and _ in a module's name alike.
	canonical := func(module string) string { return strings.ReplaceAll(module, "-", "_") }
	for i, module := range spec.Modules {
		isSame := func(allowed string) bool { return canonical(allowed) == canonical(module) }
		if !slices.ContainsFunc(setup.DefaultAllowModules(), isSame) {
			c.note(o, fmt.Sprintf("spec.modules[%d]", i), "%.64q is loaded only if it is in the chart's setup.allowModules", module)
		}
	}
}
