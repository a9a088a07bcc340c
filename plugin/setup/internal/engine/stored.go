package engine

import (
	"fmt"

	"github.com/nodefit/nodefit/api/setup"
	"github.com/nodefit/nodefit/plugin/internal/hostplan"
)

// stored is all that nodefit-setup keeps across a restart. It is one file, so that the HostSetups cannot be lost while the record of their
// changes stays. That would look as if they had been deleted, and their changes would be undone.
type stored struct {
	// Adopted lists, by name, the version of each HostSetup that the node plans for or is undoing.
	Adopted map[string]*adopted `json:"setups,omitempty"`
	// Loans says which disks were handed to pods with their controller. Like Used and Names, it passes from each plan to the next.
	Loans hostplan.Loans `json:"loans,omitempty"`
	// Allowed lists the kernel modules that may be loaded.
	Allowed []string `json:"allowModules"`
	// Used says which PCI functions the host depends on, and for what.
	Used hostplan.Uses `json:"used"`
	// Names maps each link name in a selector to its PCI function, so that the function is found after the link is renamed.
	Names hostplan.Names `json:"names,omitempty"`
	// Unblocked maps an edited or deleted HostSetup to the refused HostSetups that may go ahead as a result; see unblocked.go.
	Unblocked map[string][]string `json:"unblocked,omitempty"`

	// BootID is the kernel's ID of the boot that Record and Attempts are about.
	BootID string `json:"boot"`
	// Record lists the changes that have been made to the host, with the earlier state.
	Record hostplan.Record `json:"record"`
	// Attempts counts the failures and repeats of each change, by [hostplan.Change.Key].
	Attempts map[string]attempt `json:"attempts,omitempty"`
}

// valid checks a file that has been loaded. Every recorded change must name a HostSetup, in whose status its undoing is reported.
func (s stored) valid() error {
	for name, a := range s.Adopted {
		if a == nil || a.Name != name || len(setup.Validate(name, &a.Spec)) > 0 {
			return fmt.Errorf("the HostSetup %q is not valid", name)
		}
	}
	for address, made := range s.Record.VFs {
		if len(made.Setups) == 0 {
			return fmt.Errorf("the VFs of %q belong to no HostSetup", address)
		}
	}
	for address, binding := range s.Record.Bindings {
		if len(binding.Setups) == 0 {
			return fmt.Errorf("the driver of %q belongs to no HostSetup", address)
		}
	}
	for address, raised := range s.Record.Raised {
		if len(raised.Setups) == 0 {
			return fmt.Errorf("the link of %q belongs to no HostSetup", address)
		}
	}
	for address, mtu := range s.Record.MTUs {
		if len(mtu.Setups) == 0 {
			return fmt.Errorf("the MTU of %q belongs to no HostSetup", address)
		}
	}
	return nil
}

// makeMaps makes the maps that the file has left out, so that they can be written to.
func (s *stored) makeMaps() {
	s.Record = s.Record.Clone() // A clone has no nil maps.
	if s.Adopted == nil {
		s.Adopted = map[string]*adopted{}
	}
	if s.Unblocked == nil {
		s.Unblocked = map[string][]string{}
	}
	if s.Attempts == nil {
		s.Attempts = map[string]attempt{}
	}
}
