package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodefit/nodefit/api/v1alpha1"
)

// A NodeAgent ties a DaemonSet to the nodes that need it: the controller gives those nodes a "run label", which the DaemonSet
// selects on. The restart command asks the controller to take that label off one node until the pod there has gone.

const restartHelp = `Replace a NodeAgent's pod on one node, and wait for the old pod to go.

It gives the Node the annotation restart.nodefit.io/AGENT, which you can also set yourself. The controller
takes the run label off, waits for the pod to go, then puts the label back and removes the annotation. If the
command times out, the request stays.`

func (a *app) restartCommand() *cobra.Command {
	var node string
	var timeout time.Duration
	cmd := &cobra.Command{
		Use:               "restart AGENT --node NODE",
		Short:             "Replace a NodeAgent's pod on one node",
		Long:              restartHelp,
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: a.complete(v1alpha1.GroupVersion.WithKind("NodeAgent")),
		RunE: a.withCluster(func(ctx context.Context, c *cluster, args []string) error {
			return a.restart(ctx, c, args[0], node, timeout)
		}),
	}
	cmd.Flags().StringVar(&node, "node", "", "The node")
	cmd.Flags().DurationVar(&timeout, "timeout", 2*time.Minute, "How long to wait for the old pod to go; 0 only makes the request")
	_ = cmd.MarkFlagRequired("node") // It fails only for an undefined flag.
	_ = cmd.RegisterFlagCompletionFunc("node", a.complete(nodeKind))
	return cmd
}

func (a *app) restart(ctx context.Context, c *cluster, agent, nodeName string, timeout time.Duration) error {
	// Check that the NodeAgent exists.
	if err := c.Get(ctx, client.ObjectKey{Name: agent}, &v1alpha1.NodeAgent{}); err != nil {
		return err
	}
	var node corev1.Node
	if err := c.Get(ctx, client.ObjectKey{Name: nodeName}, &node); err != nil {
		return err
	}
	requestKey := v1alpha1.RestartAnnotationPrefix + agent
	hasRunLabel := metav1.HasLabel(node.ObjectMeta, v1alpha1.RunLabelPrefix+agent)
	isRestarting := metav1.HasAnnotation(node.ObjectMeta, requestKey) // The run label is off during a restart.
	if !hasRunLabel && !isRestarting {
		return fmt.Errorf("%s is not wanted on node %s", agent, nodeName)
	}
	annotations := map[string]string{requestKey: time.Now().UTC().Format(time.RFC3339)}
	patch, err := json.Marshal(map[string]metav1.ObjectMeta{"metadata": {Annotations: annotations}})
	if err != nil {
		return err
	}
	if err := c.Patch(ctx, &node, client.RawPatch(types.MergePatchType, patch)); err != nil {
		return err
	}
	if timeout == 0 {
		_, err := fmt.Fprintf(a.stdout, "nodeagent/%s will be restarted on %s\n", agent, nodeName)
		return err
	}

	// The controller removes the annotation once the old pod has gone.
	done := a.progress("Waiting for the old pod to go")
	const pollInterval, checkAtOnce = 250 * time.Millisecond, true
	err = wait.PollUntilContextTimeout(ctx, pollInterval, timeout, checkAtOnce, func(ctx context.Context) (bool, error) {
		var current corev1.Node
		err := c.Get(ctx, client.ObjectKey{Name: nodeName}, &current)
		return err == nil && !metav1.HasAnnotation(current.ObjectMeta, requestKey), err
	})
	done()
	if wait.Interrupted(err) {
		return fmt.Errorf("the old pod has not gone yet, and the request stands; see kubectl describe nodeagent %s", agent)
	} else if err != nil {
		return err
	}
	_, err = fmt.Fprintf(a.stdout, "nodeagent/%s restarted on %s\n", agent, nodeName)
	return err
}
