package hostplan

import (
	"maps"
	"slices"
)

// Record is what nodefit has done to the host in this boot, with the earlier state, so that each change can be undone. Its maps are by PCI
// address. In each of their values, Setups names the HostSetups that want the change.
type Record struct {
	VFs      map[string]MadeVFs    `json:"vfs,omitempty"`
	Bindings map[string]Binding    `json:"bindings,omitempty"`
	Raised   map[string]Raised     `json:"raised,omitempty"`
	MTUs     map[string]ChangedMTU `json:"mtus,omitempty"`
	// BuiltIn lists the kernel modules that modprobe has accepted, but that sysfs does not show. They count as loaded.
	BuiltIn []string `json:"builtIn,omitempty"`
}

// MadeVFs records the virtual functions (VFs) that nodefit has made on a PCI function. The earlier count is always 0, since a function with
// VFs that somebody else made is left alone.
type MadeVFs struct {
	Setups []string `json:"setups"`
	Count  int      `json:"count"`
	// Autoprobe is the value that the function's sriov_drivers_autoprobe had before nodefit changed it.
	Autoprobe string `json:"autoprobe,omitempty"`
	// AllowUplink is true if the VFs were allowed on a link that the host uses, so that their removal is allowed too.
	AllowUplink bool `json:"allowUplink,omitempty"`
	// Unfinished is true from before [SetCount] writes to sysfs until [Finish] has succeeded.
	Unfinished bool `json:"unfinished,omitempty"`
}

// Binding records the driver that nodefit has written to a function's driver_override. There is no earlier override to record, since a
// function with somebody else's override is left alone.
type Binding struct {
	Setups   []string `json:"setups"`
	Override string   `json:"override"`
	// Replaced are nodefit's earlier overrides, whose drivers may still be bound while a change is unfinished.
	Replaced []string `json:"replaced,omitempty"`
	// Original is the earlier driver.
	Original string `json:"original,omitempty"`
	// Unfinished is true from before the first write of a change until after its last.
	Unfinished bool `json:"unfinished,omitempty"`
}

// Raised records that nodefit has set a function's network interface up. AcceptRA is the earlier value of its sysctl accept_ra.
type Raised struct {
	Setups   []string `json:"setups"`
	AcceptRA string   `json:"acceptRA,omitempty"`
}

// ChangedMTU records that nodefit has changed the MTU of a function's network interface.
type ChangedMTU struct {
	Setups   []string `json:"setups"`
	Original int      `json:"original"`
	// Given lists the MTUs that nodefit may have set. Any other MTU is somebody else's.
	Given       []int `json:"given"`
	AllowUplink bool  `json:"allowUplink,omitempty"`
}

// Clone returns a copy whose maps can be written to.
func (r Record) Clone() Record {
	clone := Record{
		VFs:      map[string]MadeVFs{},
		Bindings: map[string]Binding{},
		Raised:   map[string]Raised{},
		MTUs:     map[string]ChangedMTU{},
		BuiltIn:  slices.Clone(r.BuiltIn),
	}
	maps.Copy(clone.VFs, r.VFs)
	maps.Copy(clone.Bindings, r.Bindings)
	maps.Copy(clone.Raised, r.Raised)
	maps.Copy(clone.MTUs, r.MTUs)
	return clone
}

// Setups returns the names of the HostSetups whose work is recorded. They may repeat.
func (r Record) Setups() (names []string) {
	for _, made := range r.VFs {
		names = append(names, made.Setups...)
	}
	for _, binding := range r.Bindings {
		names = append(names, binding.Setups...)
	}
	for _, raised := range r.Raised {
		names = append(names, raised.Setups...)
	}
	for _, mtu := range r.MTUs {
		names = append(names, mtu.Setups...)
	}
	return names
}

// Unfinished reports whether a change for the named HostSetup was begun and has not ended.
func (r Record) Unfinished(name string) bool {
	for _, made := range r.VFs {
		if made.Unfinished && slices.Contains(made.Setups, name) {
			return true
		}
	}
	for _, binding := range r.Bindings {
		if binding.Unfinished && slices.Contains(binding.Setups, name) {
			return true
		}
	}
	return false
}

// Forget takes the named HostSetup out of the record. A change that no other HostSetup wants is dropped from the record, and so is never
// undone. Forget changes the caller's record, whose maps r shares.
func (r Record) Forget(name string) {
	without := func(names []string) []string {
		return slices.DeleteFunc(slices.Clone(names), func(other string) bool { return other == name })
	}
	for address, made := range r.VFs {
		made.Setups = without(made.Setups)
		r.VFs[address] = made
	}
	for address, binding := range r.Bindings {
		binding.Setups = without(binding.Setups)
		r.Bindings[address] = binding
	}
	for address, raised := range r.Raised {
		raised.Setups = without(raised.Setups)
		r.Raised[address] = raised
	}
	for address, mtu := range r.MTUs {
		mtu.Setups = without(mtu.Setups)
		r.MTUs[address] = mtu
	}
	maps.DeleteFunc(r.Raised, func(_ string, raised Raised) bool { return len(raised.Setups) == 0 })
	maps.DeleteFunc(r.MTUs, func(_ string, mtu ChangedMTU) bool { return len(mtu.Setups) == 0 })
	maps.DeleteFunc(r.VFs, func(_ string, made MadeVFs) bool { return len(made.Setups) == 0 })
	maps.DeleteFunc(r.Bindings, func(_ string, binding Binding) bool { return len(binding.Setups) == 0 })
}
