package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/spf13/cobra"
	appsv1 "k8s.io/api/apps/v1"

	"github.com/nodefit/nodefit/controller/cli/internal/doctor"
	"github.com/nodefit/nodefit/controller/internal/node"
	"github.com/nodefit/nodefit/controller/internal/prune"
	"github.com/nodefit/nodefit/internal/text"
)

// removal is a label, annotation, resource or taint that is removed from a Node.
type removal struct {
	Node  string    `json:"node"`
	Kind  node.Kind `json:"kind"`
	Name  string    `json:"name"`
	Value string    `json:"value"`
}

const pruneHelp = `Remove the labels, annotations, taints and resources that nodefit has recorded on Nodes. A DaemonSet that
selects on a pruned label loses its pods.

Uninstall nodefit first, or scale its controller to zero, or it would put all back. After an uninstall, give
the --instance that the installation had, and --features=false if it had features.enabled=false. nodefit
records rules' output in the same annotations as NFD, and cannot tell the two apart. So while an nfd-master is
running, you must give --features=true or --features=false.

nodefit-controller prune does the same from the image, with the same flags. It does not check for a running
controller or nfd-master.`

func (a *app) pruneCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "prune",
		Short: "Remove from every Node what nodefit has put there",
		Long:  pruneHelp,
		Args:  cobra.NoArgs,
	}
	output := addOutputFlag(cmd)
	dryRun := cmd.Flags().Bool("dry-run", false, "Show what would be removed, and change nothing")
	features := cmd.Flags().Bool("features", true, "Include rules' output, which is recorded as Node Feature Discovery records its own")
	cmd.RunE = a.withCluster(func(ctx context.Context, c *cluster, _ []string) error {
		install, err := a.installation(ctx, c)
		if err != nil {
			return err
		}
		if controller := install.Controller; !*dryRun && isRunning(controller) {
			return fmt.Errorf("the controller would put it all back: uninstall nodefit, or run kubectl scale deployment --namespace %s %s --replicas 0",
				controller.Namespace, controller.Name)
		}
		// Rules' output may be Node Feature Discovery's. Unless the user has said whether to remove it, make sure that it is nodefit's.
		if cmd.Flags().Changed("features") {
			install.WithFeatures = *features
		} else if err := a.checkOwnsFeatures(ctx, c, install); err != nil {
			return fmt.Errorf("%w; give --features=false to leave rules' output, or --features=true to remove it", err)
		}
		return a.prune(ctx, c, prune.Options{Install: install.Install, DryRun: *dryRun}, output)
	})
	return cmd
}

// isRunning reports whether a Deployment exists, and has or wants a pod.
func isRunning(d *appsv1.Deployment) bool {
	return d != nil && (*d.Spec.Replicas > 0 || d.Status.Replicas > 0)
}

// checkOwnsFeatures returns an error if the feature labels may belong to Node Feature Discovery, which records its labels in the
// same annotations as nodefit. Once nodefit is uninstalled, nothing says which of the two managed those labels.
func (a *app) checkOwnsFeatures(ctx context.Context, c *cluster, install *doctor.Target) error {
	if !install.WithFeatures { // No feature label will be removed.
		return nil
	}
	defer a.progress("Looking for Node Feature Discovery")()
	pod, err := doctor.NFDMaster(ctx, c.clients.Core)
	if err != nil {
		return fmt.Errorf("cannot tell whether Node Feature Discovery is running: %w", err)
	}
	if pod != "" {
		return fmt.Errorf("the pod %s runs Node Feature Discovery, whose labels cannot be told from nodefit's", pod)
	}
	return nil
}

// prune removes nodefit's keys from every Node. It prints what was removed, even if some nodes have failed.
func (a *app) prune(ctx context.Context, c *cluster, options prune.Options, output *format) error {
	removals := []removal{}
	options.Done = func(nodeName string, changes node.Changes) {
		for _, change := range changes {
			r := removal{Node: nodeName, Kind: change.Kind, Name: change.Name}
			if change.Old != nil {
				r.Value = *change.Old
			}
			removals = append(removals, r)
		}
	}
	done := a.progress("Pruning")
	err := prune.Run(ctx, c.clients.Core, options)
	done()
	if err != nil && len(removals) == 0 {
		return err
	}
	slices.SortStableFunc(removals, func(a, b removal) int { return text.CompareNatural(a.Node, b.Node) })
	printErr := printList(a, output, removals, func(p *page) { describeRemovals(p, removals, options.DryRun) })
	return errors.Join(err, printErr)
}

// describeRemovals prints one row for each key, since most keys are on many nodes.
func describeRemovals(p *page, removals []removal, dryRun bool) {
	nodesOf, pruned := map[node.Key][]string{}, map[string]bool{}
	for _, r := range removals {
		key := node.Key{Kind: r.Kind, Name: r.Name}
		nodesOf[key] = append(nodesOf[key], r.Node)
		pruned[r.Node] = true
	}
	if len(removals) == 0 {
		p.line(plain, "Nothing to remove.")
		return
	}
	keys := slices.SortedFunc(maps.Keys(nodesOf), func(a, b node.Key) int {
		return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Name, b.Name))
	})
	p.row(plain, "KIND", "NAME", "NODES")
	for _, key := range keys {
		p.row(plain, string(key.Kind), key.Name, p.shortList(nodesOf[key]))
	}
	if dryRun {
		p.line(plain, "Nodes that would be pruned: %d", len(pruned))
	} else {
		p.line(plain, "Nodes pruned: %d", len(pruned))
	}
}
