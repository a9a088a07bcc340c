package companion

import (
	"context"
	"time"

	"github.com/nodefit/nodefit/controller/companion/internal/slice"
)

// The companion's part in Dynamic Resource Allocation (DRA) is to check that the cluster and the kubelet support it, and to publish the
// plugin's devices as ResourceSlices.

// draRecheck is how often to ask again whether the node can serve DRA, while a policy wants DRA and the node cannot serve it.
const draRecheck = 30 * time.Second

// whyNoDRA says why the node cannot serve DRA, or returns "". Once DRA is known to work, the API server is not asked again.
func (c *companion) whyNoDRA(ctx context.Context) string {
	if !c.draEnabled {
		return "DRA is turned off: see the chart's dra.enabled"
	}
	if c.draSupported.Load() {
		return ""
	}
	reason := slice.Unsupported(ctx, c.draClient, c.nodeName)
	c.draSupported.Store(reason == "")
	return reason
}

// relaySlices passes the plugin's DRA resources to the publisher of ResourceSlices.
func (c *companion) relaySlices(ctx context.Context) {
	for ctx.Err() == nil {
		// nodes.Lists counts the times that the Node has been listed. A new list may follow a restore of etcd, which can bring back slices.
		nodes, nodeChanged := c.nodes.Get()
		advertised, advertisedChanged := c.plugin.Devices()
		var desired *slice.Desired
		// While the Node or the plugin's devices are unknown, desired stays nil, which leaves the stored slices alone.
		if nodes != nil && nodes.ByName[c.nodeName] != nil && advertised != nil {
			desired = &slice.Desired{Node: nodes.ByName[c.nodeName], Lists: nodes.Lists, HasDriver: advertised.GetDraDriver()}
			for _, resource := range advertised.GetResources() {
				if resource.GetDra() {
					desired.Resources = append(desired.Resources, resource)
				}
			}
		}
		c.slices.Set(desired)
		select {
		case <-ctx.Done():
		case <-nodeChanged:
		case <-advertisedChanged:
		}
	}
}
