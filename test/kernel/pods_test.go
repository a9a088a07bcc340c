package kernel

import (
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodefit/nodefit/test/internal/cluster"
	"github.com/nodefit/nodefit/test/internal/guest"
)

// Scripts for a container that has a stick at /dev/stick. They write the name of their pod to it.
const (
	writeOnce    = "echo $POD >/dev/stick; exec sleep 1d"
	writeForever = "while true; do echo $POD >/dev/stick; sleep 0.5; done"
)

// newPod returns a pod that asks for one device of the policy with its own name, and runs a script.
func newPod(name, script string) *corev1.Pod {
	pod := cluster.NewPod(name, corev1.ResourceName("nodefit.io/"+name))
	pod.Labels = map[string]string{"app": name}
	pod.Spec.HostNetwork = true // It starts sooner.
	main := &pod.Spec.Containers[0]
	main.Command = []string{"sh", "-c", script}
	main.Env = []corev1.EnvVar{{Name: "POD", ValueFrom: &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{FieldPath: "metadata.name"}}}}
	return pod
}

// create creates a pod or its controller. The end of the test waits until the pods have gone, and freed their devices.
func (m *machine) create(object client.Object) {
	m.t.Helper()
	m.must(m.cluster.Client.Create(m.ctx, object))
	m.t.Cleanup(func() {
		if m.t.Failed() {
			m.t.Log(m.kubectl("describe", "pods", "--selector=app="+object.GetName()))
		}
		m.must(client.IgnoreNotFound(m.cluster.Client.Delete(m.ctx, object)))
		m.eventually(func() error {
			if pods := m.pods(object.GetName()); len(pods) > 0 {
				return fmt.Errorf("the pod %s is still there", pods[0].Name)
			}
			return nil
		})
	})
}

// deploy creates a Deployment of one pod.
func (m *machine) deploy(pod *corev1.Pod) {
	m.t.Helper()
	m.create(&appsv1.Deployment{
		ObjectMeta: pod.ObjectMeta,
		Spec: appsv1.DeploymentSpec{
			Selector: &metav1.LabelSelector{MatchLabels: pod.Labels},
			Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: pod.Labels}, Spec: pod.Spec},
		},
	})
}

func (m *machine) pods(app string) []corev1.Pod {
	m.t.Helper()
	var pods corev1.PodList
	m.must(m.cluster.Client.List(m.ctx, &pods, client.MatchingLabels{"app": app}))
	return pods.Items
}

// waitForPod waits until an app has just one pod, and the status of its container passes check.
func (m *machine) waitForPod(app string, check func(corev1.ContainerStatus) bool) corev1.Pod {
	m.t.Helper()
	return m.waitForPodStatus(app, func(status corev1.PodStatus) bool { return slices.ContainsFunc(status.ContainerStatuses, check) })
}

// waitForPodStatus waits until an app has just one pod, and the pod's status passes check.
func (m *machine) waitForPodStatus(app string, check func(corev1.PodStatus) bool) (pod corev1.Pod) {
	m.t.Helper()
	m.eventually(func() error {
		pods := m.pods(app)
		if len(pods) != 1 {
			return fmt.Errorf("%s has %d pods, want 1", app, len(pods))
		}
		pod = pods[0]
		if !check(pod.Status) {
			return fmt.Errorf("the pod %s has the status %s", pod.Name, &pod.Status)
		}
		return nil
	})
	return pod
}

func isRunning(status corev1.ContainerStatus) bool { return status.State.Running != nil }

// crash kills the running container of an app, so that the kubelet starts it again.
func (m *machine) crash(app string) {
	m.t.Helper()
	m.shell("ctr --connect-timeout=1m --namespace=k8s.io tasks kill --signal=SIGKILL " + m.running(app).id)
}

// received returns the names of the pods that have written to a stick, one for each write.
func (m *machine) received(stick guest.Stick) []string {
	m.t.Helper()
	names, err := m.guest.Received(stick)
	m.must(err)
	return names
}

// waitForWrites waits until a stick has had at least n writes, and requires them all to be from an app's pods.
func (m *machine) waitForWrites(stick guest.Stick, app string, n int) {
	m.t.Helper()
	m.eventually(func() error {
		names := m.received(stick)
		if slices.ContainsFunc(names, func(name string) bool { return !strings.HasPrefix(name, app) }) {
			m.t.Fatalf("the stick %s is for %s alone, and has received %q", stick, app, names)
		}
		if len(names) < n {
			return fmt.Errorf("the stick %s has received %q, want %d writes from %s", stick, names, n, app)
		}
		return nil
	})
}

// waitForMoreWrites is [machine.waitForWrites] for writes that begin after the call.
func (m *machine) waitForMoreWrites(stick guest.Stick, app string) {
	m.t.Helper()
	m.waitForWrites(stick, app, len(m.received(stick))+2) // One may be on its way already.
}

func (m *machine) requireNoWrites(stick guest.Stick) {
	m.t.Helper()
	if names := m.received(stick); len(names) > 0 {
		m.t.Fatalf("the stick %s is nobody's, and has received %q", stick, names)
	}
}
