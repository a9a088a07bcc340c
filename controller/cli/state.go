package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	nfd "sigs.k8s.io/node-feature-discovery/api/nfd/v1alpha1"

	"github.com/nodefit/nodefit/controller/cli/internal/encoded"
	"github.com/nodefit/nodefit/controller/cli/internal/forecast"
	"github.com/nodefit/nodefit/controller/cli/internal/manifest"
	"github.com/nodefit/nodefit/controller/internal/fleet"
	"github.com/nodefit/nodefit/controller/internal/rule"
)

// Commands such as plan and explain run the controller's own decision code, on a copy of the controller's caches (a fleet.Fleet).
// This file fills that copy: from the cluster, or from objects that were saved to files.

// readFunc reads something from the cluster into a variable of its caller. A command runs several of them concurrently.
type readFunc func(context.Context) error

// loadState reads the objects that the controller would have in its caches, and runs the other reads at the same time.
// If onlyNode is not empty, it leaves out the other Nodes and their reports.
func (a *app) loadState(ctx context.Context, c *cluster, onlyNode string, others ...readFunc) (*forecast.ClusterState, error) {
	install, err := a.installation(ctx, c)
	if err != nil {
		return nil, err
	}
	state := &forecast.ClusterState{Fleet: fleet.New(c.clients, install.Install), Config: install.Config, Now: time.Now()}
	load := state.Fleet.Load
	if onlyNode != "" {
		load = func(ctx context.Context) error { return state.Fleet.LoadNode(ctx, onlyNode) }
	}
	if err := a.readAtOnce(ctx, append([]readFunc{load}, others...)...); err != nil {
		return nil, err
	}
	for _, fault := range state.Fleet.Faults() {
		c.warnOf(fault)
	}
	return state, nil
}

// readAtOnce runs reads concurrently, and shows progress. The first failure cancels the others.
func (a *app) readAtOnce(ctx context.Context, reads ...readFunc) error {
	done := a.progress("Reading the cluster")
	defer done()
	group, ctx := errgroup.WithContext(ctx)
	for _, r := range reads {
		group.Go(func() error { return r(ctx) })
	}
	return group.Wait()
}

// readPods returns a readFunc for all pods that have not ended or, if onlyNode is not empty, for those on that node.
func (c *cluster) readPods(onlyNode string, into *encoded.Pods) readFunc {
	return func(ctx context.Context) (err error) {
		*into, err = encoded.ListPods(ctx, c.clients.Core, onlyNode)
		if err != nil {
			return fmt.Errorf("list pods: %w", err)
		}
		return nil
	}
}

// readNodes returns a readFunc for all Nodes or, if onlyNode is not empty, for that Node.
func (c *cluster) readNodes(onlyNode string, into *[]encoded.Node) readFunc {
	from := fleet.Source{Client: c.clients.Core, Resource: "nodes"}
	if onlyNode != "" {
		from.FieldSelector = "metadata.name=" + onlyNode
	}
	return func(ctx context.Context) (err error) {
		*into, err = encoded.ListNodes(ctx, from)
		return err
	}
}

// savedState builds the state from objects that kubectl has saved. Only the nodes' NodeFeatures are required: if a
// NodeFeature's Node is not among the objects, an empty Node stands in for it.
func (a *app) savedState(saved *files) (*forecast.ClusterState, error) {
	done := a.progress("Reading the reports")
	objects, err := a.objects(saved)
	done()
	if err != nil {
		return nil, err
	}
	install := a.defaultInstallation()
	reports := reportsNamedAfterNodes(objects)
	if a.namespace == "" && len(reports) > 0 { // No flag has said which namespace nodefit is installed in.
		install.Namespace = installationNamespace(reports)
	}
	state := &forecast.ClusterState{Fleet: fleet.New(fleet.Clients{}, install.Install), Config: install.Config, Now: time.Now()}
	// Put an empty Node for each report first, so that a saved Node replaces it.
	for _, report := range reports {
		if report.Namespace == install.Namespace {
			state.Fleet.Put(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: report.Name, UID: owningNodeUID(report)}})
		}
	}
	for _, object := range objects {
		state.Fleet.Put(object)
	}
	if state.Fleet.Nodes.Len() == 0 {
		return nil, errors.New("--reports has no node's own NodeFeature; save them with kubectl get nodefeatures -A -o yaml")
	}
	return state, nil
}

// reportsNamedAfterNodes returns the NodeFeatures that have the name of the node which they describe, as a node's own report does.
func reportsNamedAfterNodes(objects []runtime.Object) (reports []*nfd.NodeFeature) {
	for _, object := range objects {
		report, isReport := object.(*nfd.NodeFeature)
		if isReport && rule.NewReport(report).Node == report.Name {
			reports = append(reports, report)
		}
	}
	return reports
}

// installationNamespace guesses nodefit's namespace. It prefers the namespace of a report that a Node owns, since that report is
// nodefit's. Node Feature Discovery's worker also names its reports after their nodes, but the worker's pod owns those.
func installationNamespace(reports []*nfd.NodeFeature) string {
	for _, report := range reports {
		if owningNodeUID(report) != "" {
			return report.Namespace
		}
	}
	return reports[0].Namespace
}

// owningNodeUID returns the UID of the Node that owns a report, or "".
func owningNodeUID(report *nfd.NodeFeature) types.UID {
	for _, owner := range report.OwnerReferences {
		if owner.Kind == nodeKind.Kind {
			return owner.UID
		}
	}
	return ""
}

// objects decodes the documents in the files, and skips the kinds that nodefit does not read.
func (a *app) objects(f *files) (all []runtime.Object, err error) {
	documents, err := a.read(f)
	errs := []error{err}
	for _, document := range documents {
		if object, err := manifest.Decode(document); err == nil {
			all = append(all, object)
		} else if !errors.Is(err, manifest.ErrOtherKind) {
			errs = append(errs, err)
		}
	}
	return all, errors.Join(errs...)
}
