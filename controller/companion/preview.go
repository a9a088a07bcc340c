package companion

import (
	"context"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc/status"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/nodefit/nodefit/api/v1alpha1"
	"github.com/nodefit/nodefit/controller/companion/internal/policy"
	"github.com/nodefit/nodefit/controller/companion/internal/report"
	nodefitv1 "github.com/nodefit/nodefit/proto/nodefit/v1"
)

var previews = v1alpha1.GroupVersion.WithResource("previews")

// relayPreviews asks the plugin once about each Preview that selects the node, and keeps the answer until that is deleted or expires.
func (c *companion) relayPreviews(ctx context.Context) {
	for ctx.Err() == nil {
		node, nodeChanged := c.node()
		asking, previewsChanged := c.previews.Get()
		found, foundChanged := c.plugin.Devices()
		if found != nil {
			foundChanged = nil // It matters only that the plugin is connected.
		}
		var expired <-chan time.Time
		if node != nil && found != nil {
			last, _ := c.answers.Get()
			var answers []report.Answer
			for _, p := range asking {
				if !time.Now().Before(p.Expiry()) {
					break
				}
				if i := slices.IndexFunc(last, func(a report.Answer) bool { return a.UID == p.UID }); i >= 0 {
					answers = append(answers, last[i])
				} else {
					answers = append(answers, c.answer(ctx, p, labels.Set(node.Labels)))
				}
				expired = time.After(time.Until(p.Expiry())) // The last is the oldest.
			}
			if !slices.Equal(answers, last) {
				c.answers.Set(answers)
			}
		}
		select {
		case <-ctx.Done():
		case <-nodeChanged:
		case <-previewsChanged:
		case <-foundChanged:
		case <-expired:
		}
	}
}

func (c *companion) answer(ctx context.Context, p *v1alpha1.Preview, node labels.Labels) report.Answer {
	whyNoDRA := sync.OnceValue(func() string { return c.whyNoDRA(ctx) })
	response, err := c.plugin.Preview(ctx, &nodefitv1.PreviewRequest{
		Policies:     policy.SelectProposed(p.Spec.DevicePolicies, node, whyNoDRA),
		Setups:       policy.SelectProposed(p.Spec.HostSetups, node, whyNoDRA),
		AllowModules: p.Spec.AllowModules,
	})
	if err != nil {
		return report.Answer{UID: p.UID, Problem: "its plugin cannot answer: " + status.Convert(err).Message()}
	}
	return report.Answer{UID: p.UID, Response: response}
}
