package catalog

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"github.com/nodefit/nodefit/api/policy"
	"github.com/nodefit/nodefit/internal/text"
	"github.com/nodefit/nodefit/internal/yamlfile"
	"github.com/nodefit/nodefit/plugin/internal/device"
)

const (
	// maxPolicies bounds the policies of one node. Each costs a socket and a server.
	maxPolicies = 256
	// maxReason bounds a refusal, which may quote a value of any length.
	maxReason = 2048
)

// Input is a policy as a file or the cluster has it now, which may be invalid.
type Input struct {
	// Policy has no Name if a whole file, or a whole directory, could not be read.
	device.Policy
	// Err says why it cannot be served as it stands.
	Err error

	// document is the YAML that a policy from a file came from. It gives errors their line numbers.
	document *yamlfile.Document
}

// Refusal is an input that was not accepted.
type Refusal struct {
	Policy     string `json:"policy,omitempty"`
	Generation int64  `json:"generation,omitempty"`
	File       string `json:"file,omitempty"`
	Reason     string `json:"reason"`
}

// Check returns how many devices and shares a valid policy would have on this machine, and what is wrong with it there.
type Check func(*device.Policy) (Usage, []policy.FieldError)

// identity is what the versions of one policy have in common.
type identity struct {
	name     string
	fromFile bool
}

func identityOf(p *device.Policy) identity { return identity{p.Name, p.File != ""} }

// isWholeFile reports whether the input stands for a file or directory that could not be read, rather than for one policy.
func (in *Input) isWholeFile() bool { return in.Name == "" }

// Choose returns the policies to serve next, given those served now. If an input is refused, the version of it that is served now (its last
// good version) stays. If two policies have the same name or resource, the one that is already served wins.
func Choose(serving []device.Policy, inputs []Input, check Check) ([]device.Policy, []Refusal) {
	c := newChooser(serving, inputs, check)
	for settled := false; !settled; {
		settled = c.round()
	}
	c.numberArrivals()
	slices.SortFunc(c.outcome.chosen, func(a, b device.Policy) int { return strings.Compare(a.Name, b.Name) })
	slices.SortStableFunc(c.outcome.refusals, func(a, b Refusal) int {
		return cmp.Or(strings.Compare(a.File, b.File), strings.Compare(a.Policy, b.Policy))
	})
	return c.outcome.chosen, c.outcome.refusals
}

// chooser decides among the inputs, in rounds. A round ranks the inputs, and then admits each unless an earlier one has taken its name or
// its resource. One round is usually enough.
type chooser struct {
	serving    map[string]*device.Policy // by name
	candidates []*candidate
	check      Check

	outcome outcome
}

// outcome is what one round has decided so far.
type outcome struct {
	chosen             []device.Policy
	byName, byResource map[string]*device.Policy
	refusals           []Refusal
	usages             totals // how many devices and shares each policy has; filled by [chooser.totals]
}

// candidate is an input, with the served policies that it relates to.
type candidate struct {
	Input
	// servedVersions is what the node serves now for this input. That is the served version of the policy, if any. For an unreadable file, it
	// is every served policy from that file. It decides the input's rank.
	servedVersions []*device.Policy
	// fallbacks are the servedVersions that stay if the input is refused. That is all of them, except for a policy of an unreadable file that
	// has turned up in another file: its new input decides about it.
	fallbacks []*device.Policy
}

func newChooser(serving []device.Policy, inputs []Input, check Check) *chooser {
	c := &chooser{serving: map[string]*device.Policy{}, check: check}
	hasInput := map[identity]bool{}
	for i := range inputs {
		hasInput[identityOf(&inputs[i].Policy)] = true
	}
	byPath := map[string][]*device.Policy{} // The served policies of each file and directory.
	for i := range serving {
		p := &serving[i]
		c.serving[p.Name] = p
		if p.File != "" {
			dir := filepath.Dir(p.File)
			byPath[p.File] = append(byPath[p.File], p)
			byPath[dir] = append(byPath[dir], p)
		}
	}
	for _, input := range inputs {
		in := &candidate{Input: input}
		if in.isWholeFile() {
			in.servedVersions = byPath[in.File]
			for _, p := range in.servedVersions {
				if !hasInput[identityOf(p)] {
					in.fallbacks = append(in.fallbacks, p)
				}
			}
		} else if p := c.servedVersion(&in.Policy); p != nil {
			in.servedVersions = []*device.Policy{p}
			in.fallbacks = in.servedVersions
		}
		c.candidates = append(c.candidates, in)
	}
	return c
}

// round considers every input, and reports whether the outcome is final.
//
// The outcome is not final if a refused edit has lost its old resource. Say that two served policies are edited: A from resource x to y,
// and B to x. If B is admitted first and A's edit is refused, A's last good version finds x taken. The round stops there and sets A's Err.
// That ranks A as broken, which is ahead of B, so A keeps x in the next round.
//
// An input that has an Err already would gain nothing from another round. So each input causes at most one, and the rounds end.
func (c *chooser) round() bool {
	c.outcome = outcome{byName: map[string]*device.Policy{}, byResource: map[string]*device.Policy{}}
	slices.SortStableFunc(c.candidates, func(a, b *candidate) int {
		return cmp.Or(cmp.Compare(a.rank(), b.rank()), device.Precedence(a.Policy, b.Policy))
	})
	for _, in := range c.candidates {
		err := c.admit(in)
		if err == nil {
			continue
		}
		displaced := c.refuse(in, err)
		hasErrAlready := in.Err != nil
		if displaced && !hasErrAlready {
			in.Err = err
			return false
		}
	}
	return true
}

// rank orders the inputs that compete for a name or a resource. The lowest wins. The inputs that would keep what they have come first, so
// that no edit or new policy takes a resource away from another policy.
func (in *candidate) rank() int {
	const (
		incumbent = iota // It is served, and keeps its file and its resource.
		broken           // It is refused, but has a last good version.
		moved            // It is now in another file.
		changing         // It now wants another resource.
		newcomer         // It has not been served.
	)
	switch {
	case len(in.servedVersions) == 0:
		return newcomer
	case in.Err != nil: // This covers an unreadable file, so the cases below have exactly one served version.
		return broken
	case in.Resource() != in.servedVersions[0].Resource():
		return changing
	case in.File != in.servedVersions[0].File:
		return moved
	}
	return incumbent
}

// admit serves an input, or says why not.
func (c *chooser) admit(in *candidate) error {
	if in.Err != nil {
		return in.Err
	}
	// A spec that is served under this name has passed the checks, wherever it came from. It only needs its name and resource to be free.
	if served := c.serving[in.Name]; served != nil && reflect.DeepEqual(served.Spec, in.Spec) {
		return in.fieldErrors(c.take(&in.Policy)...)
	}
	usage, faults := c.check(&in.Policy)
	if len(faults) > 0 {
		return in.fieldErrors(faults...)
	}
	if faults := c.totals().checkLimits(in.Name, usage); len(faults) > 0 {
		return in.fieldErrors(faults...)
	}
	if faults := c.take(&in.Policy); len(faults) > 0 {
		return in.fieldErrors(faults...)
	}
	c.totals().set(in.Name, usage)
	return nil
}

// totals returns how many devices and shares the policies have: at first the served versions, and then each new one that admit sets. It is
// computed on first use, which is only when a policy is new or edited.
func (c *chooser) totals() *totals {
	if c.outcome.usages.byPolicy == nil {
		c.outcome.usages.byPolicy = map[string]Usage{}
		for _, in := range c.candidates { // Going by the inputs leaves out the served policies that have been deleted.
			for _, p := range in.servedVersions {
				if _, counted := c.outcome.usages.byPolicy[p.Name]; !counted {
					usage, _ := c.check(p)
					c.outcome.usages.set(p.Name, usage)
				}
			}
		}
	}
	return &c.outcome.usages
}

// refuse records a refusal, and serves the input's last good versions. It reports whether one of those has been displaced: it cannot be
// served, since another policy has its resource or the node is full.
func (c *chooser) refuse(in *candidate, err error) (displaced bool) {
	var kept bool
	for _, lastGood := range in.fallbacks {
		if c.outcome.byName[lastGood.Name] != nil { // A policy of that name is served anyway, so this one is replaced and not displaced.
			continue
		}
		if faults := c.take(lastGood); len(faults) == 0 {
			kept = true
		} else {
			displaced = true
		}
	}
	reason := text.Shorten(text.Printable(strings.ReplaceAll(err.Error(), "\n", "; ")), maxReason)
	if kept {
		reason += " (the last good version is still served)"
	}
	c.outcome.refusals = append(c.outcome.refusals, Refusal{Policy: in.Name, Generation: in.Generation, File: in.File, Reason: reason})
	return displaced
}

// take adds a policy to the chosen ones. If its name or resource is taken, or the node is full, it returns that fault instead.
func (c *chooser) take(p *device.Policy) []policy.FieldError {
	if other := c.outcome.byName[p.Name]; other != nil {
		return fieldFault("metadata.name", "this node already has a policy %s, from %s", p.Name, origin(other))
	}
	if other := c.outcome.byResource[p.Resource()]; other != nil {
		return fieldFault("spec.resourceName", "this node already serves %s, for policy %s from %s", p.Resource(), other.Name, origin(other))
	}
	if len(c.outcome.chosen) == maxPolicies {
		return fieldFault("metadata.name", "this node already has %d policies, which is the limit", maxPolicies)
	}
	c.outcome.chosen = append(c.outcome.chosen, *p)
	c.outcome.byName[p.Name] = p
	c.outcome.byResource[p.Resource()] = p
	return nil
}

// numberArrivals records the order in which policies came to this node, which breaks ties in [device.Precedence]. Those that are served
// already keep their numbers, and all the new ones share the next number.
func (c *chooser) numberArrivals() {
	var next int64
	for _, p := range c.serving {
		next = max(next, p.Arrival+1)
	}
	for i := range c.outcome.chosen {
		p := &c.outcome.chosen[i]
		p.Arrival = next
		if served := c.servedVersion(p); served != nil {
			p.Arrival = served.Arrival
		}
	}
}

// servedVersion returns the version of a policy that is served now, or nil.
func (c *chooser) servedVersion(p *device.Policy) *device.Policy {
	if served := c.serving[p.Name]; served != nil && identityOf(served) == identityOf(p) {
		return served
	}
	return nil
}

// fieldErrors joins the first few faults into one error, with their line numbers if the input is from a file. No faults give nil.
func (in *Input) fieldErrors(faults ...policy.FieldError) error {
	const most = 10
	var errs []error
	for _, fault := range faults[:min(len(faults), most)] {
		if in.document != nil {
			errs = append(errs, in.document.Refuse(fault.Field, fault.Reason))
		} else {
			errs = append(errs, fault)
		}
	}
	return errors.Join(errs...)
}

func fieldFault(field, format string, args ...any) []policy.FieldError {
	return []policy.FieldError{{Field: field, Reason: fmt.Sprintf(format, args...)}}
}

// origin says where a policy has come from.
func origin(p *device.Policy) string {
	if p.File == "" {
		return "the cluster"
	}
	return p.File
}
