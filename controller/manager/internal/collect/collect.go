// Package collect deletes the reports of Nodes that are gone: their NodeFeatures, NodeDevices and NodeResourceTopologies.
// Kubernetes' own garbage collector does so too, but only for those that the Node owns.
package collect

import (
	"context"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/nodefit/nodefit/controller/internal/fleet"
	"github.com/nodefit/nodefit/controller/internal/node"
	"github.com/nodefit/nodefit/controller/manager/internal/loop"
)

// A report is an orphan if there is no Node of the name that it gives, or if it is owned by an earlier Node of that name. An orphan with an
// owner is deleted at once. One with no owner may have been created ahead of its Node, so its creation starts no check. When a later
// check finds it, as at a resync, it gets a grace period.

const (
	workers = 4
	timeout = 30 * time.Second
	// grace is how long an orphan with no owner waits for its Node. If it were deleted too soon, its author might never write it again.
	grace = 10 * time.Second
)

// Collector deletes orphaned reports.
type Collector struct {
	loop.Env // It has Fleet (the caches of the cluster's objects), Clients and Log.

	queue   *loop.Queue[string]
	deleted *prometheus.CounterVec

	// missingSince maps a node's name to the time.Time at which its grace began.
	missingSince sync.Map
}

// New returns the loop, whose queue lives until ctx ends.
func New(ctx context.Context, env loop.Env) *Collector {
	c := &Collector{Env: env, queue: loop.NewQueue[string](ctx, env, "reports")}
	c.deleted = env.Counter(prometheus.CounterOpts{
		Name: "nodefit_reports_collected_total", Help: "Reports that were deleted because their Node is gone. Labels: resource: nodedevices, nodefeatures, noderesourcetopologies.",
	}, "resource", "nodefeatures", "nodedevices", "noderesourcetopologies")
	env.Fleet.Nodes.OnChange(func(change fleet.Change[node.State]) {
		if change.Old != nil && (change.New == nil || change.New.UID != change.Old.UID) {
			c.queue.Add(change.Old.Name)
		}
	})
	env.Fleet.OnNewReport(func(report fleet.Origin) {
		if report.NodeUID != "" { // The report has an owner, which may be gone already.
			c.queue.Add(report.Node)
		}
	})
	return c
}

// Run works until ctx ends.
func (c *Collector) Run(ctx context.Context) {
	// Every node that has a report is queued at the start and at each resync. The nil means that no signal starts a resync early.
	c.queue.RunWithResync(ctx, workers, c.collect, nil, func() { c.queue.AddBehind(c.Fleet.ReportedNodes()...) })
}

// collect deletes the orphans among the reports about a node. The cache may be behind, so the orphans that it shows are only suspects
// until the Node has been read from the API server.
func (c *Collector) collect(ctx context.Context, name string) (recheck time.Time, err error) {
	var cachedUID types.UID
	if state := c.Fleet.Nodes.Get(name); state != nil {
		cachedUID = state.UID
	}
	suspects := c.orphans(name, cachedUID)
	if len(suspects) == 0 || c.Paused() { // Paused means the dry-run setting noPublish.
		c.missingSince.Delete(name)
		return time.Time{}, nil
	}
	// The order matters. If the Node were read first, a new Node could appear in between, and its report would pass for an orphan.
	var live corev1.Node
	err = c.Clients.Core.Get().Resource("nodes").Name(name).Timeout(timeout).Do(ctx).Into(&live)
	if err != nil && !apierrors.IsNotFound(err) {
		return time.Time{}, err
	}
	nodeExists := live.UID != ""
	since, _ := c.missingSince.LoadOrStore(name, time.Now())
	due := since.(time.Time).Add(grace)
	for _, report := range suspects {
		if nodeExists && report.Describes(live.UID) { // This Node owns the report, or no Node does.
			continue // The cache was behind.
		}
		hasOwner := report.NodeUID != ""
		if !hasOwner && time.Now().Before(due) {
			recheck = due
			continue
		}
		if err := c.delete(ctx, report); err != nil {
			return time.Time{}, err
		}
	}
	if recheck.IsZero() {
		c.missingSince.Delete(name)
	}
	return recheck, nil
}

// orphans returns the reports that name a node but do not belong to the Node with the given UID. An empty UID means that there
// is no such Node.
func (c *Collector) orphans(name string, uid types.UID) (all []fleet.Origin) {
	for _, report := range c.Fleet.ReportsOn(name) {
		if uid == "" || !report.Describes(uid) {
			all = append(all, report)
		}
	}
	return all
}

// delete deletes a report. It fails with a conflict if the report has been written since it was cached, as by a new Node's companion.
func (c *Collector) delete(ctx context.Context, report fleet.Origin) error {
	options := &metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: &report.UID, ResourceVersion: &report.ResourceVersion}}
	err := report.Client.Delete().NamespaceIfScoped(report.Namespace, report.Namespace != "").Resource(report.Resource).Name(report.Name).
		Timeout(timeout).Body(options).Do(ctx).Error()
	if apierrors.IsNotFound(err) {
		return nil
	}
	if err != nil {
		return err
	}
	c.Log.Info("Deleted the report of a Node that is gone", "resource", report.Resource, "namespace", report.Namespace, "name", report.Name)
	c.deleted.WithLabelValues(report.Resource).Inc()
	return nil
}
