package apply

import (
	"slices"

	"github.com/nodefit/nodefit/plugin/internal/hostplan"
)

// The record lets nodefit-setup undo a change later, and finish one that a crash has cut short. The caller calls Begin, saves the record,
// makes the change, and then calls End. Most targets are PCI functions. Package hostplan removes an entry once the host is as it was.
//
// The entry for a function's driver has three parts:
//   - Original is the driver that the function had before nodefit first changed it.
//   - Override is the driver that nodefit last wrote to the function's driver_override.
//   - Replaced lists what the function may have instead while a Bind is unfinished: nodefit's earlier overrides, or "" for no driver.

// Begin notes the earlier state of a change's target. The record must be on disk before the change is made.
func Begin(record *hostplan.Record, c *hostplan.Change) {
	switch c.Action {
	case hostplan.SetCount: // This makes a function's VFs. They stay unfinished until a change of the kind Finish lets them have drivers.
		record.VFs[c.Target] = hostplan.MadeVFs{
			Setups:      c.Setups,
			Count:       c.Count,
			Autoprobe:   c.Autoprobe,
			AllowUplink: c.AllowUplink,
			Unfinished:  true,
		}
	case hostplan.Bind, hostplan.Restore: // Bind sets a function's driver_override, and Restore gives it its Original driver back.
		binding := record.Bindings[c.Target]
		binding.Setups, binding.Original, binding.Unfinished = c.Setups, c.Original, true
		if c.Action == hostplan.Bind && binding.Override != c.Driver {
			binding.Replaced = append(slices.Clone(binding.Replaced), binding.Override)
			binding.Override = c.Driver
		}
		record.Bindings[c.Target] = binding
	case hostplan.SetUp: // This brings a link up. AcceptRA is the earlier value of the link's sysctl accept_ra.
		record.Raised[c.Target] = hostplan.Raised{Setups: c.Setups, AcceptRA: c.AcceptRA}
	case hostplan.SetMTU:
		original := c.FromMTU
		if earlier := record.MTUs[c.Target]; earlier.Original != 0 { // Keep the MTU from before nodefit's first change.
			original = earlier.Original
		}
		possible := []int{c.MTU, c.FromMTU} // The link may end up with either MTU, since the change may fail.
		record.MTUs[c.Target] = hostplan.ChangedMTU{Setups: c.Setups, Original: original, Given: possible, AllowUplink: c.AllowUplink}
	case hostplan.Load, hostplan.Finish, hostplan.SetDown: // These have no earlier state that nodefit would bring back.
	}
}

// End notes how a change ended. If it failed and could not be undone, the record stays as Begin left it.
func End(record *hostplan.Record, c *hostplan.Change, outcome Outcome) {
	switch {
	case outcome.BuiltIn: // The module of a Load is built into the kernel. sysfs does not show it, so only the record stops another Load.
		record.BuiltIn = append(record.BuiltIn, c.Target)
	case c.Action == hostplan.Finish && outcome.Err == nil:
		made := record.VFs[c.Target]
		made.Count, made.Unfinished = c.Count, false
		record.VFs[c.Target] = made
	case c.Action == hostplan.Bind && outcome.Err == nil:
		record.Bindings[c.Target] = hostplan.Binding{Setups: c.Setups, Override: c.Driver, Original: c.Original}
	case c.Action == hostplan.Bind && outcome.Undone && c.FromOverride != "": // It failed, and nodefit's earlier override is back.
		record.Bindings[c.Target] = hostplan.Binding{Setups: c.Setups, Override: c.FromOverride, Original: c.Original}
	case c.Action == hostplan.Bind && outcome.Undone: // It failed, and the original driver is back.
		delete(record.Bindings, c.Target)
	case c.Action == hostplan.Restore && outcome.Err == nil:
		delete(record.Bindings, c.Target)
	}
}
