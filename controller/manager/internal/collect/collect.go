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

const (
	workers = 4
	timeout = 30 * time.Second
	// grace is how long a Node has to come back, or to appear, before a report that it does not own is deleted. The wait matters because
	// the report's author may never write it again.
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
		// NodeUID is that of the Node that owns the report. A report with no owner may be created before its Node, so it waits for the
		// next resync.
		if report.NodeUID != "" {
			c.queue.Add(report.Node)
		}
	})
	return c
}

// Run works until ctx ends.
func (c *Collector) Run(ctx context.Context) {
	// The last function runs at the start and at each resync. The nil is for a channel that would start further resyncs.
	c.queue.RunWithResync(ctx, workers, c.collect, nil, func() { c.queue.AddBehind(c.Fleet.ReportedNodes()...) })
}

// collect deletes the reports about a node that belong to no existing Node. The cache may be behind, so the orphans that it shows are only
// suspects until the Node has been read from the API server.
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
	// Read the Node from the API server after the reports, so that no suspect can belong to a newer Node than the one that is read.
	var live corev1.Node
	err = c.Clients.Core.Get().Resource("nodes").Name(name).Timeout(timeout).Do(ctx).Into(&live)
	if err != nil && !apierrors.IsNotFound(err) {
		return time.Time{}, err
	}
	nodeExists := live.UID != ""
	since, _ := c.missingSince.LoadOrStore(name, time.Now())
	due := since.(time.Time).Add(grace)
	for _, report := range suspects {
		if nodeExists && report.Describes(live.UID) { // A report describes the Node that owns it or, with no owner, any Node of its name.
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
