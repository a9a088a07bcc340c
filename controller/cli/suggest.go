package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/nodefit/nodefit/api/v1alpha1"
	"github.com/nodefit/nodefit/controller/cli/internal/propose"
	"github.com/nodefit/nodefit/controller/internal/fleet"
)

const suggestHelp = `Write a DevicePolicy for each USB device of a node, and for each kind of PCI device, blank disk, mediated
device, subfunction, vDPA device and board camera.

It leaves out what the host uses, and takes nothing from your policies. A comment below each has the part of a
restricted pod that uses the device. A USB device with no serial number of its own is selected on that node
alone.`

func (a *app) suggestCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:               "suggest NODE",
		Short:             "Write a DevicePolicy for each kind of hardware on a node, and the pod to use it",
		Long:              suggestHelp,
		Example:           "  kubectl nodefit suggest worker-1 > policies.yaml",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: a.complete(nodeKind),
	}
	output := addOutputFlag(cmd)
	all := cmd.Flags().Bool("all", false, "Include hubs, bridges, disk controllers and the like")
	cmd.RunE = a.withCluster(func(ctx context.Context, c *cluster, args []string) error {
		node, err := a.nodeToPropose(ctx, c, args[0])
		if err != nil {
			return err
		}
		proposals := propose.For(node, *all)
		if len(proposals) == 0 {
			fmt.Fprintln(a.stderr, "No USB or PCI device found that a pod could use.")
		}
		return a.print(output, proposals, func(p *page) {
			for i := range proposals {
				describeProposal(p, &proposals[i])
			}
		})
	})
	return cmd
}

// nodeToPropose reads what the suggestions are made from: a node's features, its NodeDevices if it has one, and the cluster's policies.
func (a *app) nodeToPropose(ctx context.Context, c *cluster, name string) (propose.Node, error) {
	features, err := a.featuresOf(ctx, c, name)
	if err != nil {
		return propose.Node{}, err
	}
	var report v1alpha1.NodeDevices
	if err := c.reportOf(ctx, name, "NodeDevices", &report); errors.Is(err, errNoReport) {
		report = v1alpha1.NodeDevices{} // Discard what was read: it may be the report of an earlier Node with the same name.
	} else if err != nil {
		return propose.Node{}, err
	}
	var object corev1.Node
	if err := c.Get(ctx, client.ObjectKey{Name: name}, &object); err != nil {
		return propose.Node{}, err
	}
	node := propose.Node{Hostname: object.Labels[corev1.LabelHostname], Features: features, Report: report.Status}
	err = fleet.Each(ctx, c.ours("devicepolicies"), func(p *v1alpha1.DevicePolicy) { node.Policies = append(node.Policies, *p) })
	return node, client.IgnoreNotFound(err) // A cluster without the CRD has no policies.
}

// describeProposal writes a YAML document with the policy, and everything else as comments.
func describeProposal(p *page, proposal *propose.Proposal) {
	p.line(plain, "---")
	if proposal.Name != "" {
		p.line(good, "# %s", proposal.Name)
	}
	// A place is a USB port or a PCI address. It is empty in a report from Node Feature Discovery.
	places := slices.DeleteFunc(slices.Clone(proposal.Places), func(place string) bool { return place == "" })
	if len(places) > 0 {
		p.line(good, "# %s, at %s", proposal.Hardware, p.shortList(places))
	} else {
		p.line(good, "# %s", proposal.Hardware)
	}
	if proposal.Policy == nil {
		p.line(plain, "# The policy %s serves it already.", proposal.ServedBy)
	}
	for _, note := range proposal.Notes {
		p.line(plain, "# %s", note)
	}
	if proposal.Policy != nil {
		p.yaml("", proposal.Policy)
	}
	p.line(plain, "# In a pod's spec:")
	p.yaml("#   ", proposal.PodSpec)
}

// yaml writes a value with a prefix before each line.
func (p *page) yaml(prefix string, value any) {
	data, _ := yaml.Marshal(value) // Plain data cannot fail.
	for line := range strings.Lines(string(data)) {
		p.line(plain, "%s%s", prefix, strings.TrimSuffix(line, "\n"))
	}
}
