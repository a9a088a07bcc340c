package cluster

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodefit/nodefit/internal/testing/testenv"
)

// NewPod returns a pod that has no capabilities, and asks for one of each resource. Its image, [Busybox], sleeps by default.
func NewPod(name string, resources ...corev1.ResourceName) *corev1.Pod {
	limits := corev1.ResourceList{}
	for _, r := range resources {
		limits[r] = resource.MustParse("1")
	}
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: name},
		Spec: corev1.PodSpec{
			AutomountServiceAccountToken:  new(false),
			TerminationGracePeriodSeconds: new(int64(1)),
			Containers: []corev1.Container{{
				Name:      "main",
				Image:     Busybox,
				Resources: corev1.ResourceRequirements{Limits: limits},
				SecurityContext: &corev1.SecurityContext{
					AllowPrivilegeEscalation: new(false),
					Capabilities:             &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
				},
			}},
		},
	}
}

// RunPod creates a pod and waits until it is running.
func (c *Cluster) RunPod(ctx context.Context, pod *corev1.Pod) error {
	if err := c.Client.Create(ctx, pod); err != nil {
		return err
	}
	return c.WaitForPhase(ctx, pod, corev1.PodRunning)
}

// WaitForPhase waits until a pod is in a phase, and updates pod. It gives up at once on a pod that has failed.
func (c *Cluster) WaitForPhase(ctx context.Context, pod *corev1.Pod, phase corev1.PodPhase) error {
	ctx, giveUp := context.WithCancel(ctx)
	defer giveUp()
	return testenv.Poll(ctx, Timeout, func() error {
		if err := c.Client.Get(ctx, client.ObjectKeyFromObject(pod), pod); err != nil {
			return err
		}
		if pod.Status.Phase == phase {
			return nil
		}
		if pod.Status.Phase == corev1.PodFailed {
			giveUp()
		}
		return fmt.Errorf("pod %s is %s, want %s: %s", pod.Name, pod.Status.Phase, phase, pod.Status.Message)
	})
}

// Shell runs a shell script in a pod's first container, and returns its standard output.
func (c *Cluster) Shell(ctx context.Context, pod *corev1.Pod, script string) (string, error) {
	return c.Kubectl(ctx, "exec", "--namespace="+pod.Namespace, pod.Name, "--", "sh", "-c", script)
}
