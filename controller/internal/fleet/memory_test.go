package fleet_test

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodefit/nodefit/controller/internal/fleet"
	"github.com/nodefit/nodefit/internal/testing/rig"
	"github.com/nodefit/nodefit/internal/testing/testenv"
)

func TestTheBulkOfOthersObjectsIsNotKept(t *testing.T) {
	const count, bulk = 20, 200 << 10
	r := rig.New(t)
	clients, err := fleet.NewClients(r.Server.Config)
	r.Must(err)
	f := fleet.New(clients, fleet.Install{Namespace: "nodefit"})
	ctx, stop := context.WithCancel(t.Context())
	var running sync.WaitGroup
	defer running.Wait()
	defer stop()
	running.Go(func() { f.Run(ctx) })

	text, labels := strings.Repeat("x", bulk), map[string]string{"app": "large"}
	add := func(i int) {
		meta := func(prefix string) metav1.ObjectMeta {
			return metav1.ObjectMeta{Namespace: "default", Name: fmt.Sprint(prefix, i), Labels: labels, Annotations: map[string]string{"x.io/bulk": text}}
		}
		spec := corev1.PodSpec{Containers: []corev1.Container{{Name: "main", Image: "none", Args: []string{text}}}}
		gated := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: fmt.Sprint("gated", i)}, Spec: spec}
		gated.Spec.SchedulingGates = []corev1.PodSchedulingGate{{Name: f.Gate()}}
		for _, object := range []client.Object{
			&appsv1.DaemonSet{ObjectMeta: meta("d"), Spec: appsv1.DaemonSetSpec{
				Selector: &metav1.LabelSelector{MatchLabels: labels}, Template: corev1.PodTemplateSpec{ObjectMeta: meta("t"), Spec: spec},
			}},
			&corev1.Pod{ObjectMeta: meta("p"), Spec: spec}, gated, &corev1.Node{ObjectMeta: meta("n")}, &corev1.Namespace{ObjectMeta: meta("n")},
		} {
			r.Must(r.Create(t.Context(), object))
		}
		rig.Await(r, true, func() bool {
			name := fmt.Sprint("n", i)
			return f.DaemonSets.Len() == i+1 && f.Unscheduled.Len() == 2*(i+1) && f.Nodes.Get(name) != nil && f.Namespaces.Get(name) != nil
		})
	}
	add(0) // The watches' buffers grow once.
	before := testenv.LiveHeap()
	for i := range count {
		add(i + 1)
	}
	if grown := testenv.LiveHeap() - before; grown > count*bulk/2 {
		t.Errorf("the heap grew by %d KiB; one bulky field of each object would take %d KiB", grown>>10, count*bulk>>10)
	}
}
