package cli

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodefit/nodefit/api/setup"
	"github.com/nodefit/nodefit/api/v1alpha1"
	"github.com/nodefit/nodefit/controller/cli/internal/forecast"
	"github.com/nodefit/nodefit/controller/cli/internal/preview"
)

// Only a node can tell what a DevicePolicy or a HostSetup matches on its host. So kubectl nodefit plan puts those objects into
// a Preview, a short-lived API object, and each node answers in its NodeDevices report.

// askNodes adds the nodes' answers about DevicePolicies and HostSetups to state, and returns the objects that plan can go on with.
// If the user may not create a Preview, or the installation is too old to have that kind, askNodes leaves the DevicePolicies and
// HostSetups out. It fails if no other object then remains.
func (a *app) askNodes(
	ctx context.Context, c *cluster, state *forecast.ClusterState, objects []runtime.Object, o *planOptions,
) ([]runtime.Object, error) {
	if !slices.ContainsFunc(objects, needsNodes) {
		return objects, nil
	}
	err := a.addAnswers(ctx, c, state, objects, o)
	switch {
	case apierrors.IsNotFound(err):
		return a.withoutAskingNodes(objects, errors.New("the cluster has no kind Preview: upgrade nodefit, with its CRDs"))
	case apierrors.IsForbidden(err):
		return a.withoutAskingNodes(objects, err)
	}
	return objects, err
}

// needsNodes reports whether only nodes can tell what an object does.
func needsNodes(object runtime.Object) bool {
	switch object.(type) {
	case *v1alpha1.DevicePolicy, *v1alpha1.HostSetup:
		return true
	}
	return false
}

// withoutAskingNodes returns the objects that need no answer from nodes, and warns of the reason why nodes cannot be asked.
// If no object remains, that reason is its error.
func (a *app) withoutAskingNodes(objects []runtime.Object, reason error) ([]runtime.Object, error) {
	others := slices.DeleteFunc(objects, needsNodes)
	if len(others) == 0 {
		return nil, reason
	}
	a.warn("leaving out DevicePolicies and HostSetups: %v", reason)
	return others, nil
}

// addAnswers creates a Preview of the objects. It records in state which nodes the Preview selects, and what they answer.
func (a *app) addAnswers(ctx context.Context, c *cluster, state *forecast.ClusterState, objects []runtime.Object, o *planOptions) error {
	spec, err := preview.SpecOf(state.Fleet, objects, o.delete)
	if err != nil {
		return err
	}
	if len(spec.HostSetups) > 0 {
		spec.AllowModules, err = a.allowedModules(ctx, c, state)
		if err != nil {
			return err
		}
	}
	var asked, reporting []string
	for _, n := range state.Nodes() {
		if !spec.Asks(n.Labels) {
			continue
		}
		asked = append(asked, n.Name)
		if state.Fleet.DevicesOf(n) != nil { // Wait only for nodes with a report: nodefit does not run on the others.
			reporting = append(reporting, n.Name)
		}
	}
	if len(asked) == 0 && !o.delete { // o.delete means that the plan is to delete the objects, and not to apply them.
		a.warn("the DevicePolicies and HostSetups select no node")
	} else if len(reporting) > 0 {
		defer a.progress("Asking the nodes")()
		if err := a.asker(c, o.timeout).Ask(ctx, spec, reporting, state.AddAnswer); err != nil {
			return err
		}
	}
	state.Asked = asked
	return nil
}

func (a *app) asker(c *cluster, timeout time.Duration) preview.Asker {
	return preview.Asker{Client: c.clients.Nodefit, Timeout: timeout, Warn: func(err error) { a.warn("%v", err) }}
}

// allowedModules returns the kernel modules that nodefit-setup may load: those in its DaemonSet's --allow-modules or, with no
// DaemonSet, the default ones.
func (a *app) allowedModules(ctx context.Context, c *cluster, state *forecast.ClusterState) ([]string, error) {
	if !state.Fleet.WithSetup {
		a.warn("this installation applies no HostSetups, so this is what would happen with the chart's setup.enabled=true")
	}
	var found appsv1.DaemonSetList
	err := c.List(ctx, &found, client.InNamespace(state.Fleet.Namespace),
		client.MatchingLabels{"app.kubernetes.io/name": "nodefit", "app.kubernetes.io/component": "setup"})
	if err != nil || len(found.Items) == 0 {
		return setup.DefaultAllowModules(), err
	}
	modules := argOf(&found.Items[0].Spec.Template, "allow-modules")
	return strings.FieldsFunc(modules, func(r rune) bool { return r == ',' }), nil
}
