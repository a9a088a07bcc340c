package report

import (
	"slices"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/nodefit/nodefit/api/v1alpha1"
	nodefitv1 "github.com/nodefit/nodefit/proto/nodefit/v1"
)

// The kubelet adds a device plugin's resource to the Node's status, and never removes it. The controller does that, but only for the
// resources that it has seen in a report and recorded in an annotation on the Node. So a report must go on naming a resource that the
// plugin no longer advertises, as retired, until the controller has recorded it.

// maxUnrecorded bounds the names in an [Unrecorded], which would grow for ever in a cluster that has no controller.
const maxUnrecorded = 1024

// Unrecorded lists the resources that the node has advertised and that the controller has not yet recorded on the Node, oldest first.
// Without this list, a resource that came and went while no controller ran would stay on the Node for ever.
type Unrecorded struct {
	names []string
	// resumed is true once the names in the stored report have been taken over. That is done only once: any later version of the report was
	// written by this process, and may lag behind names.
	resumed bool
}

// Retired adds the resources that the plugin has found to the list, and drops those that are now recorded on the Node. It returns the
// listed resources that the plugin no longer advertises. stored is the node's NodeDevices in the API server, or nil.
func (u *Unrecorded) Retired(node metav1.Object, found *nodefitv1.WatchDevicesResponse, stored *unstructured.Unstructured) []string {
	if !u.resumed {
		u.resume(storedStatus(stored))
	}
	// A withdrawn resource has lost its policy, but is still served while a pod holds one of its devices.
	served := map[string]bool{}
	for _, resource := range slices.Concat(found.GetResources(), found.GetWithdrawn()) {
		if !resource.GetDra() { // The kubelet puts no DRA resource on the Node.
			served[resource.GetName()] = true
			u.Add(resource.GetName())
		}
	}
	u.names = slices.DeleteFunc(u.names, func(name string) bool { return isRecorded(node, name) })
	if excess := len(u.names) - maxUnrecorded; excess > 0 {
		u.names = u.names[excess:]
	}
	var retired []string
	for _, name := range u.names {
		if !served[name] {
			retired = append(retired, name)
		}
	}
	return retired
}

// resume takes up the list from the report that an earlier companion has written.
func (u *Unrecorded) resume(stored v1alpha1.NodeDevicesStatus) {
	u.resumed = true
	u.Add(stored.Retired...)
	for _, resource := range slices.Concat(stored.Resources, stored.Withdrawn) {
		if !resource.DRA {
			u.Add(resource.Name)
		}
	}
}

// isRecorded reports whether a controller has recorded a resource on a Node. The record is a JSON object keyed by resource. Its annotation
// has a prefix if the installation has an instance name, and any installation's record counts.
func isRecorded(node metav1.Object, resource string) bool {
	for key, record := range node.GetAnnotations() {
		if strings.HasSuffix(key, v1alpha1.AdvertisedAnnotation) && strings.Contains(record, strconv.Quote(resource)) {
			return true
		}
	}
	return false
}

// Add notes that the node has advertised some resources.
func (u *Unrecorded) Add(names ...string) {
	for _, name := range names {
		if !slices.Contains(u.names, name) {
			u.names = append(u.names, name)
		}
	}
}
