package adopt

import (
	"path"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// A pathUse, or "use" for short, is a path of the host that a container reaches. The container either mounts the path, or only
// names it in its command or environment, as a privileged container does with --port=/dev/ttyUSB0.
type pathUse struct {
	container               container
	hostPath, containerPath string
	// mount is nil for a path that is only named.
	mount *corev1.VolumeMount
	// hasDeviceType is true if the volume's type says that it is a device.
	hasDeviceType bool
	// inMount is true for a named path that lies in a mount of a directory such as /dev.
	inMount bool
}

// uses returns each use of a host path that may be a device or may be udev's database.
// It skips a container that has a mount with Bidirectional propagation, because that container must stay privileged.
func (w *Workload) uses() (all []pathUse) {
	for _, c := range w.containers() {
		if !c.propagatesMounts() {
			mounted := w.mountsOf(c)
			all = slices.Concat(all, mounted, namedBy(c, mounted))
		}
	}
	return all
}

func (w *Workload) mountsOf(c container) (uses []pathUse) {
	for i, mount := range c.VolumeMounts {
		if source := w.hostPathOf(mount.Name); source != nil {
			uses = append(uses, pathUse{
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

// hostPathOf returns the hostPath of a volume, or nil if the volume has none or its type rules out a device.
func (w *Workload) hostPathOf(volume string) *corev1.HostPathVolumeSource {
	for _, v := range w.Pod.Volumes {
		if v.Name != volume || v.HostPath == nil || hasType(v.HostPath, corev1.HostPathSocket) {
			continue
		}
		// Keep a File whose path looks like a device: manifests give device files that type too.
		isTypeFile := hasType(v.HostPath, corev1.HostPathFile, corev1.HostPathFileOrCreate)
		if !isTypeFile || looksLikeDevice(path.Clean(v.HostPath.Path)) {
			return v.HostPath
		}
	}
	return nil
}

func hasType(source *corev1.HostPathVolumeSource, types ...corev1.HostPathType) bool {
	return source.Type != nil && slices.Contains(types, *source.Type)
}

// expand replaces each $(NAME) in a subPathExpr whose value is written in the pod's spec. As in the kubelet, the last value counts.
func expand(expression string, env []corev1.EnvVar) string {
	for _, variable := range slices.Backward(env) {
		if variable.ValueFrom == nil {
			expression = strings.ReplaceAll(expression, "$("+variable.Name+")", variable.Value)
		}
	}
	return expression
}

// pathInText finds a path that starts a word, or follows a scheme as in serial:///dev/ttyUSB0.
// The match includes characters such as $ and *, so that namedBy can skip a path that has them.
var pathInText = regexp.MustCompile(`(?:^|://|[\s"'=<>,;:|(\[{])(/[^\s"'=<>,;|&()\]}]+)`)

// namedBy returns a use for each device that a container names in its command or environment, and can reach.
// mounted are the container's hostPath mounts.
func namedBy(c container, mounted []pathUse) (uses []pathUse) {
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

// reach works out which of the host's files a container finds at a path that it names. mounted are the container's hostPath mounts.
// There are two ways to reach a device:
//   - The path is in no mount, and the container is privileged, so that it has the host's device files.
//   - The path is in a mount of a hotplug directory: one such as /dev or /dev/serial, which shows whatever is plugged in.
//
// The second way does not count if the path itself names a hotplug directory, as /dev/serial does in a mount of /dev.
func (c container) reach(name string, mounted []pathUse) (u pathUse, reached bool) {
	mount := c.mountWith(name)
	if mount == nil {
		return pathUse{container: c, hostPath: name, containerPath: name}, c.isPrivileged()
	}
	for _, m := range mounted {
		if m.mount == mount && isHotplug(m.hostPath) {
			hostPath := path.Join(m.hostPath, strings.TrimPrefix(name, m.containerPath))
			return pathUse{container: c, hostPath: hostPath, containerPath: name, inMount: true}, !isHotplug(hostPath)
		}
	}
	return pathUse{}, false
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

// notHardware lists the paths in /dev that need no privilege, or are not devices.
var notHardware = []string{
	"/dev/shm", "/dev/hugepages", "/dev/mqueue", "/dev/log", "/dev/pts", "/dev/ptmx", "/dev/tty", "/dev/fd",
	"/dev/stdin", "/dev/stdout", "/dev/stderr",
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
func (u pathUse) isUdev() bool {
	dirs := []string{"/run/udev", "/var/run/udev"}
	return within(u.hostPath, dirs...) && within(u.containerPath, dirs...)
}

// containersOf returns the containers of some uses, each once.
func containersOf(uses []pathUse) (all []container) {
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
		if !c.endsFirst() { // An ordinary init container ends, and passes its devices on, before the next one starts.
			running++
		}
	}
	return most
}
