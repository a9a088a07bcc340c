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

// Setup is a HostSetup that has been validated. A HostSetup changes the hosts that it selects, for example by making VFs, and each node
// reports its progress in its NodeDevices. If a Setup has Faults, it selects no node, and each node keeps the version that it has.
type Setup struct {
	*v1alpha1.HostSetup
	Faults   []policy.FieldError
	selector labels.Selector
}

// NewSetup checks a HostSetup, which must not be changed afterwards.
func NewSetup(object *v1alpha1.HostSetup) *Setup {
	object.ManagedFields, object.Annotations = nil, nil // The Setup is cached, and needs neither.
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

// On returns a node's progress with this generation of the HostSetup. It returns nil if the node has not seen this generation, or is
// undoing the HostSetup. The report may be nil.
func (s *Setup) On(report *Report) *v1alpha1.NodeSetup {
	for i, reported := range report.Setups() {
		if reported.UID == s.UID && reported.Generation == s.Generation && !reported.Leaving {
			return &report.setups[i]
		}
	}
	return nil
}

// Setups returns the node's progress with each HostSetup that it knows of. The report may be nil.
func (r *Report) Setups() []v1alpha1.NodeSetup {
	if r == nil {
		return nil
	}
	return r.setups
}

// SetupOwner returns the [node.Owner] of [v1alpha1.SetupLabel].
func SetupOwner(instance string) node.Owner { return node.NewOwner("setup").In(instance) }

// SetupLabel decides whether a node should have the label that runs nodefit-setup there. The report is nil if it is missing, and the node
// then keeps the label if it has it.
//
// The label stays for as long as the node reports any HostSetup. A node reports a HostSetup from before it may apply it until the host is
// restored, so nodefit-setup is never stopped during a change.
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

// ExplainSetups returns a sentence about each HostSetup that selects a node, or that the node reports. The report may be nil.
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

// DescribeSetup describes a node's progress with a HostSetup, as in "HostSetup vfs is Applied there".
func DescribeSetup(s *v1alpha1.NodeSetup) string {
	subject := "HostSetup " + s.Name
	if s.Leaving { // The node is undoing the HostSetup.
		subject = "the removal of " + subject
	}
	messages := s.Messages
	if s.State == setup.Pending { // A HostSetup rolls out to only a few nodes at a time.
		messages = []string{"it waits for the node's turn"}
	}
	sentence := fmt.Sprintf("%s is %s there", subject, s.State)
	if details := strings.Join(messages, "; "); details != "" {
		sentence += ": " + details
	}
	return sentence
}
