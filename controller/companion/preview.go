package companion

import (
	"context"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc/status"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/nodefit/nodefit/api/v1alpha1"
	"github.com/nodefit/nodefit/controller/companion/internal/policy"
	"github.com/nodefit/nodefit/controller/companion/internal/report"
	nodefitv1 "github.com/nodefit/nodefit/proto/nodefit/v1"
)

// A Preview is the object by which `kubectl nodefit plan` asks nodes what an edit of DevicePolicies or HostSetups would do. The companion
// puts the question to its plugin, and the answer goes into the node's NodeDevices.

var previews = v1alpha1.GroupVersion.WithResource("previews")

// relayPreviews asks the plugin once about each Preview that selects the node, and keeps the answer until the Preview is deleted or
// expires.
func (c *companion) relayPreviews(ctx context.Context) {
	for ctx.Err() == nil {
		node, nodeChanged := c.node()
		forThisNode, previewsChanged := c.previews.Get()
		devices, pluginChanged := c.plugin.Devices() // devices is nil while the plugin is not connected.
		pluginIsConnected := devices != nil
		if pluginIsConnected {
			pluginChanged = nil // Ignore changes of devices: it matters only that the plugin is connected.
		}
		var expired <-chan time.Time
		if node != nil && pluginIsConnected {
			expired = c.updateAnswers(ctx, forThisNode, labels.Set(node.Labels))
		}
		select {
		case <-ctx.Done():
		case <-nodeChanged:
		case <-previewsChanged:
		case <-pluginChanged:
		case <-expired:
		}
	}
}

// updateAnswers makes c.answers hold one answer for each of the given Previews that has not expired. The returned channel fires when the
// oldest of the answered Previews expires.
func (c *companion) updateAnswers(
	ctx context.Context, newestFirst []*v1alpha1.Preview, nodeLabels labels.Labels,
) (expired <-chan time.Time) {
	previous, _ := c.answers.Get()
	alreadyAnswered := map[types.UID]report.Answer{}
	for _, answer := range previous {
		alreadyAnswered[answer.UID] = answer
	}
	var answers []report.Answer
	for _, preview := range newestFirst {
		if !time.Now().Before(preview.Expiry()) {
			break // The rest are older, so they have expired too.
		}
		answer, found := alreadyAnswered[preview.UID]
		if !found {
			answer = c.answer(ctx, preview, nodeLabels)
		}
		answers = append(answers, answer)
		expired = time.After(time.Until(preview.Expiry()))
	}
	if !slices.Equal(answers, previous) {
		c.answers.Set(answers)
	}
	return expired
}

// answer asks the plugin about one Preview. Of the proposed objects, the plugin gets in full only those that would select this node.
func (c *companion) answer(ctx context.Context, p *v1alpha1.Preview, nodeLabels labels.Labels) report.Answer {
	// whyNoDRA says why this node cannot serve DRA, or returns "". It may ask the API server, so it runs at most once.
	whyNoDRA := sync.OnceValue(func() string { return c.whyNoDRA(ctx) })
	response, err := c.plugin.Preview(ctx, &nodefitv1.PreviewRequest{
		Policies:     policy.SelectProposed(p.Spec.DevicePolicies, nodeLabels, whyNoDRA),
		Setups:       policy.SelectProposed(p.Spec.HostSetups, nodeLabels, whyNoDRA),
		AllowModules: p.Spec.AllowModules,
	})
	if err != nil {
		return report.Answer{UID: p.UID, Problem: "its plugin cannot answer: " + status.Convert(err).Message()}
	}
	return report.Answer{UID: p.UID, Response: response}
}
