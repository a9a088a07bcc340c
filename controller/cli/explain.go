package cli

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodefit/nodefit/api/policy"
	"github.com/nodefit/nodefit/api/v1alpha1"
	"github.com/nodefit/nodefit/controller/cli/internal/encoded"
	"github.com/nodefit/nodefit/controller/cli/internal/explain"
	"github.com/nodefit/nodefit/controller/cli/internal/forecast"
	"github.com/nodefit/nodefit/controller/internal/devices"
	"github.com/nodefit/nodefit/controller/internal/fleet"
	"github.com/nodefit/nodefit/controller/internal/node"
)

const explainPodHelp = `Show what keeps a pod off each node.

It checks labels, taints, resources, claims and host ports, and names the rule, policy or agent that is
responsible. It tries claims with the scheduler's own allocator, so selectors, constraints and other drivers'
devices count.`

const explainNodeHelp = `Show what set a label, annotation, taint or resource, or why nothing did.

You may leave out feature.node.kubernetes.io/, and a taint's effect.`

func (a *app) explainCommand() *cobra.Command {
	parent := &cobra.Command{
		Use: "explain", Short: "Show why a pod is Pending, where a DaemonSet runs, or what set something on a node",
		Args: cobra.NoArgs, RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	add := func(cmd *cobra.Command, run func(context.Context, *cluster, []string, *format) error) {
		output := addOutputFlag(cmd)
		cmd.RunE = a.withCluster(func(ctx context.Context, c *cluster, args []string) error { return run(ctx, c, args, output) })
		parent.AddCommand(cmd)
	}
	add(&cobra.Command{
		Use: "pod NAME", Aliases: []string{"po"}, Short: "Show what keeps a pod off each node",
		Long: explainPodHelp,
		Args: cobra.ExactArgs(1), ValidArgsFunction: a.complete(corev1.SchemeGroupVersion.WithKind("Pod")),
	}, a.explainPod)
	add(&cobra.Command{
		Use: "daemonset NAME", Aliases: []string{"ds"}, Short: "Show where a DaemonSet is wanted, could start, and may stay",
		Args: cobra.ExactArgs(1), ValidArgsFunction: a.complete(appsv1.SchemeGroupVersion.WithKind("DaemonSet")),
	}, a.explainDaemonSet)
	add(&cobra.Command{
		Use: "node NODE KEY", Aliases: []string{"no"}, Short: "Show what set a label, annotation, taint or resource, or why nothing did",
		Long: explainNodeHelp,
		Args: cobra.ExactArgs(2), ValidArgsFunction: a.complete(nodeKind),
	}, a.explainNode)
	return parent
}

func (a *app) explainPod(ctx context.Context, c *cluster, args []string, output *format) error {
	var pod corev1.Pod
	if err := c.Get(ctx, client.ObjectKey{Namespace: c.namespace, Name: args[0]}, &pod); err != nil {
		return err
	}
	var pods encoded.Pods
	var nodes []encoded.Node
	ownNode := pod.Spec.NodeName // A pod that has a node is checked only against that node. With "", every node is read.
	state, err := a.loadState(ctx, c, ownNode, c.readPods(ownNode, &pods), c.readNodes(ownNode, &nodes))
	if err != nil {
		return err
	}
	state.Pods = pods
	dra, err := a.readDRA(ctx, c, state, &pod)
	if err != nil {
		return err
	}
	done := a.progress("Trying each node")
	trials, trialErr := tryClaims(ctx, c, dra.Claims, nodes)
	dra.Trials = trials
	placement := explain.Pod(state, nodes, &pod, dra)
	done()
	if trialErr != nil { // The warning comes after done, so that it does not mix with the progress line.
		a.warn("not checking the selectors of its claims: %v", trialErr)
	}
	return a.print(output, placement, func(p *page) { describePlacement(p, placement) })
}

// readDRA reads what is needed to explain a pod that gets devices through Dynamic Resource Allocation: the pod's
// ResourceClaims and, if any policy or node uses DRA, the resources that each node serves that way.
func (a *app) readDRA(ctx context.Context, c *cluster, state *forecast.ClusterState, pod *corev1.Pod) (dra explain.DRA, err error) {
	for _, name := range devices.ClaimsOf(pod) {
		var claim resourcev1.ResourceClaim
		if err := c.Get(ctx, client.ObjectKey{Namespace: pod.Namespace, Name: name}, &claim); err != nil {
			a.warn("leaving out the claim %s: %v", name, err)
			continue
		}
		dra.Claims = append(dra.Claims, claim)
	}
	if !usesDRA(state.Fleet) {
		return dra, nil
	}
	dra.Resources = map[string][]v1alpha1.Resource{}
	var everyNode []string // An empty list of names selects them all.
	err = a.eachDeviceReport(ctx, c, everyNode, func(report *v1alpha1.NodeDevices) {
		for _, r := range report.Status.Resources {
			if r.DRA {
				dra.Resources[report.Name] = append(dra.Resources[report.Name], r)
			}
		}
	})
	return dra, err
}

func usesDRA(f *fleet.Fleet) bool {
	byPolicy := slices.ContainsFunc(f.Policies.List(), func(p *v1alpha1.DevicePolicy) bool { return p.Spec.API == policy.DRA })
	byNode := slices.ContainsFunc(f.Devices.List(), func(r *fleet.Devices) bool { return len(r.DRAResources()) > 0 })
	return byPolicy || byNode
}

// tryClaims runs the scheduler's allocator on the claims that have no devices yet. It returns, by node name, why those claims
// cannot get devices there. It returns nil if every claim is allocated.
func tryClaims(ctx context.Context, c *cluster, claims []resourcev1.ResourceClaim, nodes []encoded.Node) (map[string]explain.Fit, error) {
	var unallocated []resourcev1.ResourceClaim
	for _, claim := range claims {
		if claim.Status.Allocation == nil {
			unallocated = append(unallocated, claim)
		}
	}
	if len(unallocated) == 0 {
		return nil, nil
	}
	var inventory explain.Inventory
	for _, list := range []client.ObjectList{&inventory.Classes, &inventory.Slices, &inventory.Claims} {
		if err := c.List(ctx, list); err != nil {
			return nil, err
		}
	}
	return inventory.Try(ctx, unallocated, nodes)
}

func describePlacement(p *page, placement explain.Placement) {
	p.line(plain, "%s", placement.Summary)
	if placement.Devices != "" {
		p.line(bad, "%s", placement.Devices)
	}
	for _, g := range placement.Groups {
		p.line(plain, "")
		p.line(plain, "On %s:", p.shortList(g.Nodes))
		if len(g.Result.Obstacles) == 0 {
			p.line(good, "  it fits by labels, taints, resources and ports; volumes, pod affinity and spread are not checked")
		}
		for _, obstacle := range g.Result.Obstacles {
			p.line(bad, "  %s", obstacle)
		}
		for _, cause := range g.Result.Causes {
			p.line(plain, "    %s", cause)
		}
	}
}

func (a *app) explainDaemonSet(ctx context.Context, c *cluster, args []string, output *format) error {
	var d appsv1.DaemonSet
	if err := c.Get(ctx, client.ObjectKey{Namespace: c.namespace, Name: args[0]}, &d); err != nil {
		return err
	}
	var nodes []encoded.Node
	var pods encoded.Pods
	const everyNode = ""
	if err := a.readAtOnce(ctx, c.readNodes(everyNode, &nodes), c.readPods(everyNode, &pods)); err != nil {
		return err
	}
	done := a.progress("Trying each node")
	groups := explain.DaemonSet(nodes, pods, &d)
	done()
	return a.print(output, groups, func(p *page) {
		p.row(plain, "NODES", "WANT TO RUN", "SHOULD SCHEDULE", "SHOULD CONTINUE", "REASON")
		for _, g := range groups {
			tint, eligibility := plain, g.Result
			if eligibility.WantToRun && !eligibility.ShouldSchedule {
				tint = bad
			}
			p.row(tint, p.shortList(g.Nodes), strconv.FormatBool(eligibility.WantToRun), strconv.FormatBool(eligibility.ShouldSchedule),
				strconv.FormatBool(eligibility.ShouldContinueRunning), strings.Join(eligibility.Reasons, ", "))
		}
	})
}

func (a *app) explainNode(ctx context.Context, c *cluster, args []string, output *format) error {
	var n corev1.Node
	if err := c.Get(ctx, client.ObjectKey{Name: args[0]}, &n); err != nil {
		return err
	}
	var pods encoded.Pods
	state, err := a.loadState(ctx, c, n.Name, c.readPods(n.Name, &pods))
	if err != nil {
		return err
	}
	state.Pods = pods
	items := explain.Key(state, node.NewState(&n), args[1])
	return a.print(output, items, func(p *page) {
		if len(items) == 0 {
			p.line(plain, "%s does not have %s, and no rule, policy or agent names it.", n.Name, args[1])
		}
		for _, item := range items {
			what := fmt.Sprintf("the %s %s", item.Kind, item.Name)
			if item.Value == nil {
				p.line(notable, "%s lacks %s", n.Name, what)
			} else {
				p.line(good, "%s has %s=%s", n.Name, what, *item.Value)
			}
			for _, reason := range item.Reasons {
				p.line(plain, "  %s", reason)
			}
		}
	})
}
