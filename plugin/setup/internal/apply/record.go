package apply

import (
	"slices"

	"github.com/nodefit/nodefit/plugin/internal/hostplan"
)

// Begin notes the earlier state of a change's target. The record must be on disk before the change is made.
func Begin(r *hostplan.Record, c *hostplan.Change) {
	switch c.Action {
	case hostplan.SetCount:
		r.VFs[c.Target] = hostplan.MadeVFs{Setups: c.Setups, Count: c.Count, Autoprobe: c.Autoprobe, AllowUplink: c.AllowUplink, Unfinished: true}
	case hostplan.Bind, hostplan.Restore:
		b := r.Bindings[c.Target]
		b.Setups, b.Original, b.Unfinished = c.Setups, c.Original, true
		if c.Action == hostplan.Bind && b.Override != c.Driver {
			b.Replaced = append(slices.Clone(b.Replaced), b.Override)
			b.Override = c.Driver
		}
		r.Bindings[c.Target] = b
	case hostplan.SetUp:
		r.Raised[c.Target] = hostplan.Raised{Setups: c.Setups, AcceptRA: c.AcceptRA}
	case hostplan.SetMTU:
		original := c.FromMTU
		if earlier := r.MTUs[c.Target]; earlier.Original != 0 {
			original = earlier.Original
		}
		given := []int{c.MTU, c.FromMTU}
		r.MTUs[c.Target] = hostplan.ChangedMTU{Setups: c.Setups, Original: original, Given: given, AllowUplink: c.AllowUplink}
	case hostplan.Load, hostplan.Finish, hostplan.SetDown:
	}
}

// End notes how a change ended. One that failed and could not be undone stays unfinished.
func End(r *hostplan.Record, c *hostplan.Change, o Outcome) {
	switch {
	case o.BuiltIn:
		r.BuiltIn = append(r.BuiltIn, c.Target)
	case c.Action == hostplan.Finish && o.Err == nil:
		made := r.VFs[c.Target]
		made.Count, made.Unfinished = c.Count, false
		r.VFs[c.Target] = made
	case c.Action == hostplan.Bind && o.Err == nil:
		r.Bindings[c.Target] = hostplan.Binding{Setups: c.Setups, Override: c.Driver, Original: c.Original}
	case c.Action == hostplan.Bind && o.Undone && c.FromOverride != "":
		r.Bindings[c.Target] = hostplan.Binding{Setups: c.Setups, Override: c.FromOverride, Original: c.Original}
	case c.Action == hostplan.Bind && o.Undone:
		delete(r.Bindings, c.Target)
	case c.Action == hostplan.Restore && o.Err == nil:
		delete(r.Bindings, c.Target)
	}
}
