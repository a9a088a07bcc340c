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

// needsNodes reports whether only nodes can tell what an object does.
func needsNodes(object runtime.Object) bool {
	switch object.(type) {
	case *v1alpha1.DevicePolicy, *v1alpha1.HostSetup:
		return true
	}
	return false
}

// askNodes adds the nodes' answers about DevicePolicies and HostSetups to cs, and returns the objects that can be planned
// for. If the user may not ask, or the installation is too old, it leaves those two kinds out.
// It fails instead if no other object would remain.
func (a *app) askNodes(ctx context.Context, c *cluster, cs *forecast.ClusterState, objects []runtime.Object, o *planOptions) ([]runtime.Object, error) {
	if !slices.ContainsFunc(objects, needsNodes) {
		return objects, nil
	}
	err := a.addAnswers(ctx, c, cs, objects, o)
	switch {
	case apierrors.IsNotFound(err):
		return a.leaveOutNodeKinds(objects, errors.New("the cluster has no kind Preview: upgrade nodefit, with its CRDs"))
	case apierrors.IsForbidden(err):
		return a.leaveOutNodeKinds(objects, err)
	}
	return objects, err
}

// leaveOutNodeKinds returns the objects that need no answer from nodes, and warns of the reason why nodes cannot be asked.
// If no object remains, that reason is its error.
func (a *app) leaveOutNodeKinds(objects []runtime.Object, reason error) ([]runtime.Object, error) {
	others := slices.DeleteFunc(objects, needsNodes)
	if len(others) == 0 {
		return nil, reason
	}
	a.warn("leaving out DevicePolicies and HostSetups: %v", reason)
	return others, nil
}

// addAnswers creates a Preview, the object that asks nodes what they would do with the objects.
// It records in cs which nodes the Preview selects, and what they answer.
func (a *app) addAnswers(ctx context.Context, c *cluster, cs *forecast.ClusterState, objects []runtime.Object, o *planOptions) error {
	spec, err := preview.SpecOf(cs.Fleet, objects, o.delete)
	if err != nil {
		return err
	}
	if len(spec.HostSetups) > 0 {
		spec.AllowModules, err = a.allowedModules(ctx, c, cs)
		if err != nil {
			return err
		}
	}
	var asked, reporting []string
	for _, n := range cs.Nodes() {
		if !spec.Asks(n.Labels) {
			continue
		}
		asked = append(asked, n.Name)
		if cs.Fleet.DevicesOf(n) != nil { // Wait only for nodes with a report: nodefit does not run on the others.
			reporting = append(reporting, n.Name)
		}
	}
	if len(asked) == 0 && !o.delete {
		a.warn("the DevicePolicies and HostSetups select no node")
	} else if len(reporting) > 0 {
		defer a.progress("Asking the nodes")()
		if err := a.asker(c, o.timeout).Ask(ctx, spec, reporting, cs.AddAnswer); err != nil {
			return err
		}
	}
	cs.Asked = asked
	return nil
}

func (a *app) asker(c *cluster, timeout time.Duration) preview.Asker {
	return preview.Asker{Client: c.clients.Nodefit, Timeout: timeout, Warn: func(err error) { a.warn("%v", err) }}
}

// allowedModules returns the modules that the chart's DaemonSet lets nodefit-setup load.
func (a *app) allowedModules(ctx context.Context, c *cluster, cs *forecast.ClusterState) ([]string, error) {
	if !cs.Fleet.WithSetup {
		a.warn("this installation applies no HostSetups, so this is what would happen with the chart's setup.enabled=true")
	}
	var found appsv1.DaemonSetList
	err := c.List(ctx, &found, client.InNamespace(cs.Fleet.Namespace),
		client.MatchingLabels{"app.kubernetes.io/name": "nodefit", "app.kubernetes.io/component": "setup"})
	if err != nil || len(found.Items) == 0 {
		return setup.DefaultAllowModules(), err
	}
	return strings.FieldsFunc(argOf(&found.Items[0].Spec.Template, "allow-modules"), func(r rune) bool { return r == ',' }), nil
}
