package manager_test

import (
	"bytes"
	"fmt"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/nodefit/nodefit/internal/testing/rig"
	"github.com/nodefit/nodefit/internal/testing/testenv"
)

// The real scheduler and taint-eviction controller judge the chart's tolerations.
func TestTheControllersPodOutlastsRulesTaintsButNotItsNode(t *testing.T) {
	t.Parallel()
	out, err := testenv.HelmTemplate(t, "--set=controller.config.enableTaints=true", "--show-only=templates/controller.yaml")
	testenv.Require(t, err)
	var deployment appsv1.Deployment
	for document := range bytes.SplitSeq(out, []byte("\n---\n")) {
		if bytes.Contains(document, []byte("kind: Deployment")) {
			testenv.Require(t, yaml.Unmarshal(document, &deployment))
		}
	}
	r := rig.New(t)
	r.Server.Controllers(t, "taint-eviction-controller")
	r.AddNode("n1", nil, corev1.Taint{Key: "example.com/all", Effect: corev1.TaintEffectNoExecute})
	add := func(name, node string, tolerations []corev1.Toleration) (state func() string) {
		pod := &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Namespace: "nodefit", Name: name},
			Spec:       corev1.PodSpec{NodeName: node, Tolerations: tolerations, Containers: []corev1.Container{{Name: "main", Image: "none"}}},
		}
		r.Must(r.Create(t.Context(), pod))
		return func() string {
			r.Must(r.Get(t.Context(), client.ObjectKeyFromObject(pod), pod))
			switch {
			case pod.DeletionTimestamp != nil:
				return "evicted"
			case pod.Spec.NodeName == "" && len(pod.Status.Conditions) > 0:
				return pod.Status.Conditions[0].Reason
			}
			return pod.Spec.NodeName
		}
	}
	// Alone, the taint-eviction controller lacks the index by which it finds a changed Node's pods, so it passes over a pod
	// that it sees before the Node's taint. New pods are added until one is evicted.
	awaitEviction := func(name string, tolerations []corev1.Toleration) {
		t.Helper()
		var pods []func() string
		rig.Await(r, "evicted", func() string {
			pods = append(pods, add(fmt.Sprint(name, len(pods)), "n1", tolerations))
			return pods[len(pods)/2]() // It has had half of the time so far.
		})
	}
	tolerations := deployment.Spec.Template.Spec.Tolerations
	awaitEviction("early", nil)
	controller := add("controller", "", tolerations)
	rig.Await(r, "n1", controller)
	awaitEviction("other", nil)
	rig.Await(r, "n1", controller)

	r.PatchNode("n1", "spec: {unschedulable: true}")
	r.PatchNode("n1", "spec: {taints: [{key: example.com/all, effect: NoExecute}, {key: node.kubernetes.io/out-of-service, effect: NoExecute}]}")
	awaitEviction("stranded", tolerations)
	rig.Await(r, corev1.PodReasonUnschedulable, add("replacement", "", tolerations))
}
