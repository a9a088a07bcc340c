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

// answer is what a forecast needs of a node's answer about DevicePolicies and HostSetups.
type answer struct {
	// before and after sum up the node's NodeDevices. They are nil if the report is left over from an earlier Node.
	before, after *devices.Report
	devices       []Device
	holders       []holder
	steps         []v1alpha1.SetupStep
	refusals      []string
	notes         []string
	// cannotTell is true if the node has answered only with a problem.
	cannotTell bool
}

// AddAnswer takes the answer of a node that is in the Fleet. It keeps only a summary, since thousands of nodes may answer.
func (cs *ClusterState) AddAnswer(given preview.Answer) {
	before, after := given.Report, reportAfter(given)
	a := &answer{
		devices: deviceChanges(before, after), holders: holdersIn(before),
		steps: given.Steps, refusals: given.Refusals, notes: notesOf(given), cannotTell: given.Problem != "",
	}
	if n := cs.Fleet.Nodes.Get(before.Name); fleet.Describes(before, &metav1.ObjectMeta{Name: n.Name, UID: n.UID}) {
		a.before, a.after = devices.NewReport(before), devices.NewReport(after)
	}
	if cs.answers == nil {
		cs.answers = map[string]*answer{}
	}
	cs.answers[before.Name] = a
}

// reportAfter returns the NodeDevices that a node would write after the change. It shares its devices with the answer.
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
