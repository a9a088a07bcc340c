package e2e

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodefit/nodefit/api/v1alpha1"
	"github.com/nodefit/nodefit/internal/testing/testenv"
	"github.com/nodefit/nodefit/test/internal/cluster"
)

const tracerReady = "ready.nodefit.io/tracer"

// tracing is a cluster with an agent, whose pods are ready while they have the file /up.
type tracing struct {
	*testing.T
	*cluster.Cluster
	agent *v1alpha1.NodeAgent
}

func (c *tracing) must(err error) {
	c.Helper()
	testenv.Require(c, err)
}

func (c *tracing) deployAgent(variant string) {
	c.must(c.Apply(c.Context(), fmt.Sprintf(`
apiVersion: apps/v1
kind: DaemonSet
metadata: {namespace: default, name: tracer}
spec:
  selector: {matchLabels: {app: tracer}}
  template:
    metadata: {labels: {app: tracer, nodefit.io/variant: %s}}
    spec:
      nodeSelector: {run.nodefit.io/tracer: "true"}
      terminationGracePeriodSeconds: 1
      containers: [{name: main, image: %q, readinessProbe: {exec: {command: [sh, -c, test -e /up]}, periodSeconds: 1, failureThreshold: 1}}]`,
		variant, cluster.Busybox)))
}

// agentPod waits for the one running pod that is not the given one.
func (c *tracing) agentPod(not *corev1.Pod) (pod *corev1.Pod) {
	c.Helper()
	eventually(c.T, func() error {
		running := podsOf(c.T, c.Cluster, "tracer")[corev1.PodRunning]
		if len(running) != 1 || not != nil && running[0].UID == not.UID {
			return fmt.Errorf("%d agent pods are running, none of them new", len(running))
		}
		pod = &running[0]
		return nil
	})
	return pod
}

func (c *tracing) shell(pod *corev1.Pod, script string) {
	c.Helper()
	eventually(c.T, func() error {
		_, err := c.Shell(c.Context(), pod, script)
		return err
	})
}

func (c *tracing) edit(change func(*v1alpha1.NodeAgentSpec)) {
	c.Helper()
	before := c.agent.DeepCopy()
	change(&c.agent.Spec)
	c.must(c.Client.Patch(c.Context(), c.agent, client.MergeFrom(before)))
}

func variantRequired(pod *corev1.Pod) string {
	if pod.Spec.Affinity == nil {
		return ""
	}
	expression := pod.Spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms[0].MatchExpressions[0]
	return strings.TrimPrefix(expression.Key+strings.Join(expression.Values, ""), tracerReady)
}

// admit makes a selected pod, which must be steered to a variant; "" is for not at all.
func (c *tracing) admit(name, variant string, options ...client.CreateOption) (*corev1.Pod, error) {
	pod := cluster.NewPod(name)
	pod.Labels = map[string]string{"traced": "true"}
	err := c.Client.Create(c.Context(), pod, options...)
	if err == nil && variantRequired(pod) != variant {
		err = fmt.Errorf("%s has the affinity %v, want the variant %q", name, pod.Spec.Affinity, variant)
	}
	return pod, err
}

// traced is like admit, but first waits for every replica of the controller to catch up.
func (c *tracing) traced(name, variant string) *corev1.Pod {
	c.Helper()
	eventually(c.T, func() (err error) {
		for i := 0; i < 10 && err == nil; i++ {
			_, err = c.admit(name, variant, client.DryRunAll)
		}
		return err
	})
	pod, err := c.admit(name, variant)
	c.must(err)
	return pod
}

func (c *tracing) runs(pod *corev1.Pod) {
	c.Helper()
	c.must(c.WaitForPhase(c.Context(), pod, corev1.PodRunning))
}

func (c *tracing) waits(pod *corev1.Pod) {
	c.Helper()
	_, err := c.Kubectl(c.Context(), "wait", "pod", pod.Name, "--for=condition=PodScheduled=false", "--timeout="+cluster.Timeout.String())
	c.must(err)
}

func (c *tracing) scaleController(replicas int) {
	c.Helper()
	_, err := c.Kubectl(c.Context(), "scale", "deployment", "nodefit-controller", "--namespace="+cluster.Namespace, fmt.Sprint("--replicas=", replicas))
	c.must(err)
	c.must(c.WaitForNodefit(c.Context()))
}

// steersDuring tries pods for as long as a change takes, and until the replicas that it replaced have gone.
func (c *tracing) steersDuring(variant string, change func() error) {
	c.Helper()
	done := make(chan error, 1)
	go func() {
		done <- errors.Join(change(), testenv.Poll(c.Context(), cluster.Timeout, func() error {
			var pods corev1.PodList
			err := c.Client.List(c.Context(), &pods, client.MatchingLabels{"app.kubernetes.io/component": "controller"})
			if err == nil && len(pods.Items) != 2 {
				err = fmt.Errorf("the controller has %d pods", len(pods.Items))
			}
			return err
		}))
	}()
	for pace := time.Tick(50 * time.Millisecond); ; {
		select {
		case err := <-done:
			c.must(err)
			return
		case <-pace:
			if _, err := c.admit("meanwhile", variant, client.DryRunAll); err != nil {
				c.Error(err)
			}
		}
	}
}

func TestPodsGoOnlyWhereTheirAgentIsReady(t *testing.T) {
	t.Parallel()
	c, ctx := &tracing{T: t, Cluster: cluster.ForTest(t, cluster.Options{})}, t.Context()
	c.must(c.Install(ctx))
	selector := func(key, value string) *metav1.LabelSelector {
		return &metav1.LabelSelector{MatchLabels: map[string]string{key: value}}
	}
	workloads := &v1alpha1.Workloads{PodSelector: selector("traced", "true"), Variant: "community"}
	c.agent = &v1alpha1.NodeAgent{ObjectMeta: metav1.ObjectMeta{Name: "tracer"}, Spec: v1alpha1.NodeAgentSpec{
		DaemonSet: v1alpha1.DaemonSetReference{Namespace: "default", Name: "tracer"},
		Nodes:     []v1alpha1.NodeSource{{Selector: selector(corev1.LabelOSStable, "linux")}, {Selector: selector("pool", "a")}, {DevicePolicy: "vfs"}},
		Workloads: workloads.DeepCopy(),
	}}
	c.must(c.Client.Create(ctx, c.agent))
	c.deployAgent("community")

	t.Log("A selected pod is Pending until the agent is ready.")
	agent, first := c.agentPod(nil), c.traced("first", "community")
	c.waits(first)
	c.shell(agent, "touch /up")
	c.runs(first)

	t.Log("Shuffled edits leave the DaemonSet as it was, and a restart replaces its pod.")
	random := rand.New(rand.NewPCG(1, 2))
	for range 100 {
		c.edit(func(s *v1alpha1.NodeAgentSpec) {
			random.Shuffle(len(s.Nodes), func(i, j int) { s.Nodes[i], s.Nodes[j] = s.Nodes[j], s.Nodes[i] })
		})
	}
	var d appsv1.DaemonSet
	c.must(c.Client.Get(ctx, client.ObjectKey{Namespace: "default", Name: "tracer"}, &d))
	if d.Generation != 1 || c.agentPod(nil).UID != agent.UID {
		t.Errorf("the DaemonSet was disturbed, and has generation %d", d.Generation)
	}
	_, err := c.Kubectl(ctx, "annotate", "node", cluster.NodeName, "restart.nodefit.io/tracer=now")
	c.must(err)
	agent = c.agentPod(agent)

	t.Log("The new pod is not ready, and a kubelet restart kills no steered pod.")
	container := containerID(t, first, "main")
	c.must(c.Restart(ctx, cluster.Kubelet))
	c.runs(c.traced("second", "community")) // The kubelet admits the oldest first.
	c.runs(first)
	if containerID(t, first, "main") != container {
		t.Error("the first pod was restarted")
	}

	t.Log("A change of variant moves new pods.")
	c.edit(func(s *v1alpha1.NodeAgentSpec) { s.Workloads.Variant = "enterprise" })
	third := c.traced("third", "enterprise")
	c.waits(third)
	c.deployAgent("enterprise")
	c.shell(c.agentPod(agent), "touch /up")
	c.must(c.WaitForLabel(ctx, tracerReady, "enterprise"))
	c.runs(third)

	t.Log("After opting out, new pods have no affinity.")
	c.edit(func(s *v1alpha1.NodeAgentSpec) { s.Workloads = nil })
	c.runs(c.traced("opted-out", ""))

	t.Log("With the controller down, pods are still admitted.")
	c.edit(func(s *v1alpha1.NodeAgentSpec) { s.Workloads = workloads })
	c.waits(c.traced("opted-in", "community"))
	c.scaleController(0)
	c.runs(c.traced("controller-down", ""))
	c.scaleController(2)
	c.waits(c.traced("controller-up", "community"))

	t.Log("An upgrade that replaces both replicas lets no pod through unsteered.")
	c.steersDuring("community", func() error { return c.Install(ctx, "--set=logLevel=debug") })

	t.Log("After an uninstall, new pods have no affinity.")
	_, err = c.Helm(ctx, "uninstall", cluster.Namespace, "--namespace="+cluster.Namespace)
	c.must(err)
	c.runs(c.traced("uninstalled", ""))
	if left, err := c.Kubectl(ctx, "get", "mutatingwebhookconfigurations", "--output=name"); err != nil || left != "" {
		t.Errorf("an uninstall leaves %q, %v", left, err)
	}
}
