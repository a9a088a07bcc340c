package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	nfd "sigs.k8s.io/node-feature-discovery/api/nfd/v1alpha1"

	"github.com/nodefit/nodefit/api/policy"
	"github.com/nodefit/nodefit/api/setup"
	"github.com/nodefit/nodefit/api/v1alpha1"
	"github.com/nodefit/nodefit/controller/cli/internal/encoded"
	"github.com/nodefit/nodefit/controller/cli/internal/forecast"
	"github.com/nodefit/nodefit/controller/cli/internal/manifest"
	"github.com/nodefit/nodefit/controller/internal/agent"
	"github.com/nodefit/nodefit/controller/internal/config"
	"github.com/nodefit/nodefit/controller/internal/fleet"
	"github.com/nodefit/nodefit/internal/program"
	"github.com/nodefit/nodefit/internal/yamlfile"
)

type planOptions struct {
	files   *files // the objects to plan for
	reports files  // saved objects that stand in for a cluster
	config  string
	delete  bool
	timeout time.Duration
	output  *format
}

// isOffline reports whether saved reports stand in for a cluster.
func (o *planOptions) isOffline() bool { return len(o.reports.names) > 0 }

const planHelp = `Show what applying or deleting DevicePolicies, HostSetups, NodeFeatureRules and NodeAgents would do to nodes
and pods. It changes nothing, and exits with 1 if anything new would be refused.

Only a node can tell what a DevicePolicy or a HostSetup matches, so it creates a Preview, which each node that
is concerned answers, and deletes it again. One that is left behind expires after 10 minutes, and the next
plan deletes it. It names the nodes that have not answered in time, and exits with 1 if none has. Nodes answer
for their labels and hosts as they are now, so it does not show:

  - devices that come or go because a rule in the same plan changes a label, or a HostSetup makes VFs;
  - what a HostSetup would refuse only after one of its steps, such as a driver that its module turns out not
    to have;
  - changes to variables, mounts and permissions, which reach only new containers.

With --reports it takes only rules and agents, shows no pods, and assumes the controller's default config
unless --config names another. It then knows no DaemonSets, so it shows a deleted agent's run label as removed
even where one would keep it. For many nodes, give --reports a directory with a file for each.`

func (a *app) planCommand() *cobra.Command {
	var o planOptions
	cmd := &cobra.Command{
		Use:   "plan -f FILE",
		Short: "Show what applying or deleting objects would do to nodes and pods",
		Long:  planHelp,
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return a.plan(cmd.Context(), &o) },
	}
	o.files = addFileFlags(cmd, "DevicePolicies, HostSetups, NodeFeatureRules and NodeAgents")
	o.output = addOutputFlag(cmd)
	_ = cmd.MarkFlagRequired("filename") // It fails only for an undefined flag.
	cmd.Flags().BoolVar(&o.delete, "delete", false, "Plan for deleting them")
	cmd.Flags().StringArrayVar(&o.reports.names, "reports", nil,
		"Use no cluster, but saved NodeFeatures, and any Nodes, NodeDevices, rules and agents beside them")
	cmd.Flags().StringVar(&o.config, "config", "", "The controller's config file, in place of the installation's")
	cmd.Flags().DurationVar(&o.timeout, "timeout", 15*time.Second, "How long to wait for the nodes' answers about DevicePolicies and HostSetups")
	return cmd
}

func (a *app) plan(ctx context.Context, o *planOptions) error {
	if o.timeout <= 0 || o.timeout > v1alpha1.PreviewLifetime {
		return program.UsageError{Err: fmt.Errorf("--timeout is %v, and must be above 0 and at most %v", o.timeout, v1alpha1.PreviewLifetime)}
	}
	objects, err := a.objectsToPlan(o)
	if err != nil {
		return err
	}
	state, c, err := a.stateForPlan(ctx, o)
	if err != nil {
		return err
	}
	// askNodes adds the nodes' answers to state. If no Preview can be created, it drops the DevicePolicies and HostSetups from objects.
	objects, err = a.askNodes(ctx, c, state, objects, o)
	if err != nil {
		return err
	}
	done := a.progress("Deciding for each node")
	// forecast.Of runs the controller's decision for each node, once before the callback makes the change and once after.
	effects, err := forecast.Of(state, func() error { return changeCaches(state.Fleet, objects, o.delete) })
	done()
	if err != nil {
		return err
	}
	if err := a.print(o.output, effects, func(p *page) { p.forecast(effects, o.isOffline()) }); err != nil {
		return err
	}
	if len(effects.Refusals) > 0 {
		return errors.New("part of it would be refused")
	}
	noneAnswered := len(state.Asked) > 0 && len(effects.Unanswered) == len(state.Asked) // Both are lists of nodes.
	if noneAnswered {
		return errors.New("no node has told what would happen there; see kubectl nodefit doctor")
	}
	return nil
}

// objectsToPlan returns the objects in the files that can be planned for.
func (a *app) objectsToPlan(o *planOptions) ([]runtime.Object, error) {
	documents, err := a.read(o.files)
	errs := []error{err}
	var all []runtime.Object
	var otherKinds []string
	for _, document := range documents {
		object, err := manifest.Decode(document)
		if err != nil && !errors.Is(err, manifest.ErrOtherKind) { // For ErrOtherKind, object is nil and ends up in otherKinds.
			errs = append(errs, err)
			continue
		}
		if needsNodes(object) && o.isOffline() { // needsNodes is true for a DevicePolicy or a HostSetup.
			a.warn("leaving out %s, since only a node can tell what it matches: plan without --reports", title(object))
			continue
		}
		faults, canPlan := faultsOf(object)
		if !canPlan {
			otherKinds = append(otherKinds, describeDocument(document))
			continue
		}
		if !o.delete { // Faults do not matter in an object that is to be deleted.
			a.warnOfUnquoted(document)
			if len(faults) > 0 {
				errs = append(errs, fmt.Errorf("%s: %w", title(object), faults[0]))
			}
		}
		// Kustomize sets a namespace even on cluster-scoped objects. Drop it, as the API server does.
		object.(metav1.Object).SetNamespace("")
		all = append(all, object)
	}
	err = errors.Join(errs...)
	if err == nil && len(all) == 0 {
		return nil, errors.New("the files have no NodeFeatureRule or NodeAgent, and no DevicePolicy or HostSetup that nodes can be asked about")
	}
	if len(otherKinds) > 0 {
		a.warn("leaving out objects of other kinds or API groups: %s", strings.Join(otherKinds, ", "))
	}
	return all, err
}

// faultsOf validates an object. It returns false for a kind that plan does not take.
func faultsOf(object runtime.Object) (faults []policy.FieldError, canPlan bool) {
	switch object := object.(type) {
	case *nfd.NodeFeatureRule:
		return nil, true // The forecast compiles the rule, and reports its faults as refusals.
	case *v1alpha1.NodeAgent:
		return agent.Compile(object).Faults, true
	case *v1alpha1.DevicePolicy:
		return policy.Validate(object.Name, &object.Spec), true
	case *v1alpha1.HostSetup:
		return setup.Validate(object.Name, &object.Spec), true
	}
	return nil, false
}

// describeDocument returns a document's kind, or else its file, and its name.
func describeDocument(document *yamlfile.Document) string {
	what := document.Text("kind")
	if what == "" {
		what = document.File()
	}
	return strings.TrimSpace(what + " " + document.Text("metadata", "name"))
}

// warnOfUnquoted warns of each text field whose value lacks quotes and looks like a number or a boolean.
// plan reads such a value as text, but kubectl would not send it as text.
func (a *app) warnOfUnquoted(document *yamlfile.Document) {
	for _, field := range document.Unquoted() {
		a.warn("%v", document.Refuse(field, "needs quotes, or the API server will refuse the object"))
	}
}

func title(object runtime.Object) string {
	return object.GetObjectKind().GroupVersionKind().Kind + " " + object.(metav1.Object).GetName()
}

// stateForPlan reads the state from the cluster or, with --reports, from saved files. In that case c is nil.
func (a *app) stateForPlan(ctx context.Context, o *planOptions) (state *forecast.ClusterState, c *cluster, err error) {
	o.reports.recursive = o.files.recursive
	if o.isOffline() {
		state, err = a.savedState(&o.reports)
	} else {
		if c, err = a.connect(); err != nil {
			return nil, nil, err
		}
		state, err = a.liveStateForPlan(ctx, c)
	}
	if err != nil {
		return nil, nil, err
	}
	if o.config == "" {
		return state, c, nil
	}
	source, err := config.Open(o.config)
	if err != nil {
		return nil, nil, err
	}
	state.Config = source.Get()
	return state, c, nil
}

// liveStateForPlan reads the state from the cluster. It leaves out the pods if the user may not list them.
func (a *app) liveStateForPlan(ctx context.Context, c *cluster) (*forecast.ClusterState, error) {
	const onAllNodes = ""
	var pods encoded.Pods
	var forbidden error
	readPodsIfAllowed := func(ctx context.Context) error {
		err := c.readPods(onAllNodes, &pods)(ctx)
		if apierrors.IsForbidden(err) {
			forbidden = err
			return nil
		}
		return err
	}
	state, err := a.loadState(ctx, c, onAllNodes, readPodsIfAllowed)
	if err != nil {
		return nil, err
	}
	if forbidden != nil {
		a.warn("not showing what would become of pods: %v", forbidden)
	}
	state.Pods = pods
	return state, nil
}

// changeCaches applies or deletes objects in this program's copy of the controller's caches. The cluster stays as it is.
func changeCaches(caches *fleet.Fleet, objects []runtime.Object, deleting bool) error {
	var errs []error
	for _, object := range objects {
		// An installation without features leaves rules to Node Feature Discovery.
		if _, isRule := object.(*nfd.NodeFeatureRule); isRule && !caches.WithFeatures {
			return errRulesAreNFDs
		}
		if !deleting {
			caches.Put(object)
			continue
		}
		if existed := caches.Remove(object); !existed {
			errs = append(errs, fmt.Errorf("%s does not exist", title(object)))
		}
	}
	return errors.Join(errs...)
}
