package doctor

import (
	"strings"

	"github.com/nodefit/nodefit/api/policy"
)

// checkCDI gathers the nodes that refuse a policy because their runtime has CDI off.
func checkCDI(f *facts, c *Check) {
	for _, s := range f.nodes {
		if s.devices == nil {
			continue
		}
		for _, r := range s.devices.Status.Refusals {
			if strings.HasSuffix(r.Reason, policy.CDIIsOff) {
				c.add(Warning, s.Name, "Set enable_cdi = true in containerd 1.7, or upgrade it to version 2.",
					"DevicePolicy %s needs CDI, which the container runtime has off", r.Policy)
			}
		}
	}
}
