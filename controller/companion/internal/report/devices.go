package report

import (
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/nodefit/nodefit/api/policy"
	"github.com/nodefit/nodefit/api/v1alpha1"
	"github.com/nodefit/nodefit/controller/internal/salvage"
	nodefitv1 "github.com/nodefit/nodefit/proto/nodefit/v1"
)

// NodeDevices is the report of what a node advertises, and who holds it.
var NodeDevices = Kind{Name: "NodeDevices", Resource: v1alpha1.GroupVersion.WithResource("nodedevices")}

// DeviceInput is what a NodeDevices is made from.
type DeviceInput struct {
	// Found is what the plugin advertises.
	Found *nodefitv1.WatchDevicesResponse
	// Retired names the resources that are no longer advertised, and that the controller has yet to record on the Node.
	Retired []string
	// SliceProblem says why the node's ResourceSlices cannot be written, if so.
	SliceProblem string
	// Unpublished names the resources whose ResourceSlices could not be written.
	Unpublished []string
	// Setups is the state of each HostSetup on the node.
	Setups []v1alpha1.NodeSetup
	// Answers are the plugin's replies to the Previews that `kubectl nodefit plan` has created.
	Answers []Answer
}

// Devices returns the NodeDevices of a node.
func Devices(node metav1.Object, in DeviceInput) (*Report, error) {
	status := statusOf(in.Found)
	status.Retired, status.Setups = in.Retired, in.Setups
	if in.SliceProblem != "" {
		status.Problems = append(status.Problems, v1alpha1.Problem{Source: "ResourceSlices", Reason: in.SliceProblem})
		// The scheduler cannot allocate devices whose slices were not written, so their resource does not count as registered.
		for i, r := range status.Resources {
			status.Resources[i].Registered = r.Registered && !slices.Contains(in.Unpublished, r.Name)
		}
	}
	addAnswers(&status, in.Answers)
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(&status)
	if err != nil {
		return nil, fmt.Errorf("encode %s: %w", NodeDevices.Name, err)
	}
	return &Report{NodeUID: node.GetUID(), Content: object{"status": content}}, nil
}

// statusOf copies the plugin's gRPC message into the API's types. resourceOf, deviceOf and the like copy its parts.
func statusOf(found *nodefitv1.WatchDevicesResponse) v1alpha1.NodeDevicesStatus {
	status := v1alpha1.NodeDevicesStatus{HoldersKnown: found.GetHoldersKnown()}
	for _, r := range found.GetResources() {
		status.Resources = append(status.Resources, resourceOf(r))
		for _, d := range r.GetDevices() {
			status.Devices++
			if d.GetHealthy() {
				status.Healthy++
			}
		}
	}
	for _, r := range found.GetWithdrawn() {
		status.Withdrawn = append(status.Withdrawn, resourceOf(r))
	}
	for _, h := range found.GetHardware() {
		status.Hardware = append(status.Hardware, hardwareOf(h))
	}
	for _, r := range found.GetRefusals() {
		status.Refusals = append(status.Refusals, v1alpha1.Refusal{
			Policy: r.GetPolicy(), Generation: r.GetGeneration(), File: r.GetFile(), Reason: r.GetReason(),
		})
	}
	for _, p := range found.GetProblems() {
		status.Problems = append(status.Problems, v1alpha1.Problem{Source: p.GetSource(), Reason: p.GetReason()})
	}
	// Report it as a problem if the plugin and the companion speak different revisions of the gRPC API.
	if skew := nodefitv1.Skew(found.GetRevision(), nodefitv1.Revision); skew != "" {
		status.Problems = append(status.Problems, v1alpha1.Problem{Source: policy.ReleaseSource, Reason: skew})
	}
	return status
}

func resourceOf(r *nodefitv1.Resource) v1alpha1.Resource {
	resource := v1alpha1.Resource{
		Name: r.GetName(), Policy: r.GetPolicy(), Generation: r.GetGeneration(), File: r.GetFile(),
		ReplacePods: r.GetReplacePods(), DRA: r.GetDra(), CDI: r.GetCdi(), Registered: r.GetRegistered(), Notes: r.GetNotes(),
	}
	for _, d := range r.GetDevices() {
		resource.Devices = append(resource.Devices, deviceOf(d))
	}
	return resource
}

func deviceOf(d *nodefitv1.Device) v1alpha1.Device {
	device := v1alpha1.Device{
		ID: d.GetId(), Name: d.GetName(), Hardware: d.GetHardware(), Cordoned: d.GetCordoned(),
		Healthy: d.GetHealthy(), Reason: d.GetReason(), Shares: d.GetShares(), NUMA: d.GetNuma(),
		Conflict: d.GetConflict(), Gone: d.GetGone(), Losses: d.GetLosses(),
		LostAt: timeOf(d.GetLostAt()), AppearedAt: timeOf(d.GetAppearedAt()),
	}
	if to := d.GetReassignedTo(); to != "" {
		device.Reassigned = &v1alpha1.Reassignment{To: to}
	}
	for _, h := range d.GetHolders() {
		device.Holders = append(device.Holders, holderOf(h))
	}
	for _, n := range d.GetNodes() {
		device.Nodes = append(device.Nodes, v1alpha1.DeviceNode{
			HostPath: n.GetHostPath(), ContainerPath: n.GetContainerPath(), Type: n.GetType(),
			Major: int64(n.GetMajor()), Minor: int64(n.GetMinor()),
			Group: int64(n.GetGroup()), Mode: fmt.Sprintf("%04o", n.GetMode()),
		})
	}
	return device
}

func timeOf(unixSeconds int64) *metav1.Time {
	if unixSeconds == 0 {
		return nil
	}
	return new(metav1.Unix(unixSeconds, 0))
}

func hardwareOf(h *nodefitv1.Hardware) v1alpha1.Hardware {
	hardware := v1alpha1.Hardware{
		ID: h.GetId(), Name: h.GetName(), Bus: h.GetBus(), Place: h.GetPlace(), Vendor: h.GetVendor(), Product: h.GetProduct(),
		Serial: h.GetSerial(), Drivers: h.GetDrivers(), Files: h.GetFiles(), HostUse: h.GetHostUse(), Cordon: h.GetCordon(),
	}
	for _, d := range h.GetDevices() {
		hardware.Devices = append(hardware.Devices, v1alpha1.DeviceReference{Resource: d.GetResource(), ID: d.GetId()})
	}
	return hardware
}

func holderOf(h *nodefitv1.Holder) v1alpha1.Holder {
	holder := v1alpha1.Holder{
		Namespace: h.GetNamespace(), Pod: h.GetPod(), PodUID: types.UID(h.GetPodUid()), Container: h.GetContainer(),
		Claim: h.GetClaim(), Shares: h.GetShares(), Losses: h.GetLosses(),
	}
	if reason := h.GetBrokenReason(); reason != "" {
		holder.Broken = &v1alpha1.Breakage{Reason: v1alpha1.BreakageReason(reason), Message: h.GetBrokenMessage()}
	}
	return holder
}

// storedStatus returns the content of a NodeDevices. The result is empty if no report is stored, and lacks any values that cannot be
// decoded.
func storedStatus(stored *unstructured.Unstructured) v1alpha1.NodeDevicesStatus {
	if stored == nil {
		return v1alpha1.NodeDevicesStatus{}
	}
	report, _, err := salvage.Decode[v1alpha1.NodeDevices](stored.Object)
	if err != nil {
		return v1alpha1.NodeDevicesStatus{}
	}
	return report.Status
}
