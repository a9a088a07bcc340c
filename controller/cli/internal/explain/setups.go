package explain

import (
	"slices"

	"github.com/nodefit/nodefit/api/policy"
	"github.com/nodefit/nodefit/api/v1alpha1"
	"github.com/nodefit/nodefit/controller/internal/devices"
	"github.com/nodefit/nodefit/controller/internal/node"
)

// fromSetups says what HostSetups have to do with a key: a label, annotation, resource or taint of the Node. They matter for:
//   - the label that makes nodefit-setup run on the node;
//   - the resource or label of a policy that selects PCI functions. Such a policy may lack devices because a HostSetup has yet
//     to create VFs or bind a driver.
func (e *explainer) fromSetups(key node.Key) []string {
	if key == (node.Key{Kind: node.Label, Name: v1alpha1.SetupLabel}) {
		return e.setupLabel()
	}
	for _, p := range e.state.Fleet.Policies.List() {
		if isKeyOf(p, key) && selectsPCI(p) {
			return e.setupsOfNode()
		}
	}
	return nil
}

// setupLabel says why the node has, or lacks, the label that makes nodefit-setup run there.
func (e *explainer) setupLabel() []string {
	if !e.state.Fleet.WithSetup {
		return []string{"host setup is off; the chart's setup.enabled turns it on"}
	}
	if reasons := e.setupsOfNode(); len(reasons) > 0 {
		return reasons
	}
	return []string{"no HostSetup selects the node, or has yet to leave it"}
}

// setupsOfNode returns a sentence about each HostSetup that selects the node, or that the node reports.
func (e *explainer) setupsOfNode() []string {
	return devices.ExplainSetups(e.state.Fleet.Setups.List(), e.snapshot.Node.Labels, e.snapshot.Devices)
}

// isKeyOf reports whether a key is a policy's label or resource.
func isKeyOf(p *v1alpha1.DevicePolicy, key node.Key) bool {
	label := node.Key{Kind: node.Label, Name: v1alpha1.DeviceLabelPrefix + p.Name}
	resource := node.Key{Kind: node.Resource, Name: p.Spec.Resource(p.Name)}
	return key == label || key == resource
}

func selectsPCI(p *v1alpha1.DevicePolicy) bool {
	return slices.ContainsFunc(p.Spec.Devices, func(entry policy.Entry) bool { return entry.PCI != nil })
}
