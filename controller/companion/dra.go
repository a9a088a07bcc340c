package companion

import (
	"context"
	"slices"
	"time"

	"github.com/nodefit/nodefit/controller/companion/internal/slice"
	nodefitv1 "github.com/nodefit/nodefit/proto/nodefit/v1"
)

// draRecheck is how often to ask again whether the node can serve DRA, while it cannot and a policy wants it to.
const draRecheck = 30 * time.Second

// whyNoDRA says why the node cannot serve DRA, or returns "". Once it can, that is not asked again.
func (c *companion) whyNoDRA(ctx context.Context) string {
	if !c.draEnabled {
		return "DRA is turned off: see the chart's dra.enabled"
	} else if c.draSupported.Load() {
		return ""
	}
	reason := slice.Unsupported(ctx, c.draClient, c.nodeName)
	c.draSupported.Store(reason == "")
	return reason
}

func (c *companion) relaySlices(ctx context.Context) {
	for ctx.Err() == nil {
		nodes, nodeChanged := c.nodes.Get()
		found, foundChanged := c.plugin.Devices()
		var desired *slice.Desired
		if nodes != nil && nodes.ByName[c.nodeName] != nil && found != nil {
			desired = &slice.Desired{
				Node: nodes.ByName[c.nodeName], Lists: nodes.Lists, HasDriver: found.GetDraDriver(),
				Resources: slices.DeleteFunc(slices.Clone(found.GetResources()), func(r *nodefitv1.Resource) bool { return !r.GetDra() }),
			}
		}
		c.slices.Set(desired)
		select {
		case <-ctx.Done():
		case <-nodeChanged:
		case <-foundChanged:
		}
	}
}
