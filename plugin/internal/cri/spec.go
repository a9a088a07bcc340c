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

// parseSpec reads the info of a container, whose pod has a RuntimeClass with the given handler.
func parseSpec(text, handler string) *Spec {
	var parsed info
	if json.Unmarshal([]byte(text), &parsed) != nil {
		return &Spec{}
	}
	linux := &parsed.RuntimeSpec.Linux
	spec := &Spec{PID: parsed.PID, Cgroup: linux.CgroupsPath, Isolated: isIsolated(parsed.RuntimeType, handler)}
	for _, rule := range linux.Resources.Devices {
		if rule.Type == "" || rule.Type == "a" {
			spec.Privileged = rule.Allow
		}
	}
	types := map[string]host.FileType{"c": host.Char, "u": host.Char, "b": host.Block}
	for _, d := range linux.Devices {
		if t, numbered := types[d.Type]; numbered && !spec.Privileged {
			spec.Devices = append(spec.Devices, Device{d.Path, host.Number{Type: t, Major: d.Major, Minor: d.Minor}})
		}
	}
	wanted := map[string]bool{}
	for _, mount := range parsed.RuntimeSpec.Mounts {
		if strings.HasPrefix(mount.Source, "/") {
			spec.Mounts = append(spec.Mounts, mount.Source)
			wanted[VariableFor(mount.Source)] = true
		}
	}
	for _, variable := range parsed.RuntimeSpec.Process.Env { // The last wins, and those from CDI follow the pod's own.
		if name, value, _ := strings.Cut(variable, "="); name != "" && wanted[name] {
			if spec.Env == nil {
				spec.Env = map[string]string{}
			}
			spec.Env[name] = value
		}
	}
	return spec
}

// isIsolated goes by containerd's shim. CRI-O names only the handler.
func isIsolated(shim, handler string) bool {
	if shim != "" && !strings.HasPrefix(shim, "io.containerd.runc.") {
		return true
	}
	return strings.Contains(handler, "kata") || strings.Contains(handler, "runsc") || strings.Contains(handler, "gvisor")
}
