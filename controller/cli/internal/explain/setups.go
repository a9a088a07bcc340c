package explain

import (
	"slices"

	"github.com/nodefit/nodefit/api/policy"
	"github.com/nodefit/nodefit/api/v1alpha1"
	"github.com/nodefit/nodefit/controller/internal/devices"
	"github.com/nodefit/nodefit/controller/internal/node"
)

// setups explains the label that runs nodefit-setup. It also adds the node's HostSetups to the reasons for
// a resource or label of a policy that selects PCI functions, since a HostSetup may be why the policy lacks devices.
func (e *explainer) setups(key node.Key) []string {
	if key == (node.Key{Kind: node.Label, Name: v1alpha1.SetupLabel}) {
		return e.setupLabel()
	}
	for _, p := range e.Fleet.Policies.List() {
		if isKeyOf(p, key) && selectsPCI(p) {
			return e.setupsOfNode()
		}
	}
	return nil
}

func (e *explainer) setupLabel() []string {
	if !e.Fleet.WithSetup {
		return []string{"host setup is off; the chart's setup.enabled turns it on"}
	}
	if reasons := e.setupsOfNode(); len(reasons) > 0 {
		return reasons
	}
	return []string{"no HostSetup selects the node, or has yet to leave it"}
}

func (e *explainer) setupsOfNode() []string {
	return devices.ExplainSetups(e.Fleet.Setups.List(), e.snapshot.Node.Labels, e.snapshot.Devices)
}

// isKeyOf reports whether a key is a policy's label or resource.
func isKeyOf(p *v1alpha1.DevicePolicy, key node.Key) bool {
	return key == node.Key{Kind: node.Label, Name: v1alpha1.DeviceLabelPrefix + p.Name} || key == node.Key{Kind: node.Resource, Name: p.Spec.Resource(p.Name)}
}

func selectsPCI(p *v1alpha1.DevicePolicy) bool {
	return slices.ContainsFunc(p.Spec.Devices, func(entry policy.Entry) bool { return entry.PCI != nil })
}
