package hostplan

import (
	"fmt"
	"slices"

	"github.com/nodefit/nodefit/api/setup"
	"github.com/nodefit/nodefit/internal/setupfiles"
)

// BaselineFile goes from nodefit-setup to the plugin, which previews HostSetups. The plugin cannot
// read nodefit-setup's own directory, and nodefit-setup never reads this file.
const BaselineFile setupfiles.File[Baseline] = "setup-baseline.json"

// Baseline is the part of nodefit-setup's [Input] that outlasts an edit of a HostSetup. From it, the plugin can work out what an
// edit would do.
type Baseline struct {
	// Boot is the ID of the boot that Record and Busy are about.
	Boot   string  `json:"boot"`
	Setups []Setup `json:"setups,omitempty"`
	Loans  Loans   `json:"loans,omitempty"`
	// Files maps each HostSetup that does not come from the cluster to its file.
	Files        map[string]string `json:"files,omitempty"`
	AllowModules []string          `json:"allowModules,omitempty"`
	Record       Record            `json:"record"`
	Names        Names             `json:"names,omitempty"`
	Busy         map[string]string `json:"busy,omitempty"`
}

// ReadBaseline returns the Baseline in the plugin's state directory, for the present boot. It is empty if nodefit-setup has never run.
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
	if b.Boot != boot {
		b.Record, b.Busy = Record{}, nil
	}
	return *b, nil
}

// Input returns the input of a plan after an edit, in which some of the cluster's HostSetups are
// added or replaced, and the dropped ones leave the node.
func (b *Baseline) Input(edited []Setup, dropped []string) Input {
	in := Input{Setups: slices.Clone(edited), AllowModules: b.AllowModules, Record: b.Record.Clone(), Loans: b.Loans, Names: b.Names, Busy: b.Busy}
	for _, s := range b.Setups {
		if slices.ContainsFunc(edited, func(e Setup) bool { return e.Name == s.Name }) {
			continue
		}
		isInFile := b.Files[s.Name] != ""
		if isInFile || !slices.Contains(dropped, s.Name) {
			in.Setups = append(in.Setups, s)
		} else if s.Spec.OnDelete == setup.Keep {
			in.Record.Forget(s.Name)
		}
	}
	slices.SortFunc(in.Setups, byName)
	return in
}
