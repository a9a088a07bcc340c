package report

import (
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/nodefit/nodefit/api/setup"
	"github.com/nodefit/nodefit/api/v1alpha1"
	"github.com/nodefit/nodefit/internal/setupfiles"
)

// Setups is what nodefit-setup has said of the node's HostSetups.
type Setups struct {
	known    bool
	reported []v1alpha1.NodeSetup
}

// SetupsOf builds Setups from nodefit-setup's status and the plugin's last answer to nodefit-setup. Either is nil if it is unknown.
func SetupsOf(status *setupfiles.Status, answer *setupfiles.Answer) *Setups {
	if status == nil {
		return &Setups{}
	}
	setups := &Setups{known: true}
	// A reboot undoes the changes, so a state such as Applied counts only if both files were written in the same boot.
	fromAnotherBoot := answer != nil && answer.Boot != status.Boot
	for _, s := range status.Setups {
		if fromAnotherBoot && s.State != setup.Pending && s.State != setup.Failed {
			s.State, s.Messages = setup.Applying, []string{"nodefit-setup and the plugin have not both run since the node booted"}
		}
		setups.reported = append(setups.reported, v1alpha1.NodeSetup{
			Name: s.Name, UID: types.UID(s.UID), Generation: s.Generation, State: s.State, Leaving: s.Leaving, Messages: s.Messages,
			MaxConcurrent: string(s.MaxConcurrent),
		})
	}
	return setups
}

// Or returns the setups for a report. While they are unknown, it returns the stored report's setups, so that the Node keeps the label
// that runs nodefit-setup.
func (s *Setups) Or(stored *unstructured.Unstructured) []v1alpha1.NodeSetup {
	if s.known || stored == nil {
		return s.reported
	}
	// Avoid decoding the whole report if it lists no setups.
	if _, found, _ := unstructured.NestedFieldNoCopy(stored.Object, "status", "setups"); !found {
		return nil
	}
	return storedStatus(stored).Setups
}
