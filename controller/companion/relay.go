package companion

import (
	"context"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	apipolicy "github.com/nodefit/nodefit/api/policy"
	"github.com/nodefit/nodefit/controller/companion/internal/policy"
	"github.com/nodefit/nodefit/controller/companion/internal/report"
)

// Every input below is nil while it is unknown, and nothing is derived from an
// unknown input: the plugin keeps its policies, and the reports stay as they are.

// node returns this node's metadata, or nil if it is not known to exist.
func (c *companion) node() (*metav1.PartialObjectMetadata, <-chan struct{}) {
	snapshot, changed := c.nodes.Get()
	if snapshot == nil {
		return nil, changed
	}
	return snapshot.ByName[c.nodeName], changed
}

func (c *companion) relayPolicies(ctx context.Context) {
	for ctx.Err() == nil {
		node, nodeChanged := c.node()
		policies, policiesChanged := c.policies.Get()
		var recheck <-chan time.Time
		if node != nil && policies != nil {
			// whyNoDRA may ask the API server, so it is called only if a policy wants DRA.
			whyNoDRA := sync.OnceValue(func() string {
				reason := c.whyNoDRA(ctx)
				if reason != "" {
					recheck = time.After(draRecheck)
				}
				return reason
			})
			selected := policy.Select(policies.ByName, labels.Set(node.Labels), whyNoDRA)
			c.plugin.SetPolicies(selected, policy.Restrictions(policies.ByName), node.Annotations[apipolicy.CordonAnnotation])
		}
		select {
		case <-ctx.Done():
		case <-nodeChanged:
		case <-policiesChanged:
		case <-recheck:
		}
	}
}

func (c *companion) relayFeatures(ctx context.Context) {
	for ctx.Err() == nil {
		node, nodeChanged := c.node()
		found, foundChanged := c.plugin.Features()
		var desired *report.Report
		if node != nil && found != nil {
			desired = report.Features(node, found, c.nfdLabel)
		}
		c.features.Set(desired)
		select {
		case <-ctx.Done():
		case <-nodeChanged:
		case <-foundChanged:
		}
	}
}

func (c *companion) relayDevices(ctx context.Context) {
	var unrecorded report.Unrecorded
	inherited, reconnected := c.plugin.Inherited()
	unrecorded.Add(inherited...)
	for ctx.Err() == nil {
		node, nodeChanged := c.node()
		found, foundChanged := c.plugin.Devices()
		stored, storedChanged := c.devices.Stored()
		sliceProblem, sliceProblemChanged := c.slices.Problem()
		answers, answersChanged := c.answers.Get()
		setups, setupsChanged := c.setup.status.Get()
		var desired *report.Report
		if node != nil && found != nil && stored != nil && setups != nil {
			var err error
			last := stored.ByName[c.nodeName]
			desired, err = report.Devices(node, report.DeviceInput{
				Found: found, Retired: unrecorded.Retired(node, found, last),
				SliceProblem: sliceProblem.Reason, Unpublished: sliceProblem.Resources, Setups: setups.Or(last), Answers: answers,
			})
			if err != nil {
				c.log.Error("cannot build the report", "error", err)
			}
		}
		c.devices.Set(desired)
		select {
		case <-ctx.Done():
		case <-nodeChanged:
		case <-foundChanged:
		case <-storedChanged:
		case <-sliceProblemChanged:
		case <-setupsChanged:
		case <-answersChanged:
		case <-reconnected:
			inherited, reconnected = c.plugin.Inherited()
			unrecorded.Add(inherited...)
		}
	}
}
