package adopt

import (
	"path"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// A use is a path of the host that a container reaches.
// The path is either mounted, or only named in the container's command or environment.
type use struct {
	container               container
	hostPath, containerPath string
	// mount is nil for a named path.
	mount *corev1.VolumeMount
	// hasDeviceType is true if the volume's type says that it is a device.
	hasDeviceType bool
	// inMount is true for a named path that lies in a mount of a directory such as /dev.
	inMount bool
}

// notHardware lists the paths in /dev that need no privilege, or are not devices.
var notHardware = []string{
	"/dev/shm", "/dev/hugepages", "/dev/mqueue", "/dev/log", "/dev/pts", "/dev/ptmx", "/dev/tty", "/dev/fd", "/dev/stdin", "/dev/stdout", "/dev/stderr",
	"/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tcp", "/dev/udp", "/dev/termination-log",
}

// within reports whether name is one of some directories, or lies below one.
func within(name string, dirs ...string) bool {
	for _, dir := range dirs {
		if name == dir || strings.HasPrefix(name, strings.TrimSuffix(dir, "/")+"/") {
			return true
		}
	}
	return false
}

// looksLikeDevice reports whether a path is a device, as far as its name tells.
func looksLikeDevice(name string) bool { return within(name, "/dev") && !isNotHardware(name) }

func isNotHardware(name string) bool {
	return within(name, notHardware...) || strings.HasPrefix(name, "/dev/hugepages-")
}

// isUdev reports whether the use is a mount of udev's database, at the place where libudev looks for it.
func (u use) isUdev() bool {
	dirs := []string{"/run/udev", "/var/run/udev"}
	return within(u.hostPath, dirs...) && within(u.containerPath, dirs...)
}

// hostPathOf returns the hostPath of a volume, or nil if the volume has none or its type rules out a device.
func (w *Workload) hostPathOf(volume string) *corev1.HostPathVolumeSource {
	for _, v := range w.Pod.Volumes {
		if v.Name != volume || v.HostPath == nil || hasType(v.HostPath, corev1.HostPathSocket) {
			continue
		}
		// Keep a File whose path looks like a device: manifests give device files that type too.
		if !hasType(v.HostPath, corev1.HostPathFile, corev1.HostPathFileOrCreate) || looksLikeDevice(path.Clean(v.HostPath.Path)) {
			return v.HostPath
		}
	}
	return nil
}

func hasType(source *corev1.HostPathVolumeSource, types ...corev1.HostPathType) bool {
	return source.Type != nil && slices.Contains(types, *source.Type)
}

// uses returns each use of a host path that may be a device, or udev's database.
// It skips a container that propagates mounts, because that container must stay privileged.
func (w *Workload) uses() (all []use) {
	for _, c := range w.containers() {
		if !c.propagatesMounts() {
			mounted := w.mountsOf(c)
			all = slices.Concat(all, mounted, namedBy(c, mounted))
		}
	}
	return all
}

func (w *Workload) mountsOf(c container) (uses []use) {
	for i, mount := range c.VolumeMounts {
		if source := w.hostPathOf(mount.Name); source != nil {
			uses = append(uses, use{
				container:     c,
				hostPath:      path.Join(source.Path, mount.SubPath, expand(mount.SubPathExpr, c.Env)),
				containerPath: path.Join("/", mount.MountPath),
				mount:         &c.VolumeMounts[i],
				hasDeviceType: hasType(source, corev1.HostPathCharDev, corev1.HostPathBlockDev),
			})
		}
	}
	return uses
}

// expand replaces each $(NAME) whose value is in the spec. As in the kubelet, the last value counts.
func expand(expression string, env []corev1.EnvVar) string {
	for _, variable := range slices.Backward(env) {
		if variable.ValueFrom == nil {
			expression = strings.ReplaceAll(expression, "$("+variable.Name+")", variable.Value)
		}
	}
	return expression
}

// pathInText finds a path that starts a word, or follows a scheme as in serial:///dev/ttyUSB0.
// The match includes a shell's special characters, so that namedBy can skip such a path.
var pathInText = regexp.MustCompile(`(?:^|://|[\s"'=<>,;:|(\[{])(/[^\s"'=<>,;|&()\]}]+)`)

// namedBy returns the devices that a container's command and environment name.
// A privileged container has all of the host's device files with no mount.
func namedBy(c container, mounted []use) (uses []use) {
	texts := slices.Concat(c.Command, c.Args)
	for _, variable := range c.Env {
		texts = append(texts, variable.Value)
	}
	for _, match := range pathInText.FindAllStringSubmatch(strings.Join(texts, "\n"), -1) {
		name := match[1]
		if strings.ContainsAny(name, "$*?[{%`\\") {
			continue // A shell or the program will expand this into another path.
		}
		u, reached := c.reach(path.Clean(name), mounted)
		isDevice := looksLikeDevice(u.hostPath) && u.hostPath != "/dev"
		if reached && isDevice && !slices.Contains(uses, u) {
			uses = append(uses, u)
		}
	}
	return uses
}

// reach returns the host's file that the container finds at a path, through its privileges or through a mount of a hotplug
// directory such as /dev. It reports false for a path in any other mount, and for a mounted path that is itself a hotplug directory.
func (c container) reach(name string, mounted []use) (u use, reached bool) {
	mount := c.mountWith(name)
	if mount == nil {
		return use{container: c, hostPath: name, containerPath: name}, c.isPrivileged()
	}
	for _, m := range mounted {
		if m.mount == mount && isHotplug(m.hostPath) {
			hostPath := path.Join(m.hostPath, strings.TrimPrefix(name, m.containerPath))
			return use{container: c, hostPath: hostPath, containerPath: name, inMount: true}, !isHotplug(hostPath)
		}
	}
	return use{}, false
}

// mountWith returns the innermost mount that a path of the container lies in, or nil.
func (c container) mountWith(name string) (innermost *corev1.VolumeMount) {
	for i, mount := range c.VolumeMounts {
		if !within(name, path.Join("/", mount.MountPath)) {
			continue
		}
		if innermost == nil || len(mount.MountPath) > len(innermost.MountPath) {
			innermost = &c.VolumeMounts[i]
		}
	}
	return innermost
}

// containersOf returns the containers of some uses, each once.
func containersOf(uses []use) (all []container) {
	for _, u := range uses {
		if !slices.Contains(all, u.container) {
			all = append(all, u.container)
		}
	}
	return all
}

// concurrentHolders returns how many of a pod's containers, given in the order in which they start, hold a device at the same time.
func concurrentHolders(containers []container) (most int) {
	running := 0
	for _, c := range containers {
		most = max(most, running+1)
		if !c.endsFirst() {
			running++
		}
	}
	return most
}
