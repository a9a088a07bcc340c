package hostplan

import (
	"fmt"
	"slices"

	"github.com/nodefit/nodefit/api/setup"
	"github.com/nodefit/nodefit/internal/setupfiles"
)

// `kubectl nodefit plan` shows what an edit of a HostSetup would do to a host. The plugin works that out, but only nodefit-setup knows
// which HostSetups are in force and what it has changed so far. So nodefit-setup writes those facts to a file, called the baseline.

// BaselineFile is written by nodefit-setup in the plugin's state directory, since the plugin cannot read nodefit-setup's own directory.
// nodefit-setup never reads this file.
const BaselineFile setupfiles.File[Baseline] = "setup-baseline.json"

// Baseline is what the plugin needs of nodefit-setup's [Input] to make a plan of its own.
type Baseline struct {
	// Boot is the ID of the boot that Record and Busy are about.
	Boot string `json:"boot"`
	// Setups are the HostSetups that are in force.
	Setups []Setup `json:"setups,omitempty"`
	// Loans says which disks have been handed to pods with their controller.
	Loans Loans `json:"loans,omitempty"`
	// Files maps each HostSetup that does not come from the cluster to its file.
	Files        map[string]string `json:"files,omitempty"`
	AllowModules []string          `json:"allowModules,omitempty"`
	// Record lists the changes that have been made to the host.
	Record Record `json:"record"`
	// Names maps each link name in a selector to its PCI function.
	Names Names `json:"names,omitempty"`
	// Busy describes the changes that are under way, by their target.
	Busy map[string]string `json:"busy,omitempty"`
}

// ReadBaseline returns the Baseline in the plugin's state directory, or an empty one if nodefit-setup has never run. boot is the kernel's
// present boot ID.
func ReadBaseline(stateDir, boot string) (Baseline, error) {
	b, err := BaselineFile.Read(stateDir)
	if b == nil {
		return Baseline{}, err
	}
	for _, s := range b.Setups {
		if faults := setup.Validate(s.Name, &s.Spec); len(faults) > 0 {
			return Baseline{}, fmt.Errorf("%s: the HostSetup %q: %w", BaselineFile, s.Name, faults[0])
		}
	}
	if b.Boot != boot { // No change to the host survives a reboot.
		b.Record, b.Busy = Record{}, nil
	}
	return *b, nil
}

// Input returns the input for a plan after an edit in the cluster. edited has the HostSetups that the edit adds or replaces, and dropped
// names those that would no longer apply to this node. A HostSetup from a file cannot be dropped.
func (b *Baseline) Input(edited []Setup, dropped []string) Input {
	in := Input{
		Setups:       slices.Clone(edited),
		AllowModules: b.AllowModules,
		Record:       b.Record.Clone(),
		Loans:        b.Loans,
		Names:        b.Names,
		Busy:         b.Busy,
	}
	for _, s := range b.Setups {
		if slices.ContainsFunc(edited, func(e Setup) bool { return e.Name == s.Name }) {
			continue
		}
		isInFile := b.Files[s.Name] != ""
		if isInFile || !slices.Contains(dropped, s.Name) {
			in.Setups = append(in.Setups, s)
		} else if s.Spec.OnDelete == setup.Keep {
			in.Record.Forget(s.Name) // Its changes are to stay, and a plan undoes only those that are in the record.
		}
	}
	slices.SortFunc(in.Setups, byName)
	return in
}
