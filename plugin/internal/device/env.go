package device

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/nodefit/nodefit/api/policy"
	"github.com/nodefit/nodefit/plugin/internal/hardware"
)

// This file builds the environment variables that tell a container about its devices, such as PCIDEVICE_EXAMPLE_COM_VF=0000:3b:02.1 for the
// resource example.com/vf.

// A variable is one device's part of an environment variable. The variable's name is the prefix followed by the resource's name.
type variable struct{ prefix, value string }

// env returns the environment of a container that holds some devices. It has three sources, of which a later one overrides an earlier one:
// the variables that other tools look for, the policy's deviceEnv, and the policy's env.
func (r *Resource) env(devices []*Device) map[string]string {
	valuesByName := r.usualVariables(devices)
	if len(valuesByName)+len(r.Policy.Spec.DeviceEnv) == 0 {
		return r.Policy.Spec.Env
	}
	for name, fact := range r.Policy.Spec.DeviceEnv {
		valuesByName[name] = nil // This overrides a usual variable of the same name.
		for _, d := range devices {
			valuesByName[name] = append(valuesByName[name], d.facts(fact)...)
		}
	}
	env := map[string]string{}
	for name, values := range valuesByName {
		env[name] = strings.ReplaceAll(strings.Join(values, ","), "\x00", "") // A serial number may have a NUL, but no variable may.
	}
	maps.Copy(env, r.Policy.Spec.Env)
	return env
}

// usualVariables returns the variables that KubeVirt and the SR-IOV tools look for, each as a list of values.
func (r *Resource) usualVariables(devices []*Device) map[string][]string {
	byPrefix := map[string][]string{}
	info := map[string]map[string]map[string]string{} // by a function's address, then by section and key
	for _, d := range devices {
		if v := d.kubeVirt; v.prefix != "" {
			byPrefix[v.prefix] = append(byPrefix[v.prefix], v.value)
		}
		for _, f := range d.Functions {
			info[f.Address] = f.info
		}
	}

	suffix := "_" + strings.ToUpper(strings.NewReplacer(".", "_", "/", "_").Replace(r.Name))
	lists := map[string][]string{}
	set := func(name string, values ...string) {
		lists[name] = values
		// Those tools keep a dash in the name, which no shell can read, so set both spellings.
		lists[strings.ReplaceAll(name, "-", "_")] = values
	}
	for prefix, values := range byPrefix {
		set(prefix+suffix, values...)
	}
	if len(info) > 0 {
		encoded, _ := json.Marshal(info) // Plain data cannot fail.
		set("PCIDEVICE"+suffix, slices.Sorted(maps.Keys(info))...)
		set("PCIDEVICE"+suffix+"_INFO", string(encoded))
	}
	return lists
}

// facts returns a device's values for one of the facts that deviceEnv can ask for, such as its serial number. It drops empty values.
func (d *Device) facts(fact policy.DeviceFact) (values []string) {
	switch fact {
	case policy.FactID:
		values = []string{d.ID}
	case policy.FactPCIAddress:
		values = []string{d.pciAddress}
	case policy.FactSerial:
		values = []string{d.serial}
	case policy.FactPath:
		for i := range d.Files {
			// Skip a file that has no hardware of its own (no key), such as /dev/vfio/vfio, and one that several devices have in common.
			if file := &d.Files[i]; file.Key.Kind != "" && !file.Common {
				values = append(values, file.ContainerPath)
			}
		}
	}
	return slices.DeleteFunc(values, func(value string) bool { return value == "" })
}

// setSerialAndAddress gives a device the serial number and PCI address of some hardware, unless it has them already.
func (r *resolver) setSerialAndAddress(d *Device, key hardware.Key) {
	d.serial = cmp.Or(d.serial, r.Hardware.Serial(key))
	d.pciAddress = cmp.Or(d.pciAddress, key.Ancestor(hardware.PCI).Name)
}
