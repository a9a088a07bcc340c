package report

import (
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/nodefit/nodefit/api/setup"
	"github.com/nodefit/nodefit/api/v1alpha1"
	"github.com/nodefit/nodefit/internal/setupfiles"
)

// Setups is the state of the node's HostSetups, as nodefit-setup has written it to its status file.
type Setups struct {
	known    bool // false if that file is missing or cannot be read
	reported []v1alpha1.NodeSetup
}

// SetupsOf builds Setups from nodefit-setup's status. answer is the file that the plugin last wrote for nodefit-setup, of which only the
// boot ID is used. Either is nil if it is unknown.
func SetupsOf(status *setupfiles.Status, answer *setupfiles.Answer) *Setups {
	if status == nil {
		return &Setups{}
	}
	setups := &Setups{known: true}
	// A reboot undoes the changes, so a state such as Applied counts only if both files were written in the same boot.
	fromAnotherBoot := answer != nil && answer.Boot != status.Boot
	for _, s := range status.Setups {
		// Pending and Failed stay, since they do not claim that anything is in place.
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

// Or returns the setups to put in a NodeDevices. While they are unknown, it returns those of the stored NodeDevices. An empty list could
// make the controller take away the Node's label that runs nodefit-setup.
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
