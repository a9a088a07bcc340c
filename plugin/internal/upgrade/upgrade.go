// Package upgrade loads the state directory, whichever release wrote it. Nothing else knows the earlier forms.
package upgrade

import (
	"errors"
	"os"
	"path/filepath"
	"slices"

	"github.com/nodefit/nodefit/plugin/internal/catalog"
	"github.com/nodefit/nodefit/plugin/internal/device"
	"github.com/nodefit/nodefit/plugin/internal/handover"
	"github.com/nodefit/nodefit/plugin/internal/host"
	"github.com/nodefit/nodefit/plugin/internal/ledger"
	"github.com/nodefit/nodefit/plugin/internal/state"
)

// PoliciesFile stores the last good policies.
const PoliciesFile = "policies.json"

// The files of earlier releases.
const (
	// laterPoliciesFile is where 0.2.0 kept the policies that 0.1.0 would not have understood after a rollback.
	laterPoliciesFile = "policies-0.2.json"
	devicesFile       = "devices.json"
	claimsFile        = "claims.json"
)

// Stored is the content of the state directory.
type Stored struct {
	Policies []device.Policy
	Ledger   ledger.Ledger
}

// Source is the state directory to load from. Writer and View are needed only for an earlier release's state: Writer finds that release's
// symlinks and its files in the CDI directory, and View finds the hardware behind the paths that version 0.1.0 stored.
type Source struct {
	Dir    *state.Dir
	Writer *handover.Writer
	View   *host.View
}

// Load returns the stored state in today's form. An earlier release's files stay until [Source.Finish].
func (s Source) Load() (Stored, error) {
	policies, policiesErr := s.policies()
	stored, ledgerErr := s.ledger()
	return Stored{policies, stored}, errors.Join(policiesErr, ledgerErr)
}

// Finish removes an earlier release's files. Call it only after storing the result of Load.
func (s Source) Finish() {
	// Remove the devices first: if this is cut short, their absence tells the next Load that the conversion is done.
	for _, path := range []string{s.Dir.Path(devicesFile), s.claimsCopy(), s.Dir.Path(claimsFile), s.Dir.Path(laterPoliciesFile)} {
		_ = os.Remove(path) // Most are not there.
	}
}

// claimsCopy returns the path of the second copy of claims.json that version 0.2.0 kept in the CDI directory. The copy exists only if
// 0.2.0 has served DRA since the boot.
func (s Source) claimsCopy() string {
	return filepath.Join(s.Writer.CDIDir, host.OwnCDIPrefix+s.Writer.Plugin.Name()+"-claims")
}

// policies merges the two files in which 0.2.0 kept its policies. If a policy is in both, PoliciesFile has the newer version.
func (s Source) policies() ([]device.Policy, error) {
	policies, err := state.Load(s.Dir, PoliciesFile, catalog.Valid)
	later, laterErr := state.Load(s.Dir, laterPoliciesFile, catalog.Valid)
	for _, p := range later {
		if !slices.ContainsFunc(policies, func(other device.Policy) bool { return other.Name == p.Name }) {
			policies = append(policies, p)
		}
	}
	return policies, errors.Join(err, laterErr)
}

// ledger returns the stored ledger, or one converted from an earlier release's files if any are waiting.
func (s Source) ledger() (ledger.Ledger, error) {
	// state.Load checks a file with the given function. For a file that is not there, it returns the zero value and no error.
	stored, err := state.Load(s.Dir, ledger.FileName, ledger.Ledger.Valid)
	if err != nil {
		return stored, err
	}
	devices, devicesErr := state.Load(s.Dir, devicesFile, oldDevices.valid)
	claims, claimsErr := state.Load(s.Dir, claimsFile, oldClaims.valid)
	// Prefer the copy, which 0.2.0 wrote first. Ignore a failure to read it, since a node may not use the CDI directory at all.
	if copied, _ := state.Load(s.Dir, s.claimsCopy(), oldClaims.valid); copied != nil {
		claims = copied
		// The copy also shows that the node has served DRA. If that cannot be recorded, the first sync reports the directory.
		_ = s.Writer.MarkDRA()
	}
	if err := errors.Join(devicesErr, claimsErr); err != nil {
		return stored, err
	}
	// Finish removes the old devices first. So old claims without old devices need converting only if the ledger is still empty.
	hasUnconvertedClaims := claims != nil && len(stored.Devices) == 0
	if devices == nil && !hasUnconvertedClaims { // There is nothing to convert, as on a fresh install.
		return stored, nil
	}
	s.addKeys(devices) // The records of 0.1.0 lack the keys of their hardware.
	stored = devices.convert()
	stored.Holders = claims.convert(stored)
	return stored, nil
}
