package hostplan

import (
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/nodefit/nodefit/plugin/internal/host"
)

// This file covers a HostSetup's spec.modules. It finds out which of those kernel modules the host lacks, and plans to load them.

// readModules lists in h.modules the wanted modules that the kernel has. If one is missing, it sets h.cannotLoad to the reason why the
// kernel can be given no more, or to "".
func (h *facts) readModules(root host.Root, setups []Setup) {
	var missing []string
	for _, s := range setups {
		for _, module := range s.Spec.Modules {
			if root.Exists(ModulePath(module)) {
				h.modules = append(h.modules, moduleName(module))
			} else {
				missing = append(missing, moduleName(module))
			}
		}
	}
	if len(missing) == 0 {
		return
	}
	reader := root.Reader() // Failed reads are ignored: modprobe will report an obstacle that they hide.
	h.cannotLoad = whyNoModules(reader)
	if h.cannotLoad == "" {
		return
	}
	// modprobe cannot be used, so make sure that the missing modules are really missing. A module that is built in and has no parameters
	// has no directory in /sys/module, and only modules.builtin shows it.
	release, _ := reader.File(256, "/proc/sys/kernel/osrelease")
	builtIn, _ := reader.File(1<<20, path.Join("/lib/modules", strings.TrimSpace(release), "modules.builtin"))
	for file := range strings.FieldsSeq(builtIn) {
		if name := moduleName(strings.TrimSuffix(path.Base(file), ".ko")); slices.Contains(missing, name) {
			h.modules = append(h.modules, name)
		}
	}
}

// whyNoModules says why no module can be loaded on the host, or returns "".
func whyNoModules(reader host.Reader) string {
	system, _ := reader.File(64<<10, "/etc/os-release", "/usr/lib/os-release")
	if slices.Contains(strings.Fields(strings.ReplaceAll(system, `"`, "")), "ID=talos") {
		return "Talos lets no pod load one; list it in machine.kernel.modules of the node's configuration"
	}
	if disabled, _ := reader.File(16, "/proc/sys/kernel/modules_disabled"); strings.TrimSpace(disabled) == "1" {
		return "the host has set kernel.modules_disabled; have it load the module at boot"
	}
	return ""
}

// planModules plans to load each module that a HostSetup names and the kernel lacks.
func (p *planner) planModules() {
	wanted := map[string][]string{} // the HostSetups that name each module
	for _, s := range p.input.Setups {
		for _, module := range s.Spec.Modules {
			if name := moduleName(module); !slices.Contains(wanted[name], s.Name) {
				wanted[name] = append(wanted[name], s.Name)
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(wanted)) {
		setups := wanted[name]
		switch {
		case p.input.Busy[name] != "": // The module is being loaded, and Busy describes that change.
			p.moduleIsPending = true // A driver that is missing now may come with the module.
			p.addFinding(Deferred, setups, p.input.Busy[name])
		case slices.Contains(p.facts.modules, name) || slices.Contains(p.input.Record.BuiltIn, name):
			// The kernel has it. Record.BuiltIn lists the modules that modprobe has accepted, but that sysfs does not show.
		case p.facts.cannotLoad != "":
			p.addFinding(Refused, setups, "the module "+name+" is not loaded: "+p.facts.cannotLoad)
		case !p.mayLoad(name):
			p.addFinding(Refused, setups, "the module "+name+" is not loaded: it is not on the list that was allowed at installation")
		default:
			p.add(Change{Action: Load, Setups: setups, Target: name})
		}
	}
}

func (p *planner) mayLoad(name string) bool {
	for _, allowed := range p.input.AllowModules {
		if moduleName(allowed) == name {
			return true
		}
	}
	return false
}

// ModulePath returns the directory that a module has once it is loaded.
func ModulePath(name string) string { return "/sys/module/" + moduleName(name) }

// moduleName returns a module's name as the kernel spells it.
func moduleName(name string) string { return strings.ReplaceAll(name, "-", "_") }
