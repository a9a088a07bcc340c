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

// A relay is a loop that carries data between the API server and the plugin. It reads its inputs, each with a channel that is closed when
// the input changes, passes on a result, and waits for a change.
//
// An input is nil while it is unknown, and nothing is derived from an unknown input: the plugin keeps its policies, and the reports stay as
// they are.

// relayPolicies gives the plugin three things: the policies that select the node, the namespaces to which any policy restricts its
// resource, and the Node's annotation that cordons hardware, which takes it out of service.
func (c *companion) relayPolicies(ctx context.Context) {
	for ctx.Err() == nil {
		node, nodeChanged := c.node()
		policies, policiesChanged := c.policies.Get()
		var recheck <-chan time.Time
		if node != nil && policies != nil {
			// whyNoDRA may ask the API server, so Select calls it only if a policy wants DRA. If the node cannot serve DRA, the call
			// also schedules the next check.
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

// relayFeatures turns the features that the plugin has found into the node's NodeFeature, and passes that to its publisher.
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

// relayDevices builds the node's NodeDevices whenever an input changes, and passes it to its publisher.
func (c *companion) relayDevices(ctx context.Context) {
	// The controller removes a stale resource from the Node only if a report has told it of that resource. So unrecorded remembers each
	// resource until the controller has recorded it on the Node. If the plugin drops it before then, the report lists it as Retired.
	// The inherited resources are those that the plugin was already serving when the companion connected.
	var unrecorded report.Unrecorded
	inherited, reconnected := c.plugin.Inherited()
	unrecorded.Add(inherited...)
	for ctx.Err() == nil {
		node, nodeChanged := c.node()
		found, foundChanged := c.plugin.Devices()
		stored, storedChanged := c.devices.Stored()             // the NodeDevices that the API server has now
		sliceProblem, sliceProblemChanged := c.slices.Problem() // why the node's ResourceSlices cannot be written
		previewAnswers, answersChanged := c.answers.Get()
		setups, setupsChanged := c.setup.status.Get()
		var desired *report.Report
		inputsAreKnown := node != nil && found != nil && stored != nil && setups != nil
		if inputsAreKnown {
			var err error
			storedReport := stored.ByName[c.nodeName]
			desired, err = report.Devices(node, report.DeviceInput{
				Found:        found,
				Retired:      unrecorded.Retired(node, found, storedReport),
				SliceProblem: sliceProblem.Reason,
				Unpublished:  sliceProblem.Resources,
				Setups:       setups.Or(storedReport), // While nodefit-setup's status is unknown, the stored report's list stays.
				Answers:      previewAnswers,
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

// node returns this node's metadata, or nil if it is not known to exist.
func (c *companion) node() (*metav1.PartialObjectMetadata, <-chan struct{}) {
	snapshot, changed := c.nodes.Get()
	if snapshot == nil {
		return nil, changed
	}
	return snapshot.ByName[c.nodeName], changed
}
