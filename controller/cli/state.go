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

// read is one of several requests that a command makes at once.
type read func(context.Context) error

// loadState reads the objects that the controller would have in its caches, and makes the other reads meanwhile. If onlyNode
// is not empty, it leaves out the other Nodes and their reports.
func (a *app) loadState(ctx context.Context, c *cluster, onlyNode string, others ...read) (*forecast.ClusterState, error) {
	install, err := a.installation(ctx, c)
	if err != nil {
		return nil, err
	}
	cs := &forecast.ClusterState{Fleet: fleet.New(c.clients, install.Install), Config: install.Config, Now: time.Now()}
	load := cs.Fleet.Load
	if onlyNode != "" {
		load = func(ctx context.Context) error { return cs.Fleet.LoadNode(ctx, onlyNode) }
	}
	if err := a.readAtOnce(ctx, append([]read{load}, others...)...); err != nil {
		return nil, err
	}
	for _, fault := range cs.Fleet.Faults() {
		c.warnOf(fault)
	}
	return cs, nil
}

// readAtOnce shows progress until all reads have ended, or one has failed.
func (a *app) readAtOnce(ctx context.Context, reads ...read) error {
	defer a.progress("Reading the cluster")()
	group, ctx := errgroup.WithContext(ctx)
	for _, r := range reads {
		group.Go(func() error { return r(ctx) })
	}
	return group.Wait()
}

// readPods returns a read of all pods that have not ended or, if onlyNode is not empty, of those on that node.
func (c *cluster) readPods(onlyNode string, into *encoded.Pods) read {
	return func(ctx context.Context) (err error) {
		*into, err = encoded.ListPods(ctx, c.clients.Core, onlyNode)
		if err != nil {
			return fmt.Errorf("list pods: %w", err)
		}
		return nil
	}
}

// readNodes returns a read of all Nodes or, if onlyNode is not empty, of that Node.
func (c *cluster) readNodes(onlyNode string, into *[]encoded.Node) read {
	from := fleet.Source{Client: c.clients.Core, Resource: "nodes"}
	if onlyNode != "" {
		from.FieldSelector = "metadata.name=" + onlyNode
	}
	return func(ctx context.Context) (err error) {
		*into, err = encoded.ListNodes(ctx, from)
		return err
	}
}

// savedState builds the state from objects that kubectl has saved. If a report's Node is not among
// them, an empty Node is used.
func (a *app) savedState(saved *files) (*forecast.ClusterState, error) {
	done := a.progress("Reading the reports")
	objects, err := a.objects(saved)
	done()
	if err != nil {
		return nil, err
	}
	install, reports := a.defaultInstallation(), reportsNamedAfterNodes(objects)
	if a.namespace == "" && len(reports) > 0 {
		install.Namespace = installationNamespace(reports)
	}
	cs := &forecast.ClusterState{Fleet: fleet.New(fleet.Clients{}, install.Install), Config: install.Config, Now: time.Now()}
	// Put an empty Node for each report first, so that a saved Node replaces it.
	for _, report := range reports {
		if report.Namespace == install.Namespace {
			cs.Fleet.Put(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: report.Name, UID: owningNode(report)}})
		}
	}
	for _, object := range objects {
		cs.Fleet.Put(object)
	}
	if cs.Fleet.Nodes.Len() == 0 {
		return nil, errors.New("--reports has no node's own NodeFeature; save them with kubectl get nodefeatures -A -o yaml")
	}
	return cs, nil
}

func reportsNamedAfterNodes(objects []runtime.Object) (reports []*nfd.NodeFeature) {
	for _, object := range objects {
		if report, isReport := object.(*nfd.NodeFeature); isReport && rule.NewReport(report).Node == report.Name {
			reports = append(reports, report)
		}
	}
	return reports
}

// installationNamespace guesses nodefit's namespace, and prefers the namespace of a report that a Node owns.
// nfd-worker's reports are also named after their nodes, but the worker's pod owns them.
func installationNamespace(reports []*nfd.NodeFeature) string {
	for _, report := range reports {
		if owningNode(report) != "" {
			return report.Namespace
		}
	}
	return reports[0].Namespace
}

func owningNode(report *nfd.NodeFeature) types.UID {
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
