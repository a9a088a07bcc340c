package cli

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodefit/nodefit/controller/cli/internal/forecast"
	"github.com/nodefit/nodefit/controller/internal/fleet"
	"github.com/nodefit/nodefit/controller/internal/node"
	"github.com/nodefit/nodefit/controller/internal/rule"
)

// This file reads one node's reports: the NodeDevices, NodeFeature and NodeResourceTopology objects in which a node describes itself.

// errNoReport is wrapped by every error from noReport, so that callers can test for it. Its text is the end of that error's message.
var errNoReport = errors.New("kubectl nodefit doctor may say why")

func noReport(node, kind string) error {
	return fmt.Errorf("node %s has no %s; %w", node, kind, errNoReport)
}

// reportOf reads a node's cluster-scoped report, which has the node's name. kind is only for the error message.
// A report left by an earlier Node of the same name counts as missing.
func (c *cluster) reportOf(ctx context.Context, name, kind string, into client.Object) error {
	var node corev1.Node
	if err := c.Get(ctx, client.ObjectKey{Name: name}, &node); err != nil {
		return err
	}
	err := c.Get(ctx, client.ObjectKey{Name: name}, into)
	isMissing := apierrors.IsNotFound(err) || meta.IsNoMatchError(err)
	isLeftOver := err == nil && !fleet.Describes(into, &node)
	if isMissing || isLeftOver {
		return noReport(name, kind)
	}
	return err
}

// featuresOf returns a node's features as the controller's rules see them.
func (a *app) featuresOf(ctx context.Context, c *cluster, name string) (map[string]rule.Feature, error) {
	var object corev1.Node
	if err := c.Get(ctx, client.ObjectKey{Name: name}, &object); err != nil {
		return nil, err
	}
	install, err := a.installation(ctx, c)
	if err != nil {
		return nil, err
	}
	if !install.WithFeatures {
		return nil, errors.New("this installation leaves features to Node Feature Discovery: give that one's namespace as --nodefit-namespace")
	}

	// Fill the controller's caches (the Fleet) with only this node's NodeFeatures, which is much faster in a large cluster.
	state := &forecast.ClusterState{Fleet: fleet.New(c.clients, install.Install), Config: install.Config}
	all := fleet.Source{Client: c.clients.NFD, Resource: "nodefeatures", OnFault: c.warnOf}
	for _, from := range fleet.FeaturesAbout(name, all) {
		err := fleet.Each(ctx, from, func(report *rule.NodeFeature) { state.Fleet.Put(report) })
		if client.IgnoreNotFound(err) != nil {
			return nil, err
		}
	}
	// If the config trusts other programs' NodeFeatures only in some namespaces, the namespaces' labels are needed too.
	if !install.Config.ThirdParties().Empty() {
		namespaces := fleet.Source{Client: c.clients.Core, Resource: "namespaces"}
		if err := fleet.Each(ctx, namespaces, func(n *corev1.Namespace) { state.Fleet.Put(n) }); err != nil {
			return nil, err
		}
	}
	// The rules' input merges the node's own NodeFeature with those of other programs.
	snapshot := state.Snapshot(node.NewState(&object))
	ruleInput, hasReport := state.Cluster().Input(snapshot)
	if !hasReport {
		return nil, noReport(name, "NodeFeature in the namespace "+install.Namespace)
	}
	return ruleInput.Features(), nil
}
