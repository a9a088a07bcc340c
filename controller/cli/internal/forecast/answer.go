package forecast

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/nodefit/nodefit/api/v1alpha1"
	"github.com/nodefit/nodefit/controller/cli/internal/preview"
	"github.com/nodefit/nodefit/controller/internal/devices"
	"github.com/nodefit/nodefit/controller/internal/fleet"
)

// Only a node can tell what a DevicePolicy or a HostSetup would do on its host, so the CLI asks the nodes with a Preview.
// This file reduces each node's answer to what a forecast needs.

// answer is the summary of one node's answer.
type answer struct {
	// before and after sum up the node's NodeDevices, without and with the change.
	// They are nil if the report is left over from an earlier Node of the same name.
	before, after *devices.Report
	devices       []Device             // the devices that would change
	holders       []holder             // the pods that hold devices now
	steps         []v1alpha1.SetupStep // what HostSetups would do to the host
	refusals      []string
	notes         []string
	// cannotTell is true if the node has answered only with a problem.
	cannotTell bool
}

// AddAnswer records the answer of a node, which must be in cs.Fleet. It keeps only a summary, since thousands of nodes may answer.
func (cs *ClusterState) AddAnswer(given preview.Answer) {
	before, after := given.Report, reportAfter(given)
	a := &answer{
		devices:    deviceChanges(before, after),
		holders:    holdersIn(before),
		steps:      given.Steps,
		refusals:   given.Refusals,
		notes:      notesOf(given),
		cannotTell: given.Problem != "",
	}
	n := cs.Fleet.Nodes.Get(before.Name)
	isOwnReport := fleet.Describes(before, &metav1.ObjectMeta{Name: n.Name, UID: n.UID})
	if isOwnReport {
		a.before, a.after = devices.NewReport(before), devices.NewReport(after)
	}
	if cs.answers == nil {
		cs.answers = map[string]*answer{}
	}
	cs.answers[before.Name] = a
}

// reportAfter returns the NodeDevices that a node would write after the change. An answer lists only the resources that would
// differ or go, so the others are taken from the current report. The result shares its devices with the answer.
func reportAfter(a preview.Answer) *v1alpha1.NodeDevices {
	replaced := sets.New(a.Removed...)
	for _, r := range a.Resources {
		replaced.Insert(r.Name)
	}
	var kept []v1alpha1.Resource
	for _, r := range a.Report.Status.Resources {
		if !replaced.Has(r.Name) {
			kept = append(kept, r)
		}
	}
	after := *a.Report
	after.Status.Resources = slices.Concat(kept, a.Resources)
	return &after
}

// notesOf returns an answer's notes, and says why the answer is missing or incomplete, if it is.
func notesOf(a preview.Answer) []string {
	switch {
	case a.Problem != "":
		return []string{"the node cannot tell, since " + a.Problem}
	case !a.Report.Status.HoldersKnown && len(a.Report.Status.Resources) > 0:
		return append(slices.Clip(a.Notes), "the container runtime does not say who holds what, so pods may be missing")
	}
	return a.Notes
}
