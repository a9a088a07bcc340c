// Package hostplan works out what HostSetups mean for this host: what to change, what each
// change destroys, and what to refuse. It reads the host first, then decides in a pure function.
// It never changes anything.
//
// A function is a PCI function. A physical function (PF) can have virtual functions (VFs), and a link is a network interface.
package hostplan

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/nodefit/nodefit/api/setup"
	"github.com/nodefit/nodefit/plugin/internal/host"
)

// Setup is a valid HostSetup.
type Setup struct {
	Name string     `json:"name"`
	Spec setup.Spec `json:"spec"`
}

// For reads the host, and returns the changes that would bring it in line with the HostSetups. The caller makes the changes that can start,
// and then asks for a new plan, passing on what the last plan has learnt.
func For(view *host.View, in Input) Plan { return decide(readFacts(view, in), in) }

// Input is everything but the host that a plan depends on. Record, Used, Names and Loans carry over from one [Plan] to the next.
type Input struct {
	Setups       []Setup
	AllowModules []string
	// Record is what has been done in this boot. Planning does not modify it. Recorded work that the Setups no longer ask for is undone.
	Record Record
	// Used is the last plan's [Plan.Used]: the functions that the host depends on. It keeps a function protected while its link has no IP
	// address for a while, as at boot.
	Used Uses
	// Names is the last plan's [Plan.Names]: the function behind each link name in a selector.
	Names Names
	// Busy maps the [Change.Target] of each change that is under way to a description. Those targets are neither read nor planned for.
	Busy map[string]string
	// Loans is the last plan's [Plan.Loans]. That plan may have been made before a reboot.
	Loans Loans
	// Suspended maps the [Change.Key] of each change that may not be tried now to the reason.
	Suspended map[string]string
}

// Plan is the difference between the host and the HostSetups.
type Plan struct {
	// Changes are in the order in which to start them.
	Changes []Change
	// Findings say what is not changed and why. The most severe come first.
	Findings []Finding
	// Record is [Input.Record] brought up to date. It lacks what is no longer true of the host, and names the HostSetups that want
	// each recorded change now.
	Record Record
	// Loans says which disks pods have had, because their controller was bound to VFIO. The data on such a disk is the pods' own, so it is
	// no reason to refuse to bind the controller again.
	Loans Loans
	// Used lists the selected functions that the host depends on, or did in an earlier plan.
	Used Uses
	// Names maps each link name in a selector to its function, so that the next plan finds the function after a renaming.
	Names Names
}

// Uses maps the address of a PCI function to the reason why the host depends on it: for a link, or for a disk.
type Uses struct {
	Links map[string]string `json:"links,omitempty"`
	Disks map[string]string `json:"disks,omitempty"`
}

// Action is a kind of change.
type Action string

// The actions.
const (
	// Load loads a module.
	Load Action = "load"
	// SetCount replaces a function's VFs with new ones, which get no driver until [Finish] or [Bind].
	SetCount Action = "count"
	// Finish follows SetCount. It lets VFs get their usual drivers again.
	Finish Action = "finish"
	// Bind gives a function a driver, by setting its driver_override.
	Bind Action = "bind"
	// Restore clears driver_override, and gives the function its earlier driver.
	Restore Action = "restore"
	// SetUp sets a physical function's link up, and SetDown undoes that.
	SetUp   Action = "up"
	SetDown Action = "down"
	// SetMTU gives a function's link an MTU, which may be its earlier one.
	SetMTU Action = "mtu"
)

// Change is one step towards the HostSetups. Each action uses only some of the fields.
type Change struct {
	Action Action
	// Setups are the HostSetups that want it, or whose work it undoes.
	Setups []string
	// Target is a module or a PCI address. A VF that has yet to be made is written as <parent>#<index>.
	Target string
	// Parent is the address of the Target's physical function, if it is a VF.
	Parent string

	// These fields are for SetCount and Finish, and AllowUplink is also for SetUp and SetMTU.

	// Count is the wanted number of VFs, and FromCount the present number.
	Count, FromCount int
	// Autoprobe is what sriov_drivers_autoprobe was before any change.
	Autoprobe string
	// AllowUplink is true if the HostSetups permit the change on a link that the host uses.
	AllowUplink bool
	// Probe lists the VFs that Finish hands to their usual driver.
	Probe []string

	// These fields are for SetUp, SetDown and SetMTU.

	// Links are the sysfs directories of the Target's links.
	Links []string
	// MTU is the wanted MTU of those links, and FromMTU the present one.
	MTU, FromMTU int
	// AcceptRA is what the links' sysctl accept_ra (accept IPv6 router advertisements) was before any change.
	AcceptRA string
	// IgnoreRouters is true if SetUp turns accept_ra off.
	IgnoreRouters bool

	// These fields are for Bind and Restore.

	// Driver is the driver that the Target is to have, or "" for none. In a Restore it may be [UsualDriver].
	Driver string
	// FromOverride is the driver that the Target has from an earlier Bind, or "". A Bind that fails goes back to it, or else to Original.
	FromOverride string
	// Original is the driver that the Target had before nodefit first bound it.
	Original string

	// Disrupts lists the addresses of the functions whose devices the change destroys or resets. The change must wait for their holders.
	Disrupts []string
	// Absent lists the functions in Disrupts whose link is used in another network namespace, such as a pod's. Either the link has been
	// moved there, or a macvlan there is stacked on it and would be lost. The change waits for such a link as it does for a holder.
	Absent []string
	// Later is true if the change must wait for an earlier change, and for the new plan that follows.
	Later bool
}

// UsualDriver stands for whichever driver the kernel picks. It is the Original of a VF that nodefit bound as soon as the VF was made,
// before the kernel could pick one.
const UsualDriver = "*"

// Key identifies a change across plans, so that the caller can count its attempts.
func (c *Change) Key() string {
	if c.Action == SetMTU {
		return fmt.Sprint(c.Action, " ", c.Target, " ", c.MTU)
	}
	return fmt.Sprint(c.Action, " ", c.Target, " ", c.Count, " ", c.Driver)
}

// String describes the change, in the imperative.
func (c *Change) String() string {
	switch {
	case c.Action == Load:
		return "load the module " + c.Target
	case c.Action == SetCount:
		return fmt.Sprintf("change the VFs of %s from %d to %d", c.Target, c.FromCount, c.Count)
	case c.Action == Finish:
		return "let the VFs of " + c.Target + " get their drivers"
	case c.Action == SetUp || c.Action == SetDown:
		return fmt.Sprintf("set the link of %s %s", c.Target, c.Action)
	case c.Action == SetMTU:
		return fmt.Sprintf("change the MTU of %s from %d to %d", c.Target, c.FromMTU, c.MTU)
	case c.Action == Bind:
		return "bind " + c.Target + " to " + c.Driver
	case c.Driver == "": // From here on, the action is Restore.
		return "leave " + c.Target + " without a driver, as it was"
	case c.Driver == UsualDriver:
		return "give " + c.Target + " back to its usual driver"
	}
	return "give " + c.Target + " back to " + c.Driver
}

// WaitsFor describes the holders and links that the change must wait for, or returns "". holders names the holders of each function, by PCI
// address.
func (c *Change) WaitsFor(holders map[string][]string) string {
	var waits []string
	for _, address := range c.Disrupts {
		if len(holders[address]) > 0 {
			waits = append(waits, strings.Join(holders[address], " and ")+", which holds "+address)
		} else if slices.Contains(c.Absent, address) {
			waits = append(waits, "a link of "+address+", which is in another network namespace")
		}
	}
	return strings.Join(waits, "; for ")
}

// Disrupted maps the address of each function whose devices the changes destroy or reset to a HostSetup that wants such a change.
func Disrupted(changes []Change) map[string]string {
	functions := map[string]string{}
	for _, c := range changes {
		for _, address := range c.Disrupts {
			functions[address] = c.Setups[0]
		}
	}
	return functions
}

// Kind is a kind of finding. The more severe ones come first.
type Kind int

// The kinds.
const (
	// Suspended is a change that is needed, but that [Input.Suspended] names.
	Suspended Kind = iota
	// Deferred is something that cannot be planned until a change in [Input.Busy] has ended, or a slow read has returned.
	Deferred
	// Protected is a refusal to touch what the host depends on.
	Protected
	// Refused is any other refusal.
	Refused
	// Note is a selector that picks nothing.
	Note
)

// Finding says why part of a HostSetup leads to no change.
type Finding struct {
	Kind  Kind
	Setup string
	Text  string
}

// Decode parses and validates the JSON spec of a HostSetup from the cluster. If the companion could not tell whether the HostSetup selects
// this node, problem says why, and Decode returns that as the error.
func Decode(name string, spec []byte, problem string) (Setup, error) {
	s := Setup{Name: name}
	if problem != "" {
		return s, errors.New(problem)
	}
	decoder := json.NewDecoder(bytes.NewReader(spec))
	decoder.DisallowUnknownFields() // A field of a later release may narrow a selector.
	if err := decoder.Decode(&s.Spec); err != nil {
		return s, errors.New("spec: " + strings.TrimPrefix(err.Error(), "json: "))
	}
	if faults := setup.Validate(name, &s.Spec); len(faults) > 0 {
		return s, faults[0]
	}
	return s, nil
}

// NameTaken returns the error for a HostSetup from the cluster that has the name of one in a file.
func NameTaken(file string) error { return fmt.Errorf("its name is taken on this node, by %s", file) }

func byName(a, b Setup) int { return strings.Compare(a.Name, b.Name) }
