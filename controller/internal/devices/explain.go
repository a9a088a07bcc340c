package devices

import (
	"fmt"

	"github.com/nodefit/nodefit/api/v1alpha1"
	"github.com/nodefit/nodefit/controller/internal/node"
)

// Explain says which devices are behind one of a Node's extended resources, or behind a label device.nodefit.io/<policy>, and how healthy
// they are. It returns nil for any other key.
func (r *Report) Explain(key node.Key) (reasons []string) {
	for _, res := range r.resources {
		isResource := key.Kind == node.Resource && key.Name == res.name
		isLabel := key.Kind == node.Label && key.Name == v1alpha1.DeviceLabelPrefix+res.policy
		if isResource || isLabel {
			reasons = append(reasons, fmt.Sprintf("DevicePolicy %s has %d of %d devices healthy there", res.policy, res.healthy, res.devices))
			if res.firstFault != "" { // This says what is wrong with the first unhealthy device.
				reasons = append(reasons, res.firstFault)
			}
			reasons = append(reasons, res.notes...)
		}
	}
	return reasons
}

// Refusal returns why the node has refused a policy, or "".
func (r *Report) Refusal(policy string) string {
	for _, refusal := range r.refusals {
		if refusal.Policy == policy {
			return refusal.Reason
		}
	}
	return ""
}
