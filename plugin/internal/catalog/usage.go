package catalog

import (
	"github.com/nodefit/nodefit/api/policy"
	"github.com/nodefit/nodefit/plugin/internal/device"
)

// Usage is what a policy, taken alone, would advertise on this machine.
type Usage struct{ Devices, Shares int }

func usageOf(devices []device.Device) Usage {
	usage := Usage{Devices: len(devices)}
	for i := range devices {
		usage.Shares += devices[i].Shares
	}
	return usage
}

// totals adds up the usages of a node's policies.
type totals struct {
	byPolicy map[string]Usage
	total    Usage
}

// with returns what the total would be if the named policy had this usage.
func (t *totals) with(name string, usage Usage) Usage {
	previous := t.byPolicy[name]
	return Usage{t.total.Devices - previous.Devices + usage.Devices, t.total.Shares - previous.Shares + usage.Shares}
}

func (t *totals) set(name string, usage Usage) {
	t.total = t.with(name, usage)
	t.byPolicy[name] = usage
}

// checkLimits refuses a usage that takes the node past a limit. An edit that adds nothing always passes, since hardware that came later may
// already have taken the total past the limit.
func (t *totals) checkLimits(name string, usage Usage) []policy.FieldError {
	const reason = "this node would have %d %s, and the limit is %d"
	total := t.with(name, usage)
	if total.Devices > device.MaxDevices && total.Devices > t.total.Devices {
		return fieldFault("spec.devices", reason, total.Devices, "devices", device.MaxDevices)
	}
	if total.Shares > device.MaxShares && total.Shares > t.total.Shares {
		return fieldFault("spec.shares", reason, total.Shares, "shares", device.MaxShares)
	}
	return nil
}
