// Package prune removes from Nodes everything that nodefit has put there.
package prune

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/retry"

	"github.com/nodefit/nodefit/controller/internal/fleet"
	"github.com/nodefit/nodefit/controller/internal/node"
)

const workers = 16

// Options say what to prune.
type Options struct {
	// Install names the installation whose keys are removed. The output of NodeFeatureRules is removed only if Install.WithFeatures is
	// set, since it is otherwise Node Feature Discovery's.
	fleet.Install
	DryRun bool
	// Done is called for each node that had something to remove. Calls do not overlap.
	Done func(name string, changes node.Changes)
}

// Run prunes every Node, with a client of the core API group. It goes on after a Node that fails, and returns the errors together. A
// controller that is still running would put everything back.
func Run(ctx context.Context, client rest.Interface, o Options) error {
	nodes, err := fleet.ListNodes(ctx, client)
	if err != nil {
		return fmt.Errorf("list Nodes: %w", err)
	}
	writer := node.NewWriter(client, prometheus.NewRegistry())
	var mu sync.Mutex // keeps the calls of o.Done from overlapping
	var group errgroup.Group
	group.SetLimit(workers)
	errs := make([]error, len(nodes))
	for i, state := range nodes {
		group.Go(func() error {
			plan := node.NewPrunePlan(state, o.Instance, o.WithFeatures)
			if !o.DryRun {
				var err error
				if plan, err = apply(ctx, client, writer, plan, state.Name, o); err != nil {
					errs[i] = fmt.Errorf("node %s: %w", state.Name, err)
					return nil
				}
			}
			if changes := plan.Changes(); len(changes) > 0 {
				mu.Lock()
				defer mu.Unlock()
				o.Done(state.Name, changes)
			}
			return nil
		})
	}
	_ = group.Wait() // Errors are in errs.
	return joinFirst(errs)
}

// apply writes a plan. After a conflict it reads the Node and plans again, a few times at most. It returns the last plan.
func apply(ctx context.Context, client rest.Interface, writer *node.Writer, plan *node.Plan, name string, o Options) (*node.Plan, error) {
	isRetry := false
	err := retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		if isRetry {
			var fresh corev1.Node
			if err := client.Get().Resource("nodes").Name(name).Do(ctx).Into(&fresh); err != nil {
				return err
			}
			plan = node.NewPrunePlan(node.NewState(&fresh), o.Instance, o.WithFeatures)
		}
		isRetry = true
		return writer.Apply(ctx, plan)
	})
	if apierrors.IsNotFound(err) {
		return plan, nil
	}
	return plan, err
}

// joinFirst joins the first errors that are not nil, and counts the rest.
func joinFirst(errs []error) error {
	const shown = 20
	errs = slices.DeleteFunc(errs, func(err error) bool { return err == nil })
	if len(errs) > shown {
		errs = append(errs[:shown], fmt.Errorf("and %d more nodes", len(errs)-shown))
	}
	return errors.Join(errs...)
}
