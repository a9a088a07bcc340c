package compat

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes"

	"github.com/nodefit/nodefit/internal/testing/testenv"
	"github.com/nodefit/nodefit/test/internal/cluster"
)

// A nodeWatch sees every version of the Node, so that a key cannot go and come back unnoticed.
type nodeWatch struct {
	watch.Interface
	released offer
}

// watchNode takes what the Node has now as what it must keep.
func watchNode(t *testing.T, c *cluster.Cluster) *nodeWatch {
	t.Helper()
	node, err := c.Node(t.Context())
	testenv.Require(t, err)
	clients, err := kubernetes.NewForConfig(c.Config)
	testenv.Require(t, err)
	w, err := clients.CoreV1().Nodes().Watch(t.Context(), metav1.ListOptions{ResourceVersion: node.ResourceVersion})
	testenv.Require(t, err)
	t.Cleanup(w.Stop)
	return &nodeWatch{w, nodeKeys(node)}
}

func nodeKeys(node *corev1.Node) offer {
	keys := offer{}
	for name, value := range node.Labels {
		keys["label "+name] = value
	}
	for name, value := range node.Annotations {
		if strings.Contains(name, "nodefit.io/") || strings.Contains(name, "nfd.node.kubernetes.io/") {
			value = "" // nodefit's own records change as keys are added.
		}
		keys["annotation "+name] = value
	}
	for _, taint := range node.Spec.Taints {
		keys["taint "+taint.ToString()] = ""
	}
	for name, amount := range node.Status.Capacity {
		keys["capacity "+string(name)] = amount.String()
	}
	// The test itself takes these away.
	delete(keys, "label "+nodePodLabel)
	delete(keys, "capacity "+formerResource)
	return keys
}

// checkNow checks the Node as it is now.
func (w *nodeWatch) checkNow(ctx context.Context, c *cluster.Cluster) error {
	node, err := c.Node(ctx)
	if err != nil {
		return err
	}
	return compareOffers(w.released, nodeKeys(node)).err()
}

// checkUntilLabel checks each version of the Node, up to the first that has a label.
func (w *nodeWatch) checkUntilLabel(t *testing.T, label string) {
	t.Helper()
	timeout := time.After(cluster.Timeout)
	for {
		select {
		case <-timeout:
			t.Fatalf("the Node did not get the label %s", label)
		case event := <-w.ResultChan():
			node, isNode := event.Object.(*corev1.Node)
			if !isNode {
				t.Fatalf("the watch of the Node has ended: %+v", event)
			}
			keys, last := nodeKeys(node), node.Labels[label] != ""
			if !last {
				w.ignoreExtraDevices(node, keys)
			}
			if err := compareOffers(w.released, keys).err(); err != nil {
				t.Fatalf("at version %s of the Node:\n%v", node.ResourceVersion, err)
			}
			if last {
				return
			}
		}
	}
}

// ignoreExtraDevices lets a capacity grow by unhealthy devices. Until a plugin has learnt who holds what, it may list
// a device both under the ID that the release gave it and under a new one.
func (w *nodeWatch) ignoreExtraDevices(node *corev1.Node, keys offer) {
	for name, capacity := range node.Status.Capacity {
		key, allocatable := "capacity "+string(name), node.Status.Allocatable[name]
		released, err := resource.ParseQuantity(w.released[key])
		if err == nil && strings.HasPrefix(string(name), "nodefit.io/") && capacity.Cmp(released) > 0 && allocatable.Cmp(released) <= 0 {
			keys[key] = w.released[key]
		}
	}
}

// sync has the controller add a new label, and checks the Node's history up to there. So the controller that is running
// now has reconciled the Node at least once.
func (w *nodeWatch) sync(t *testing.T, c *cluster.Cluster, name string) {
	t.Helper()
	label := "example.com/" + name
	testenv.Require(t, c.Apply(t.Context(), fmt.Sprintf(`
apiVersion: nfd.k8s-sigs.io/v1alpha1
kind: NodeFeatureRule
metadata: {name: %s}
spec: {rules: [{name: mark, labels: {%s: "true"}}]}`, name, label)))
	w.checkUntilLabel(t, label)
}
