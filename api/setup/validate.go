package setup

import (
	"fmt"
	"slices"
	"strings"

	"github.com/nodefit/nodefit/api/policy"
)

// Limits on one HostSetup. The CRD's schema states the same ones.
const (
	maxEntries    = 32
	maxCount      = 1024
	minMTU        = 68
	maxMTU        = 65535
	maxNameLength = 55 // the kernel's, for a module
)

// Validate returns everything that is wrong with the HostSetup called name. What depends on
// the node, such as its allowed modules, is for nodefit-setup to check.
func Validate(name string, spec *Spec) []policy.FieldError {
	v := validator{policy.ValidateScope(name, spec.NodeSelector)} // Start with the faults of the name and the node selector.
	each(&v, "spec.modules", spec.Modules, v.kernelName)
	each(&v, "spec.virtualFunctions", spec.VirtualFunctions, v.virtualFunctions)
	each(&v, "spec.drivers", spec.Drivers, v.driver)
	if _, _, valid := spec.MaxConcurrent.parse(); !valid {
		v.refuse("spec.maxConcurrent", "%.32q is not a number from 1, or a percentage from 1%% to 100%%", spec.MaxConcurrent)
	}
	if !slices.Contains([]OnDelete{"", Restore, Keep}, spec.OnDelete) {
		v.refuse("spec.onDelete", "%.32q is not Restore or Keep", spec.OnDelete)
	}
	return v.errs
}

type validator struct{ errs []policy.FieldError }

func (v *validator) refuse(field, format string, args ...any) {
	v.errs = append(v.errs, policy.FieldError{Field: field, Reason: fmt.Sprintf(format, args...)})
}

func each[T any](v *validator, field string, values []T, check func(field string, value T)) {
	if len(values) > maxEntries {
		v.refuse(field, "has %d items, and the limit is %d", len(values), maxEntries)
		return
	}
	for i, value := range values {
		check(fmt.Sprintf("%s[%d]", field, i), value)
	}
}

// kernelName checks the name of a module or a driver, which becomes an argument of modprobe or part of a path.
func (v *validator) kernelName(field, name string) {
	if !isKernelName(name) {
		v.refuse(field,
			"%.64q is not a name such as vfio-pci: use at most %d letters, digits, '-' and '_', and start with a letter or digit",
			name, maxNameLength)
	}
}

func isKernelName(name string) bool {
	const alphanumeric = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"
	if name == "" || len(name) > maxNameLength {
		return false
	}
	startsWell := strings.Contains(alphanumeric, name[:1])
	return startsWell && strings.Trim(name, alphanumeric+"-_") == ""
}

func (v *validator) virtualFunctions(field string, entry VirtualFunctions) {
	v.pci(field+".pci", &entry.PCI)
	if entry.Count < 0 || entry.Count > maxCount {
		v.refuse(field+".count", "is %d, and must be from 0 to %d", entry.Count, maxCount)
	}
	if entry.MTU != 0 && (entry.MTU < minMTU || entry.MTU > maxMTU) {
		v.refuse(field+".mtu", "is %d, and must be from %d to %d", entry.MTU, minMTU, maxMTU)
	}
	for _, name := range slices.Concat(entry.PCI.PhysicalFunctions, entry.PCI.RootDevices) {
		if strings.Contains(name, "#") { // In a DevicePolicy, ens1f0#0-3 selects the first four VFs of ens1f0.
			v.refuse(field+".pci", "%.64q has VF indexes, but this selects physical functions", name)
		}
	}
}

func (v *validator) driver(field string, entry Driver) {
	v.pci(field+".pci", &entry.PCI)
	v.kernelName(field+".driver", entry.Driver)
	v.forbid(field+".pci.drivers", len(entry.PCI.Drivers) > 0, changesWithDriver)
	v.forbid(field+".pci.rdma", entry.PCI.RDMA, changesWithDriver)
	v.forbid(field+".pci.pKeys", len(entry.PCI.PKeys) > 0, changesWithDriver)
}

const (
	changesWithDriver = "depends on the driver, so a function would stop matching once it is bound"
	onlyInPolicy      = "applies only in a DevicePolicy"
)

// pci checks a PCI selector. Its type is shared with DevicePolicy, and has fields that a HostSetup may not use.
func (v *validator) pci(field string, p *policy.PCI) {
	v.errs = append(v.errs, p.Validate(field)...)
	v.forbid(field+".linkNames", len(p.LinkNames) > 0, onlyInPolicy)
	v.forbid(field+".vdpaType", p.VDPAType != "", onlyInPolicy)
	v.forbid(field+".vhostNet", p.VhostNet, onlyInPolicy)
	v.forbid(field+".linkHealth", p.LinkHealth, onlyInPolicy)
	v.forbid(field+".excludeTopology", p.ExcludeTopology, onlyInPolicy)
	v.forbid(field+".additionalInfo", len(p.AdditionalInfo) > 0, onlyInPolicy)
}

func (v *validator) forbid(field string, isSet bool, reason string) {
	if isSet {
		v.refuse(field, "%s", reason)
	}
}
