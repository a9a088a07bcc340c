package cli

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/nodefit/nodefit/api/v1alpha1"
	"github.com/nodefit/nodefit/controller/cli/internal/autoscale"
	"github.com/nodefit/nodefit/controller/cli/internal/encoded"
	"github.com/nodefit/nodefit/controller/internal/agent"
	"github.com/nodefit/nodefit/controller/internal/fleet"
	"github.com/nodefit/nodefit/internal/program"
)

// An autoscaler cannot scale a pool of nodes up from zero for a pod that needs a device, unless it is told what a new node
// will have. The autoscaler command works out the resources, labels and taints that nodefit adds: the pool's "template".

// scalingAdvice is a pool's template, and the same template as Cluster Autoscaler tags and a Karpenter NodeOverlay.
type scalingAdvice struct {
	*autoscale.Template
	Tags        map[string]string      `json:"tags"`
	NodeOverlay *autoscale.NodeOverlay `json:"nodeOverlay,omitempty"`
}

const autoscalerHelp = `Print the Cluster Autoscaler tags and the Karpenter NodeOverlay that let a pool scale from zero.

If the pool has nodes, it prints the resources, labels and taints that nodefit gives all of them, with the
least count of each resource. DRA's resources are left out. If it has none, it prints the devices of virtual
entries and of paths with no required glob, for the policies that select the labels given. Rules' output is
then missing, and a warning names each policy that is left out.

For Karpenter, select on well-known labels or those of the NodePool's template. Azure's tags have _ for / and
~2 for _, and cannot express a resource with _ in its name.`

func (a *app) autoscalerCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "autoscaler",
		Short:   "Print the Cluster Autoscaler tags and the Karpenter NodeOverlay that let a pool scale from zero",
		Long:    autoscalerHelp,
		Example: "  kubectl nodefit autoscaler -l karpenter.sh/nodepool=builds",
		Args:    cobra.NoArgs,
	}
	var pool autoscale.Pool
	output := addOutputFlag(cmd)
	selector := cmd.Flags().StringP("selector", "l", "", "The labels of the pool's nodes, as key=value with commas between; by default, all nodes")
	cmd.Flags().BoolVar(&pool.FeatureLabels, "feature-labels", false, "Include the labels under feature.node.kubernetes.io")
	azure := cmd.Flags().Bool("azure", false, "Spell the tags as Azure needs them, and not as AWS does")
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		pool.Labels, err = labels.ConvertSelectorToLabelsMap(*selector)
		if err != nil {
			return program.UsageError{Err: fmt.Errorf("--selector takes only key=value: %w", err)}
		}
		if err := a.readPool(cmd.Context(), &pool); err != nil {
			return err
		}
		template := pool.Template()
		advice := scalingAdvice{Template: template, Tags: template.Tags(), NodeOverlay: template.Overlay(pool.Labels)}
		if *azure {
			tags, notes := template.AzureTags()
			advice.Tags = tags
			template.Notes = append(template.Notes, notes...)
		}
		return a.print(output, advice, func(p *page) {
			for _, note := range template.Notes {
				a.warn("%s", note)
			}
			advice.describe(p)
		})
	}
	return cmd
}

// readPool fills in the installation's settings, the pool's nodes, and the cluster's DevicePolicies and NodeAgents.
func (a *app) readPool(ctx context.Context, pool *autoscale.Pool) error {
	c, err := a.connect()
	if err != nil {
		return err
	}
	install, err := a.installation(ctx, c)
	if err != nil {
		return err
	}
	defer a.progress("Reading nodes")()
	pool.Install = install.Install
	if err := c.readMembers(ctx, pool); err != nil {
		return err
	}
	addPolicy := func(p *v1alpha1.DevicePolicy) { pool.Policies = append(pool.Policies, p) }
	if err := fleet.Each(ctx, c.ours("devicepolicies"), addPolicy); err != nil {
		return err
	}
	pool.Agents, err = fleet.List(ctx, c.ours("nodeagents"), agent.Compile)
	return err
}

// readMembers adds each node that has the pool's labels and a NodeDevices report. It ignores a report from an earlier Node of that name.
func (c *cluster) readMembers(ctx context.Context, pool *autoscale.Pool) error {
	nodes, err := encoded.ListNodes(ctx, fleet.Source{Client: c.clients.Core, Resource: "nodes", LabelSelector: pool.Labels.String()})
	if err != nil {
		return err
	}
	byName := map[string]encoded.Node{}
	for _, n := range nodes {
		byName[n.Name] = n
	}
	return fleet.Each(ctx, c.ours("nodedevices"), func(report *v1alpha1.NodeDevices) {
		stored, inPool := byName[report.Name]
		if !inPool {
			return
		}
		if n := stored.Decode(); fleet.Describes(report, n) {
			pool.AddMember(n, report)
		}
	})
}

// describe writes the NodeOverlay as a manifest, and all other advice as YAML comments.
func (s scalingAdvice) describe(p *page) {
	if len(s.Tags) == 0 {
		p.line(plain, "# nodefit adds nothing that all these nodes have.")
		return
	}
	p.line(good, "# Cluster Autoscaler: tag the node group with")
	for _, key := range slices.Sorted(maps.Keys(s.Tags)) {
		p.line(plain, "#   %s=%s", key, s.Tags[key])
	}
	if len(s.StartupTaints) > 0 {
		p.line(good, "# Cluster Autoscaler: have the group's nodes register with these taints, and run it with")
		for _, taint := range s.StartupTaints {
			p.line(plain, "#   --startup-taint=%s", taint.Key)
		}
		p.line(good, "# Karpenter: in the NodePool's spec.template.spec.startupTaints, put")
		p.yaml("#   ", s.StartupTaints)
	}
	if s.NodeOverlay != nil {
		p.line(good, "# Karpenter: turn on its NodeOverlay feature gate, and apply")
		p.yaml("", s.NodeOverlay)
	}
}
