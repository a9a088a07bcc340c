package devices

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/nodefit/nodefit/api/policy"
	"github.com/nodefit/nodefit/api/setup"
	"github.com/nodefit/nodefit/api/v1alpha1"
	"github.com/nodefit/nodefit/controller/internal/node"
)

// Setup is a HostSetup that has been checked. If it has faults, it selects no node, and nodes keep their current version of it.
type Setup struct {
	*v1alpha1.HostSetup
	Faults   []policy.FieldError
	selector labels.Selector
}

// NewSetup checks a HostSetup, which must not be changed afterwards.
func NewSetup(object *v1alpha1.HostSetup) *Setup {
	object.ManagedFields, object.Annotations = nil, nil
	s := &Setup{HostSetup: object, Faults: setup.Validate(object.Name, &object.Spec)}
	var err error
	s.selector, err = object.NodeSelector()
	if err != nil && len(s.Faults) == 0 {
		s.Faults = []policy.FieldError{{Field: "spec.nodeSelector", Reason: err.Error()}}
	}
	return s
}

// Selects reports whether the HostSetup is valid, and meant for a node with these labels.
func (s *Setup) Selects(node labels.Labels) bool {
	return len(s.Faults) == 0 && s.selector.Matches(node)
}

// On returns how this version of the HostSetup stands in a report, or nil if the node has not seen it. The report may be nil.
func (s *Setup) On(report *Report) *v1alpha1.NodeSetup {
	for i, reported := range report.Setups() {
		if reported.UID == s.UID && reported.Generation == s.Generation && !reported.Leaving {
			return &report.setups[i]
		}
	}
	return nil
}

// Setups returns how HostSetups stand on the node. The report may be nil.
func (r *Report) Setups() []v1alpha1.NodeSetup {
	if r == nil {
		return nil
	}
	return r.setups
}

// SetupOwner returns the owner under which a Node records [v1alpha1.SetupLabel].
func SetupOwner(instance string) node.Owner { return node.NewOwner("setup").In(instance) }

// SetupLabel returns the label that runs nodefit-setup on a node. The report is nil if it is missing.
//
// The label stays for as long as the node reports any HostSetup. A node does so from before its turn until the host is restored, so
// nodefit-setup is never stopped during a change.
func SetupLabel(instance string, setups []*Setup, nodeLabels labels.Labels, report *Report) node.Desired {
	desired := node.Desired{Owner: SetupOwner(instance)}
	selected := slices.ContainsFunc(setups, func(s *Setup) bool { return s.Selects(nodeLabels) })
	reported := len(report.Setups()) > 0
	unknown := report == nil && nodeLabels.Has(v1alpha1.SetupLabel)
	if selected || reported || unknown {
		desired.Labels = map[string]string{v1alpha1.SetupLabel: "true"}
	}
	return desired
}

// ExplainSetups says how each HostSetup that concerns a node stands there. The report may be nil.
func ExplainSetups(setups []*Setup, nodeLabels labels.Labels, report *Report) (reasons []string) {
	for _, s := range setups {
		if s.Selects(nodeLabels) && s.On(report) == nil {
			reasons = append(reasons, "HostSetup "+s.Name+" selects the node, which has not reported on its last edit")
		}
	}
	slices.Sort(reasons)
	for _, reported := range report.Setups() {
		reasons = append(reasons, DescribeSetup(&reported))
	}
	return reasons
}

// DescribeSetup puts how a HostSetup stands on a node into a sentence.
func DescribeSetup(s *v1alpha1.NodeSetup) string {
	subject := "HostSetup " + s.Name
	if s.Leaving {
		subject = "the removal of " + subject
	}
	messages := s.Messages
	if s.State == setup.Pending {
		messages = []string{"it waits for the node's turn"}
	}
	sentence := fmt.Sprintf("%s is %s there", subject, s.State)
	if details := strings.Join(messages, "; "); details != "" {
		sentence += ": " + details
	}
	return sentence
}
