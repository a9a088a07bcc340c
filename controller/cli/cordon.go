package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodefit/nodefit/api/policy"
	"github.com/nodefit/nodefit/api/v1alpha1"
	"github.com/nodefit/nodefit/internal/program"
	"github.com/nodefit/nodefit/internal/text"
)

// A cordon takes one piece of hardware, such as a USB stick or a PCI function, out of service. A node's cordons are stored in
// an annotation of its Node, as a JSON map from hardware ID to reason: {"usb:0001": "drops frames"}.

// cordonResult says what cordon or uncordon has done.
type cordonResult struct {
	Node     string   `json:"node"`
	Hardware []string `json:"hardware"`
	// Reason is empty after uncordon.
	Reason string `json:"reason,omitempty"`
}

const cordonHelp = `Take a device out of service, under any policy and across replugs and reboots. A pod that holds it keeps it.

DEVICE is as the hardware or devices command shows it. Cordons are in the Node's annotation
nodefit.io/cordoned, so they take the right to patch Nodes.`

func (a *app) cordonCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:               "cordon NODE DEVICE --reason TEXT",
		Short:             "Take a device out of service, under any policy. A pod that holds it keeps it",
		Long:              cordonHelp,
		Example:           `  kubectl nodefit cordon worker-1 usb:0001 --reason "drops frames"`,
		Args:              cobra.ExactArgs(2),
		ValidArgsFunction: a.completeDevice,
	}
	output := addOutputFlag(cmd)
	reason := cmd.Flags().String("reason", "", "Why, for those who see the device")
	_ = cmd.MarkFlagRequired("reason") // It fails only for an undefined flag.
	cmd.RunE = a.withCluster(func(ctx context.Context, c *cluster, args []string) error {
		nodeName, givenID := args[0], args[1]
		if *reason == "" {
			return program.UsageError{Err: errors.New("--reason must not be empty")}
		}
		var report v1alpha1.NodeDevices
		if err := c.reportOf(ctx, nodeName, "NodeDevices", &report); err != nil {
			return err
		}
		ids, err := hardwareOf(&report, givenID)
		if err != nil {
			return err
		}
		if len(ids) == 0 {
			return fmt.Errorf("node %s has no hardware with the ID %q: see kubectl nodefit hardware %[1]s", nodeName, givenID)
		}
		err = c.editCordons(ctx, nodeName, func(reasons map[string]string) error {
			for _, id := range ids {
				reasons[id] = *reason
			}
			return nil
		})
		if err != nil {
			return err
		}
		return a.printCordon(output, cordonResult{Node: nodeName, Hardware: ids, Reason: *reason}, "cordoned")
	})
	return cmd
}

func (a *app) uncordonCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:               "uncordon NODE DEVICE",
		Short:             "Put a cordoned device back in service",
		Args:              cobra.ExactArgs(2),
		ValidArgsFunction: a.completeDevice,
	}
	output := addOutputFlag(cmd)
	cmd.RunE = a.withCluster(func(ctx context.Context, c *cluster, args []string) error {
		nodeName, givenID := args[0], args[1]
		var report v1alpha1.NodeDevices
		if err := c.reportOf(ctx, nodeName, "NodeDevices", &report); err != nil && !errors.Is(err, errNoReport) {
			return err
		}
		ids, err := hardwareOf(&report, givenID)
		if err != nil {
			return err
		}
		result := cordonResult{Node: nodeName}
		err = c.editCordons(ctx, nodeName, func(reasons map[string]string) error {
			result.Hardware = nil // This function runs again after a conflict.
			// Also try the ID as it was given: the report may be missing, or may no longer list the hardware.
			for _, id := range append(ids, givenID) {
				if reasons[id] != "" {
					delete(reasons, id)
					result.Hardware = append(result.Hardware, id)
				}
			}
			if len(result.Hardware) == 0 {
				return fmt.Errorf("%q is not cordoned; the cordons of node %s are %q", givenID, nodeName, slices.Sorted(maps.Keys(reasons)))
			}
			return nil
		})
		if err != nil {
			return err
		}
		return a.printCordon(output, result, "uncordoned")
	})
	return cmd
}

func (a *app) printCordon(output *format, result cordonResult, done string) error {
	return a.print(output, result, func(p *page) {
		p.line(plain, "%s %s on %s", strings.Join(result.Hardware, ", "), done, result.Node)
	})
}

// hardwareOf returns the hardware IDs that the user means by id, or nil if the report does not know id.
// The user may give a hardware ID, as the hardware command shows it, which stands for itself. Or the user may give the ID of a
// policy's device, as the devices command shows it, which stands for all the hardware that the device is made of.
func hardwareOf(report *v1alpha1.NodeDevices, id string) (ids []string, err error) {
	if slices.ContainsFunc(report.Status.Hardware, func(h v1alpha1.Hardware) bool { return h.ID == id }) {
		return []string{id}, nil
	}
	for _, r := range slices.Concat(report.Status.Resources, report.Status.Withdrawn) {
		for _, d := range r.Devices {
			if slices.Contains(d.Hardware, id) { // This is a hardware ID too: Status.Hardware does not list all hardware.
				return []string{id}, nil
			}
			if d.ID != id || len(d.Hardware) == 0 {
				continue
			}
			if ids != nil && !slices.Equal(ids, d.Hardware) {
				return nil, fmt.Errorf("%q is %q under one policy and %q under another: name the hardware", id, ids, d.Hardware)
			}
			ids = slices.Clone(d.Hardware)
		}
	}
	return ids, nil
}

// editCordons changes a Node's cordons, which map hardware IDs to reasons. It starts over if the Node has changed meanwhile.
func (c *cluster) editCordons(ctx context.Context, name string, edit func(reasons map[string]string) error) error {
	return retry.RetryOnConflict(retry.DefaultRetry, func() error {
		var node corev1.Node
		if err := c.Get(ctx, client.ObjectKey{Name: name}, &node); err != nil {
			return err
		}
		stored, err := policy.ParseCordons(node.Annotations[policy.CordonAnnotation])
		if err != nil {
			return fmt.Errorf("node %s: %w", name, err)
		}
		reasons := map[string]string{} // stored may be nil, and edit needs a map that it can add to.
		maps.Copy(reasons, stored)
		if err := edit(reasons); err != nil {
			return err
		}
		content, _ := json.Marshal(reasons) // Plain data cannot fail.
		// Write nothing that the node would refuse.
		if _, err := policy.ParseCordons(string(content)); err != nil {
			return err
		}
		patch := client.MergeFromWithOptions(node.DeepCopy(), client.MergeFromWithOptimisticLock{})
		metav1.SetMetaDataAnnotation(&node.ObjectMeta, policy.CordonAnnotation, string(content))
		if len(reasons) == 0 {
			delete(node.Annotations, policy.CordonAnnotation)
		}
		return c.Patch(ctx, &node, patch)
	})
}

// completeDevice completes a node's name, and then the ID of some of its hardware.
func (a *app) completeDevice(cmd *cobra.Command, args []string, prefix string) (ids []string, _ cobra.ShellCompDirective) {
	if len(args) == 0 {
		return a.complete(nodeKind)(cmd, args, prefix)
	}
	c, err := a.connect()
	if err != nil || len(args) > 1 {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	var report v1alpha1.NodeDevices
	if err := c.reportOf(cmd.Context(), args[0], "NodeDevices", &report); err != nil {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	wantsCordoned := cmd.Name() == "uncordon"
	for _, h := range report.Status.Hardware {
		isCordoned := h.Cordon != ""
		if isCordoned == wantsCordoned && strings.HasPrefix(h.ID, prefix) {
			ids = append(ids, cobra.CompletionWithDesc(text.Printable(h.ID), text.Printable(h.Name)))
		}
	}
	return ids, cobra.ShellCompDirectiveNoFileComp
}
