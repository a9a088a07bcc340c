package adopt

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// Adopting a container takes privileged away, and gives back only devices. This file warns of what else the container may lose.

// notePrivileges notes what else, besides devices, each privileged container may need its privileges for.
func (a *adoptionBuilder) notePrivileges() {
	adopted := containersOf(a.replaced) // a.replaced lists the containers' uses of host paths that policies take the place of.
	for _, c := range a.workload.containers() {
		if !c.isPrivileged() {
			continue
		}
		switch {
		case c.propagatesMounts():
			a.note("container %s is left as it is: only a privileged container may have mountPropagation: Bidirectional", c.Name)
		case !slices.Contains(adopted, c):
			a.note("container %s stays privileged: it mounts and names no device, so it may be privileged for something else", c.Name)
		default:
			a.noteLosses(c)
		}
	}
}

// noteLosses says what a container may miss once it is no longer privileged.
func (a *adoptionBuilder) noteLosses(c container) {
	a.note("without privileged, container %s has only the usual capabilities, and none of the host's other devices", c.Name)
	for _, u := range a.replaced {
		for _, need := range capabilityNeeds {
			if u.container == c && strings.HasPrefix(u.hostPath, need.prefix) && !c.hasCapability(need.capability) {
				a.note("container %s may need the capability %s with %s, %s", c.Name, need.capability, u.hostPath, need.purpose)
			}
		}
	}
	if a.workload.Pod.HostNetwork && !c.hasCapability("NET_ADMIN") {
		a.note("container %s may need the capabilities NET_ADMIN and NET_RAW in the host's network, as Bluetooth does", c.Name)
	}
	for _, u := range a.workload.mountsOf(c) {
		controlsHost := within(u.hostPath, "/sys", "/proc", "/lib/modules", "/run/dbus", "/var/run/dbus") || u.hostPath == "/"
		if controlsHost {
			a.note("container %s keeps its mount of %s, and may have needed privileged to use that", c.Name, u.hostPath)
		}
	}
}

// capabilityNeeds lists the devices whose usual use also takes a capability, by the start of their paths.
var capabilityNeeds = []struct {
	prefix     string
	capability corev1.Capability
	purpose    string
}{
	{"/dev/net", "NET_ADMIN", "to make an interface"},
	{"/dev/ppp", "NET_ADMIN", "to make an interface"},
	{"/dev/fuse", "SYS_ADMIN", "to mount a file system"},
	{"/dev/loop", "SYS_ADMIN", "to mount a file system"},
	{"/dev/kmsg", "SYSLOG", "to read the kernel's log"},
	{"/dev/mem", "SYS_RAWIO", "to open it"},
	{"/dev/cpu", "SYS_RAWIO", "to open it"},
	{"/dev/sd", "SYS_RAWIO", "to send a disk commands, as SMART tools do"},
	{"/dev/sg", "SYS_RAWIO", "to send a disk commands, as SMART tools do"},
	{"/dev/nvme", "SYS_ADMIN", "to send a disk commands, as SMART tools do"},
	{"/dev/vfio", "IPC_LOCK", "to pin memory"},
	{"/dev/infiniband", "IPC_LOCK", "to pin memory"},
}

func (c container) hasCapability(name corev1.Capability) bool {
	if c.SecurityContext == nil || c.SecurityContext.Capabilities == nil {
		return false
	}
	added := c.SecurityContext.Capabilities.Add
	return slices.Contains(added, name) || slices.Contains(added, "CAP_"+name) || slices.Contains(added, "ALL")
}
