package engine

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/nodefit/nodefit/api/setup"
	"github.com/nodefit/nodefit/internal/setupfiles"
	"github.com/nodefit/nodefit/internal/text"
	"github.com/nodefit/nodefit/plugin/internal/hostplan"
)

// A node's report must stay small.
const (
	maxMessages      = 16
	maxMessageLength = 1024
)

// report works out how each HostSetup stands on this node, logs what has changed, and writes the status file for the companion.
//
// A HostSetup's status sums up three kinds of progress: the changes that could not begin, the changes under way, and the plan's findings,
// which say why something is not changed.
func (e *engine) report(plan *hostplan.Plan, notBegun []progress) {
	all := notBegun
	for _, target := range slices.Sorted(maps.Keys(e.running)) {
		all = append(all, e.progressOf(e.running[target]))
	}
	for _, f := range plan.Findings {
		all = append(all, progress{[]string{f.Setup}, stateOf(f.Kind), f.Text})
	}
	// Editing or deleting HostSetup A can end a conflict with B, whose changes then start outside any roll-out. shareProgress reports them
	// as A's too, so that A's roll-out waits for them. It goes first, since forgetUndone keeps a deleted A until they are over.
	e.shareProgress(all)
	e.forgetUndone()
	slices.SortStableFunc(all, func(a, b progress) int { return cmp.Compare(rank(a.state), rank(b.state)) })

	statuses := map[string]*setupfiles.SetupStatus{}
	for name, a := range e.stored.Adopted {
		s := statusOf(a, all)
		if isWorthLogging(e.statuses[name], s) {
			e.options.Log.Info("the state of a HostSetup has changed",
				"name", name, "state", s.State, "leaving", s.Leaving, "messages", s.Messages)
		}
		statuses[name] = s
	}
	e.statuses = statuses
	e.noteWrite("the status file", setupfiles.StatusFile.Write(e.options.StateDir, e.clusterStatus()))
}

// stateOf returns the state that a finding of the plan gives its HostSetup.
func stateOf(kind hostplan.Kind) setup.State {
	switch kind {
	case hostplan.Suspended: // A change is needed, but may not be tried now, since it has failed or keeps being undone.
		return setup.Failed
	case hostplan.Deferred: // Planning must wait for a change under way, or for a slow read.
		return setup.Applying
	case hostplan.Note: // A selector picks nothing, so there is nothing to do.
		return setup.Applied
	default:
		return setup.Refused
	}
}

// rank orders states, the most severe first.
func rank(s setup.State) int {
	return slices.Index([]setup.State{setup.Failed, setup.Waiting, setup.Applying, setup.Refused, setup.Applied}, s)
}

// statusOf sums up the items in all that concern one HostSetup. all is sorted by severity, so the first such item gives the state.
func statusOf(a *adopted, all []progress) *setupfiles.SetupStatus {
	// The status calls every deleted HostSetup Leaving. That includes a Queued one, which the node may not undo until its turn in the
	// roll-out. Such a one is Pending, like any other that waits for a turn.
	s := &setupfiles.SetupStatus{Version: a.Version, State: setup.Applied, Leaving: a.Leaving || a.Queued}
	if s.Leaving { // The object may be gone, so the nodes must tell the controller how many of them may undo it at once.
		s.MaxConcurrent = a.Spec.MaxConcurrent
	}
	if a.Queued {
		s.State = setup.Pending
		return s
	}
	seen := map[string]bool{}
	for _, p := range all {
		if !slices.Contains(p.setups, a.Name) || seen[p.text] {
			continue
		}
		if isFirst := len(seen) == 0; isFirst {
			s.State = p.state
		}
		seen[p.text] = true
		if len(s.Messages) < maxMessages {
			s.Messages = append(s.Messages, text.Shorten(text.Printable(p.text), maxMessageLength))
		}
	}
	if len(seen) > maxMessages {
		s.Messages = append(s.Messages, fmt.Sprintf("and %d more", len(seen)-maxMessages))
	}
	return s
}

// isWorthLogging reports whether a HostSetup's status has changed, apart from the messages on each step of applying it.
func isWorthLogging(previous, now *setupfiles.SetupStatus) bool {
	if previous == nil || previous.State != now.State {
		return true
	}
	return now.State != setup.Applying && !slices.Equal(previous.Messages, now.Messages)
}

// clusterStatus returns how the newest version of each of the cluster's HostSetups stands.
//
// The node follows one version of each, which it has adopted, and e.statuses describes that. An offer is the newest version that the
// companion has passed on. If the node cannot adopt the offer, or has yet to, the status says that instead.
func (e *engine) clusterStatus() setupfiles.Status {
	fromCluster := map[string]setupfiles.SetupStatus{}
	for name, a := range e.stored.Adopted {
		if a.origin() == inCluster {
			fromCluster[name] = *e.statuses[name]
		}
	}
	for name, o := range e.offers {
		_, found := fromCluster[name]
		if o.err != nil {
			message := text.Shorten("keeps what it has, since it cannot take this version up: "+o.err.Error(), maxMessageLength)
			fromCluster[name] = setupfiles.SetupStatus{Version: o.candidate.Version, State: setup.Failed, Messages: []string{message}}
		} else if !found || !e.stored.Adopted[name].equal(&o.candidate) {
			// The node has yet to adopt this version. The specs are compared too, since after a restore of etcd
			// the same generation can come with another spec.
			fromCluster[name] = setupfiles.SetupStatus{Version: o.candidate.Version, State: setup.Pending}
		}
	}

	status := setupfiles.Status{Boot: e.stored.BootID}
	for _, name := range slices.Sorted(maps.Keys(fromCluster)) {
		status.Setups = append(status.Setups, fromCluster[name])
	}
	return status
}
