// Package devices decides what follows from the nodes' NodeDevices reports: labels
// on Nodes, and the status of DevicePolicies and HostSetups. It is pure.
package devices

import (
	"slices"

	"github.com/nodefit/nodefit/api/v1alpha1"
	"github.com/nodefit/nodefit/controller/internal/node"
	"github.com/nodefit/nodefit/internal/kubename"
)

// Report is a summary of a NodeDevices. It counts devices instead of listing them, so that it does not change as pods come and
// go.
type Report struct {
	Node string
	// Impaired lists the few devices that are kept in full, because their holders may need recovery.
	Impaired []ImpairedDevice

	resources []resource           // those that a policy serves
	withdrawn []resource           // those that no policy serves any more, but whose devices still have holders
	retired   []string             // resources that the plugin no longer serves, and that the controller has yet to record on the Node
	refusals  []v1alpha1.Refusal   // the policies that the node did not accept
	setups    []v1alpha1.NodeSetup // the node's progress with HostSetups
}

// resource summarizes one resource of a node, such as nodefit.io/zigbee.
type resource struct {
	name, policy            string
	fromFile, dra           bool // The policy is a file on the node; the resource is served through DRA.
	registered, replacePods bool // The resource is registered with the kubelet; its policy has `recovery: ReplacePods`.
	devices, healthy        int32
	notes                   []string
	// firstFault names the first unhealthy device, with its reason.
	firstFault string
	// wrongHardware has a message for each device with a holder that can reach hardware that is not its own.
	wrongHardware []string
}

// NewReport sums up a NodeDevices, which must not be changed afterwards.
func NewReport(object *v1alpha1.NodeDevices) *Report {
	status := &object.Status
	report := &Report{
		Node: object.Name, Impaired: impairedDevices(status), resources: make([]resource, len(status.Resources)),
		retired: status.Retired, refusals: status.Refusals, setups: status.Setups,
	}
	for i := range status.Resources {
		report.resources[i] = sumUp(&status.Resources[i])
	}
	for _, r := range status.Withdrawn {
		report.withdrawn = append(report.withdrawn, resource{
			name: r.Name, policy: r.Policy, fromFile: r.File != "", dra: r.DRA, wrongHardware: wrongHardware(&r),
		})
	}
	return report
}

func sumUp(r *v1alpha1.Resource) resource {
	sum := resource{
		name: r.Name, policy: r.Policy, fromFile: r.File != "", dra: r.DRA, registered: r.Registered, replacePods: r.ReplacePods,
		notes: r.Notes, wrongHardware: wrongHardware(r),
	}
	for _, device := range r.Devices {
		sum.devices++
		if device.Healthy {
			sum.healthy++
		} else if sum.firstFault == "" {
			sum.firstFault = device.ID + ": " + device.Reason
		}
	}
	return sum
}

func wrongHardware(r *v1alpha1.Resource) (messages []string) {
	for _, d := range r.Devices {
		if slices.ContainsFunc(d.Holders, ReachesWrongHardware) {
			messages = append(messages, "a holder of device "+d.ID+" can reach hardware that is not its own")
		}
	}
	return messages
}

// Desired returns a label for each policy that has devices on the node, and the resources whose capacity entries must stay on the Node.
// instance names this installation, if the cluster has several.
//
// The kubelet adds an entry to the Node's capacity for each device plugin's resource, and never removes it. So package node records the
// names in desired.Advertised in an annotation, and removes the entry of a recorded name once that name is no longer in the list.
func (r *Report) Desired(instance string) node.Desired {
	desired := node.Desired{Owner: node.NewOwner("device").In(instance), Labels: map[string]string{}}
	for _, res := range r.resources {
		// Ignore health, so that a flapping device does not take away the label and its pods. Skip an invalid label key, which would make
		// the API server refuse the whole patch.
		if label := v1alpha1.DeviceLabelPrefix + res.policy; res.devices > 0 && kubename.IsLabelKey(label) {
			desired.Labels[label] = "true"
		}
		// A DRA resource needs no entry. If it has one from its time under the device-plugin API, that entry hides it and must go.
		if kubename.IsResourceName(res.name) && !res.dra {
			desired.Advertised = append(desired.Advertised, res.name)
		}
	}
	// A withdrawn resource is still registered with the kubelet, which would put a removed entry back.
	for _, res := range r.withdrawn {
		if kubename.IsResourceName(res.name) && !res.dra {
			desired.Advertised = append(desired.Advertised, res.name)
		}
	}
	// A retired resource was never recorded, so its entry would stay for ever. List it to get it recorded. The companion then drops it from
	// the report, and the entry is removed.
	for _, name := range r.retired {
		if kubename.IsResourceName(name) {
			desired.Advertised = append(desired.Advertised, name)
		}
	}
	return desired
}

// Advertiser returns the policy for which the node advertises a resource.
func (r *Report) Advertiser(name string) (policy string, ok bool) {
	for _, res := range slices.Concat(r.resources, r.withdrawn) {
		if res.name == name {
			return res.policy, true
		}
	}
	return "", false
}
