package doctor

import (
	"strings"

	"github.com/nodefit/nodefit/api/policy"
)

// checkCDI finds the nodes that refuse a policy because their container runtime has the Container Device Interface turned off.
func checkCDI(f *facts, c *Check) {
	for _, n := range f.nodes {
		if n.nodeDevices == nil {
			continue
		}
		for _, refusal := range n.nodeDevices.Status.Refusals {
			if strings.HasSuffix(refusal.Reason, policy.CDIIsOff) {
				c.add(Warning, n.Name, "DevicePolicy %s needs CDI, which the container runtime has off", refusal.Policy).
					withFix("Set enable_cdi = true in containerd 1.7, or upgrade it to version 2.")
			}
		}
	}
}
