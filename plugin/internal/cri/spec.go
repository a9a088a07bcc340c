package cri

import (
	"encoding/json"
	"strings"

	"github.com/nodefit/nodefit/plugin/internal/host"
)

// info is what containerd and CRI-O add to a container's status. It is no stable API, but the OCI spec in it is.
type info struct {
	PID         int    `json:"pid"`
	RuntimeType string `json:"runtimeType"`
	RuntimeSpec struct {
		Process struct {
			Env []string `json:"env"`
		} `json:"process"`
		Mounts []struct {
			Source string `json:"source"`
		} `json:"mounts"`
		Linux struct {
			CgroupsPath string `json:"cgroupsPath"`
			Devices     []struct {
				Path  string `json:"path"`
				Type  string `json:"type"`
				Major uint32 `json:"major"`
				Minor uint32 `json:"minor"`
			} `json:"devices"`
			Resources struct {
				Devices []struct {
					Allow bool   `json:"allow"`
					Type  string `json:"type"`
				} `json:"devices"`
			} `json:"resources"`
		} `json:"linux"`
	} `json:"runtimeSpec"`
}

// parseSpec parses the JSON that a verbose ContainerStatus has under "info". handler is that of the pod's RuntimeClass. JSON that cannot be
// parsed gives an empty Spec.
func parseSpec(text, handler string) *Spec {
	var parsed info
	if json.Unmarshal([]byte(text), &parsed) != nil {
		return &Spec{}
	}
	spec := &Spec{
		PID:        parsed.PID,
		Cgroup:     parsed.RuntimeSpec.Linux.CgroupsPath,
		Privileged: parsed.allowsAllDevices(),
		Isolated:   isIsolated(parsed.RuntimeType, handler),
		Mounts:     parsed.bindMounts(),
	}
	if !spec.Privileged {
		spec.Devices = parsed.devices()
	}
	spec.Env = parsed.variablesFor(spec.Mounts)
	return spec
}

// allowsAllDevices reports whether the container's device cgroup lets it open any device. Of the rules that cover every type of device ("a"
// or no type), the last one decides.
func (i *info) allowsAllDevices() bool {
	allows := false
	for _, rule := range i.RuntimeSpec.Linux.Resources.Devices {
		if rule.Type == "" || rule.Type == "a" {
			allows = rule.Allow
		}
	}
	return allows
}

// devices returns the character and block devices. It skips FIFOs, which have no device number.
func (i *info) devices() []Device {
	var devices []Device
	for _, d := range i.RuntimeSpec.Linux.Devices {
		number := host.Number{Major: d.Major, Minor: d.Minor}
		switch d.Type {
		case "c", "u": // u is an unbuffered character device.
			number.Type = host.Char
		case "b":
			number.Type = host.Block
		default:
			continue
		}
		devices = append(devices, Device{Path: d.Path, Number: number})
	}
	return devices
}

// bindMounts returns the sources that are paths on the host, and not words such as tmpfs.
func (i *info) bindMounts() []string {
	var sources []string
	for _, mount := range i.RuntimeSpec.Mounts {
		if strings.HasPrefix(mount.Source, "/") {
			sources = append(sources, mount.Source)
		}
	}
	return sources
}

// variablesFor returns the container's environment variables that go with its ResourceClaims, or nil. For a claim, the plugin gives the
// container a mounted file and a variable with matching names: .../claims/ab12.json goes with NODEFIT_HOLDER_AB12.
func (i *info) variablesFor(mounts []string) map[string]string {
	wanted := map[string]bool{}
	for _, mount := range mounts {
		if name := VariableFor(mount); name != "" {
			wanted[name] = true
		}
	}
	var env map[string]string
	for _, variable := range i.RuntimeSpec.Process.Env { // The last value wins, so CDI's variables override the pod's own.
		name, value, _ := strings.Cut(variable, "=")
		if !wanted[name] {
			continue
		}
		if env == nil {
			env = map[string]string{}
		}
		env[name] = value
	}
	return env
}

// isIsolated reports whether a container has a kernel of its own. containerd shows that by its shim: any but runc's is taken to give one.
// CRI-O names no shim, so only the name of the handler can show it.
func isIsolated(shim, handler string) bool {
	if shim != "" && !strings.HasPrefix(shim, "io.containerd.runc.") {
		return true
	}
	return strings.Contains(handler, "kata") || strings.Contains(handler, "runsc") || strings.Contains(handler, "gvisor")
}
