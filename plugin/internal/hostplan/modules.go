package hostplan

import (
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/nodefit/nodefit/plugin/internal/host"
)

// moduleName returns a module's name as the kernel spells it.
func moduleName(name string) string { return strings.ReplaceAll(name, "-", "_") }

// ModulePath returns the directory that a module has once it is loaded.
func ModulePath(name string) string { return "/sys/module/" + moduleName(name) }

// readModules notes which of the wanted modules the kernel has, and whether it can be given more.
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
	reader := root.Reader() // Whatever cannot be read here, modprobe finds out.
	h.cannotLoad = whyNoModules(reader)
	if h.cannotLoad == "" {
		return
	}
	// Without modprobe, only this list shows a module that is built in and has no parameters.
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
	wanted := map[string][]string{}
	for _, s := range p.Setups {
		for _, module := range s.Spec.Modules {
			if name := moduleName(module); !slices.Contains(wanted[name], s.Name) {
				wanted[name] = append(wanted[name], s.Name)
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(wanted)) {
		setups := wanted[name]
		switch {
		case p.Busy[name] != "":
			p.loading = true
			p.addFinding(Deferred, setups, p.Busy[name])
		case slices.Contains(p.modules, name) || slices.Contains(p.Record.BuiltIn, name): // The kernel has it.
		case p.cannotLoad != "":
			p.addFinding(Refused, setups, "the module "+name+" is not loaded: "+p.cannotLoad)
		case !p.mayLoad(name):
			p.addFinding(Refused, setups, "the module "+name+" is not loaded: it is not on the list that was allowed at installation")
		default:
			p.add(Change{Action: Load, Setups: setups, Target: name})
		}
	}
}

func (p *planner) mayLoad(name string) bool {
	for _, allowed := range p.AllowModules {
		if moduleName(allowed) == name {
			return true
		}
	}
	return false
}
