// Package preview asks nodes what a change of DevicePolicies and HostSetups would do. It creates a
// Preview, collects the answers from the nodes' NodeDevices, and deletes the Preview again.
package preview

import (
	"context"
	"fmt"
	"time"

	"github.com/go-logr/logr"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"

	"github.com/nodefit/nodefit/api/v1alpha1"
	"github.com/nodefit/nodefit/controller/internal/fleet"
)

const (
	resource     = "previews"
	writeTimeout = 30 * time.Second
)

// Answer is a node's answer, with the report that it came in.
type Answer struct {
	v1alpha1.PreviewAnswer
	Report *v1alpha1.NodeDevices
}

// Asker asks the nodes of one cluster.
type Asker struct {
	// Client is for nodefit's API group.
	Client rest.Interface
	// Timeout is how long nodes have to answer.
	Timeout time.Duration
	// Warn is told of a Preview that cannot be deleted.
	Warn func(error)
}

// Ask creates a Preview, and calls take with each node's answer as it comes, until all of the nodes have answered or the time is up.
// Running out of time is no error: the caller can see which answers are missing.
func (a Asker) Ask(ctx context.Context, spec *v1alpha1.PreviewSpec, nodes []string, take func(Answer)) error {
	ctx = logr.NewContext(ctx, logr.Discard()) // client-go would log each time that it resumes or ends the watch.
	// Start the watch before creating the Preview, so that no answer is missed.
	reports, err := fleet.WatchFromNow[v1alpha1.NodeDevices](ctx, fleet.Source{Client: a.Client, Resource: "nodedevices"})
	if err != nil {
		return fmt.Errorf("watch NodeDevices: %w", err)
	}
	defer reports.Stop()
	p := &v1alpha1.Preview{ObjectMeta: metav1.ObjectMeta{GenerateName: "plan-"}, Spec: *spec}
	// Finish this request even after an interrupt: cleanUp needs the Preview's name from the reply.
	create := a.Client.Post().Resource(resource).Body(p).Timeout(writeTimeout)
	if err := create.Do(context.WithoutCancel(ctx)).Into(p); err != nil {
		return fmt.Errorf("create a Preview: %w", err)
	}
	defer a.cleanUp(ctx, p)

	waiting, timeout := sets.New(nodes...), time.After(a.Timeout)
	for len(waiting) > 0 {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-timeout:
			return nil
		case event, open := <-reports.ResultChan():
			if !open { // The watch resumes by itself, and reports a failure as an event first. So it closes here because ctx has ended.
				return ctx.Err()
			}
			if event.Type == watch.Error {
				return fmt.Errorf("watch NodeDevices: %w", apierrors.FromObject(event.Object))
			}
			report := event.Object.(*v1alpha1.NodeDevices)
			for _, answer := range report.Status.Previews {
				if answer.UID == p.UID && waiting.Has(report.Name) {
					waiting.Delete(report.Name)
					take(Answer{answer, report})
				}
			}
		}
	}
	return nil
}

// cleanUp deletes a Preview, even after an interrupt, and also the expired Previews that killed runs have left behind.
func (a Asker) cleanUp(ctx context.Context, own *v1alpha1.Preview) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), writeTimeout)
	defer cancel()
	remove := func(name string) {
		if err := a.Client.Delete().Resource(resource).Name(name).Do(ctx).Error(); err != nil && !apierrors.IsNotFound(err) {
			a.Warn(fmt.Errorf("delete the Preview %s: %w", name, err))
		}
	}
	remove(own.Name)
	// Ignore errors: a user who may not list Previews leaves the expired ones to a user who may.
	_ = fleet.Each(ctx, fleet.Source{Client: a.Client, Resource: resource}, func(p *v1alpha1.Preview) {
		if p.Expiry().Before(own.CreationTimestamp.Time) { // Use the API server's clock for "now", since it set both times.
			remove(p.Name)
		}
	})
}
