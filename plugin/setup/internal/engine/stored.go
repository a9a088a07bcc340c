package engine

import (
	"fmt"

	"github.com/nodefit/nodefit/api/setup"
	"github.com/nodefit/nodefit/plugin/internal/hostplan"
)

// stored is all that outlives the process. It is one file, so that the HostSetups cannot be lost while
// the record stays, which would look like their deletion.
type stored struct {
	// Adopted lists, by name, the version of each HostSetup that the node plans for or is undoing.
	Adopted map[string]*adopted `json:"setups,omitempty"`
	// Loans, Used and Names come from the previous plan, and go into the next. Allowed lists the modules that may be loaded.
	Loans   hostplan.Loans `json:"loans,omitempty"`
	Allowed []string       `json:"allowModules"`
	Used    hostplan.Uses  `json:"used"`
	Names   hostplan.Names `json:"names,omitempty"`
	// Unblocked maps a HostSetup to the other HostSetups whose changes count as part of its turn; see unblocked.go.
	Unblocked map[string][]string `json:"unblocked,omitempty"`

	// BootID is that of the boot which Record and Attempts are about.
	BootID string          `json:"boot"`
	Record hostplan.Record `json:"record"`
	// Attempts is by [hostplan.Change.Key].
	Attempts map[string]attempt `json:"attempts,omitempty"`
}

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
