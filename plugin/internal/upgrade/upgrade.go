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

// PoliciesFile has the last good policies.
const PoliciesFile = "policies.json"

// The files of earlier releases.
const (
	laterPoliciesFile = "policies-0.2.json"
	devicesFile       = "devices.json"
	claimsFile        = "claims.json"
)

// Stored is what the state directory has.
type Stored struct {
	Policies []device.Policy
	Ledger   ledger.Ledger
}

// Source is where to load from. The view shows what the paths that version 0.1.0 stored lead to.
type Source struct {
	Dir    *state.Dir
	Writer *handover.Writer
	View   *host.View
}

// Load returns the stored state in today's form. An earlier release's files stay until [Source.Finish].
func (s Source) Load() (Stored, error) {
	policies, policiesErr := s.policies()
	books, ledgerErr := s.ledger()
	return Stored{policies, books}, errors.Join(policiesErr, ledgerErr)
}

// Finish removes an earlier release's files. Call it once what was loaded has been stored.
func (s Source) Finish() {
	for _, path := range []string{s.Dir.Path(devicesFile), s.claimsCopy(), s.Dir.Path(claimsFile), s.Dir.Path(laterPoliciesFile)} {
		_ = os.Remove(path) // Most are not there.
	}
}

// claimsCopy returns the path at which version 0.2.0 has a copy of its claims, if it has served DRA since the boot.
func (s Source) claimsCopy() string {
	return filepath.Join(s.Writer.CDIDir, host.OwnCDIPrefix+s.Writer.Plugin.Name()+"-claims")
}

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

func (s Source) ledger() (ledger.Ledger, error) {
	books, err := state.Load(s.Dir, ledger.FileName, ledger.Ledger.Valid)
	if err != nil {
		return books, err
	}
	devices, devicesErr := state.Load(s.Dir, devicesFile, oldDevices.valid)
	claims, claimsErr := state.Load(s.Dir, claimsFile, oldClaims.valid)
	// The copy is written first, so it is never the older one. A node may have no use for the directory that it is in.
	if copied, _ := state.Load(s.Dir, s.claimsCopy(), oldClaims.valid); copied != nil {
		claims = copied
		_ = s.Writer.MarkDRA() // The first sync reports a directory that cannot be written.
	}
	if err := errors.Join(devicesErr, claimsErr); err != nil {
		return books, err
	}
	// Finish removes the old devices first. So old claims without them have been converted already, unless the ledger is empty.
	isConverted := devices == nil && (claims == nil || len(books.Devices) > 0)
	if isConverted {
		return books, nil
	}
	s.addKeys(devices)
	books = devices.convert()
	books.Holders = claims.convert(books)
	return books, nil
}
