package soak

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"path/filepath"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodefit/nodefit/test/internal/cluster"
)

const (
	witnessImage = "localhost/witness:test"
	// slots is how many bare pods there may be. It is more than there are sticks, so some always wait for one.
	slots = 8
)

// poolPod returns a witness that asks for a stick of a pool, through the API that the pool has now. Under DRA it uses either
// the pool's named claim, as other pods may, or a claim of its own.
func (s *soak) poolPod(p *pool, named bool) *corev1.Pod {
	pod := s.witnessPod(p.resource())
	if !p.dra {
		return pod
	}
	claim := ownClaim
	if named {
		claim = p.resource()
		cluster.UseClaim(&pod.Spec, claim)
	} else {
		cluster.UseClaimTemplate(&pod.Spec, p.resource())
	}
	main := &pod.Spec.Containers[0]
	main.Env = append(main.Env, corev1.EnvVar{Name: claimVariable, Value: claim})
	return pod
}

// witnessPod returns a pod that asks for a resource, and runs [Witness].
func (s *soak) witnessPod(resource string) *corev1.Pod {
	pod := cluster.NewPod("", resourceOf(resource))
	pod.Spec.TerminationGracePeriodSeconds = new(int64(3))
	main := &pod.Spec.Containers[0]
	main.Image = witnessImage
	main.SecurityContext.Capabilities.Add = []corev1.Capability{"MKNOD"}
	for _, v := range [][2]string{{"POD_NAME", "metadata.name"}, {"POD_UID", "metadata.uid"}} {
		main.Env = append(main.Env, corev1.EnvVar{Name: v[0], ValueFrom: &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{FieldPath: v[1]}}})
	}
	main.VolumeMounts = []corev1.VolumeMount{{Name: "witness", MountPath: witnessDir}, {Name: "kubelet", MountPath: kubeletDir, ReadOnly: true}}
	pod.Spec.Volumes = []corev1.Volume{
		{Name: "witness", VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: filepath.Dir(s.journal)}}},
		{Name: "kubelet", VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: kubeletDir}}},
	}
	return pod
}

// writeWorkloads makes what outlives the bare pods: the agent's DaemonSet, a Deployment that nodefit looks after, and a
// claim and a claim template for each name that a pool can have.
func (s *soak) writeWorkloads() error {
	const manifest = `
apiVersion: apps/v1
kind: %s
metadata: {namespace: default, name: %s}
spec: {selector: {matchLabels: {app: %[2]s}}, template: {metadata: {labels: {app: %[2]s}}, spec: %s}}`
	agent := cluster.NewPod("").Spec
	agent.NodeSelector = map[string]string{runLabel: "true"}
	for _, p := range initialPools() {
		for _, p.renamed = range []bool{false, true} {
			name, request := p.resource(), cluster.Request(p.resource())
			for _, object := range []client.Object{cluster.NewClaim(name, request), cluster.NewClaimTemplate(name, request)} {
				if err := s.request(func(ctx context.Context) error { return client.IgnoreAlreadyExists(s.Client.Create(ctx, object)) }); err != nil {
					return err
				}
			}
		}
	}
	return errors.Join(
		s.write(true, manifest, "DaemonSet", "tracer", s.inline(agent)),
		s.write(true, manifest, "Deployment", "hub", s.inline(s.witnessPod(hub.resource()).Spec)),
	)
}

// fill puts a new pod in a slot, in place of the last.
func (s *soak) fill(slot int, pod *corev1.Pod) error {
	if err := s.emptySlot(slot); err != nil {
		return err
	}
	s.podsMade++
	pod.Name = fmt.Sprint("pod-", s.podsMade)
	s.slots[slot] = pod.DeepCopy() // A request that fails may still have made it.
	if err := s.request(func(ctx context.Context) error { return s.Client.Create(ctx, pod) }); err != nil {
		return err
	}
	if len(pod.Spec.SchedulingGates) > 0 {
		s.gated++
	}
	if pod.Spec.Affinity != nil {
		s.steered++
	}
	s.note("made %s for %v %s", pod.Name, amounts(pod.Spec.Containers[0].Resources.Limits), s.inline(pod.Spec.ResourceClaims))
	return nil
}

func (s *soak) emptySlot(slot int, options ...client.DeleteOption) error {
	pod := s.slots[slot]
	if pod == nil {
		return nil
	}
	err := s.request(func(ctx context.Context) error { return client.IgnoreNotFound(s.Client.Delete(ctx, pod, options...)) })
	if err == nil {
		s.slots[slot] = nil
		s.note("deleted %s", pod.Name)
	}
	return err
}

func (s *soak) makePod(r *rand.Rand) error {
	pod := s.poolPod(&s.pools[r.IntN(len(s.pools))], r.IntN(2) == 0)
	if r.IntN(6) == 0 {
		pod = s.witnessPod(s.sharedPolicy())
	}
	pod.Labels = map[string]string{"traced": fmt.Sprint(r.IntN(4) == 0)}
	return s.fill(r.IntN(slots), pod)
}

func (s *soak) deletePod(r *rand.Rand) error {
	for _, slot := range r.Perm(slots) {
		if s.slots[slot] != nil {
			return s.emptySlot(slot)
		}
	}
	return errors.New("there is no pod")
}

// forcePod force-deletes a pod, if possible one that runs, and at once makes another like it. The kubelet and the scheduler take the
// device for free while the old container still has it.
func (s *soak) forcePod(r *rand.Rand) error {
	chosen := -1
	for _, slot := range r.Perm(slots) {
		if pod := s.slots[slot]; pod != nil && (chosen < 0 || s.runningWitness(pod.Name) != nil) {
			chosen = slot
		}
	}
	if chosen < 0 {
		return errors.New("there is no pod")
	}
	successor := s.slots[chosen].DeepCopy()
	if err := s.emptySlot(chosen, client.GracePeriodSeconds(0)); err != nil {
		return err
	}
	return s.fill(chosen, successor)
}

// deleteNodePod ends the plugin and the companion gracefully, and loses their containers' files.
func (s *soak) deleteNodePod(*rand.Rand) error {
	return s.request(func(ctx context.Context) error {
		return s.Client.DeleteAllOf(ctx, &corev1.Pod{}, client.InNamespace(cluster.Namespace), client.MatchingLabels{"app.kubernetes.io/component": "node"})
	})
}

func (s *soak) pods(namespace string) ([]corev1.Pod, error) {
	var list corev1.PodList
	err := s.request(func(ctx context.Context) error { return s.Client.List(ctx, &list, client.InNamespace(namespace)) })
	return list.Items, err
}
