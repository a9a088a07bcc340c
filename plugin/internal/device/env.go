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

// A variable is one device's part of an environment variable. The variable's name is the prefix followed by the resource's name.
type variable struct{ prefix, value string }

// describe gives a device the serial number and PCI address of some hardware, unless it has them already.
func (r *resolver) describe(d *Device, key hardware.Key) {
	d.serial = cmp.Or(d.serial, r.Hardware.Serial(key))
	d.pciAddress = cmp.Or(d.pciAddress, key.Ancestor(hardware.PCI).Name)
}

// env returns the environment of a container that holds some devices. What the policy sets wins.
func (r *Resource) env(devices []*Device) map[string]string {
	lists := r.usualVariables(devices)
	if len(lists)+len(r.Policy.Spec.DeviceEnv) == 0 {
		return r.Policy.Spec.Env
	}
	for name, fact := range r.Policy.Spec.DeviceEnv {
		lists[name] = nil
		for _, d := range devices {
			lists[name] = append(lists[name], d.facts(fact)...)
		}
	}
	env := map[string]string{}
	for name, values := range lists {
		env[name] = strings.ReplaceAll(strings.Join(values, ","), "\x00", "") // A serial number may have any character.
	}
	maps.Copy(env, r.Policy.Spec.Env)
	return env
}

// usualVariables returns the variables that KubeVirt and the SR-IOV tools look for, each as a list of values.
func (r *Resource) usualVariables(devices []*Device) map[string][]string {
	byPrefix := map[string][]string{}
	info := map[string]map[string]map[string]string{} // by address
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

// facts returns the values that a device has of a fact.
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
			if file := &d.Files[i]; file.Key.Kind != "" && !file.Common {
				values = append(values, file.ContainerPath)
			}
		}
	}
	return slices.DeleteFunc(values, func(value string) bool { return value == "" })
}
