package arch_test

import (
	"fmt"
	"slices"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodefit/nodefit/controller/manager/internal/arch"
	"github.com/nodefit/nodefit/internal/testing/rig"
)

// daemonSet applies one as its owner would, with the toleration "own".
func (m *mixed) daemonSet(namespace, name, image string) {
	m.ApplyYAML(fmt.Sprintf(`{apiVersion: apps/v1, kind: DaemonSet, metadata: {namespace: %s, name: %s, annotations: {note: kept}}, spec: {
	  selector: {matchLabels: {app: %[2]s}}, template: {metadata: {labels: {app: %[2]s}},
	  spec: {tolerations: [{key: own, value: own}], containers: [{name: c, image: %q}]}}}}`, namespace, name, image))
}

func (m *mixed) patch(name, patch string) {
	m.Must(m.Patch(m.Context(), m.get("shop", name), client.RawPatch(types.StrategicMergePatchType, []byte(patch))))
}

func (m *mixed) get(namespace, name string) *appsv1.DaemonSet {
	var d appsv1.DaemonSet
	m.Must(m.Get(m.Context(), client.ObjectKey{Namespace: namespace, Name: name}, &d))
	return &d
}

// awaitTemplate waits for a generation, and what its template has.
func (m *mixed) awaitTemplate(namespace, name, want string) {
	m.Helper()
	rig.Await(m.Rig, want, func() string {
		d := m.get(namespace, name)
		return fmt.Sprint(d.Generation, ": ", arch.Describe(&d.Spec.Template.Spec))
	})
}

func (m *mixed) awaitNodes(name string, want ...string) {
	m.Helper()
	rig.Await(m.Rig, want, func() (nodes []string) {
		var pods corev1.PodList
		m.Must(m.List(m.Context(), &pods, client.MatchingLabels{"app": name}))
		for _, pod := range pods.Items {
			nodes = append(nodes, pod.Spec.NodeName)
		}
		slices.Sort(nodes)
		return nodes
	})
}

func TestExistingDaemonSetsReachTaintedNodesInOneChange(t *testing.T) {
	t.Parallel()
	m := newMixed(t)
	m.Server.Controllers(t, "daemonset")
	m.namespace("late", "")
	m.daemonSet("shop", "multi", m.multi)
	m.daemonSet("shop", "amd", m.amd64)
	m.daemonSet("shop", "gpu", m.multi)
	m.patch("gpu", `{"spec": {"template": {"spec": {"nodeSelector": {"gpu": "present"}}}}}`)
	m.daemonSet("late", "late", m.multi)
	m.awaitNodes("multi", "amd")

	stop := m.StartController("--config", m.config)
	m.awaitNodes("multi", "amd", "arm")
	m.awaitEvent("shop/multi", "TemplateChanged", "arm64")
	written := m.get("shop", "multi").Annotations

	stop()
	m.StartController("--config", m.config)
	m.awaitTemplate("late", "late", "1: ~own")
	m.namespace("late", "enabled")
	m.awaitTemplate("late", "late", "2: ~own ~arm64")
	m.awaitNodes("late", "amd", "arm")

	m.awaitTemplate("shop", "gpu", "2: ~own")
	m.PatchNode("arm", "metadata: {labels: {gpu: present}}")
	m.awaitNodes("gpu", "arm")
	m.awaitTemplate("shop", "gpu", "3: ~own ~arm64")

	// The settings for Argo CD name this manager.
	if managers := m.get("shop", "multi").ManagedFields; !slices.ContainsFunc(managers, func(e metav1.ManagedFieldsEntry) bool { return e.Manager == "nodefit-controller" }) {
		t.Errorf("its fields are managed by %v", managers)
	}
	m.awaitTemplate("shop", "multi", "2: ~own ~arm64")
	m.awaitTemplate("shop", "amd", "1: ~own")
	m.awaitNodes("amd", "amd")
	if now := m.get("shop", "multi").Annotations; fmt.Sprint(now) != fmt.Sprint(written) || now["note"] != "kept" {
		t.Errorf("the annotations went from %v to %v", written, now)
	}
}

func TestWhatWasAddedToATemplateIsTakenBack(t *testing.T) {
	t.Parallel()
	m := newMixed(t)
	m.daemonSet("shop", "d", m.multi)
	m.StartController("--config", m.config)
	setImage := func(image string) {
		m.patch("d", fmt.Sprintf(`{"spec": {"template": {"spec": {"containers": [{"name": "c", "image": %q}]}}}}`, image))
	}
	m.awaitTemplate("shop", "d", "2: ~own ~arm64")

	setImage(m.registry.Host + "/missing")
	m.awaitEvent("shop/d", "ArchitectureUnknown", "/missing")
	m.awaitTemplate("shop", "d", "3: ~own ~arm64")
	setImage(m.amd64)
	m.awaitTemplate("shop", "d", "5: ~own")
	setImage(m.arm64)
	m.awaitTemplate("shop", "d", "7: ~own ~arm64 (arm64)")

	m.patch("d", `{"metadata": {"labels": {"nodefit.io/arch": "disabled"}}}`)
	m.awaitTemplate("shop", "d", "8: ~own")
	if d := m.get("shop", "d"); d.Annotations["nodefit.io/architecture-added"] != "" || d.Annotations["note"] != "kept" || d.Spec.Template.Spec.Affinity != nil {
		t.Errorf("it is left with %v and %v", d.Annotations, d.Spec.Template.Spec.Affinity)
	}
}

func TestAnOwnerThatKeepsRevertingIsNotFought(t *testing.T) {
	t.Parallel()
	m := newMixed(t)
	m.daemonSet("shop", "d", m.multi)
	m.StartController("--config", m.config)
	m.awaitTemplate("shop", "d", "2: ~own ~arm64")
	m.daemonSet("shop", "d", m.multi)
	m.awaitTemplate("shop", "d", "4: ~own ~arm64")
	m.daemonSet("shop", "d", m.multi)
	m.awaitEvent("shop/d", "ChangeReverted", "the next try is at")
	m.awaitTemplate("shop", "d", "5: ~own")
}

func TestReportOnlySaysWhatWouldChange(t *testing.T) {
	t.Parallel()
	m := newMixed(t)
	m.configure("daemonSets: Report")
	m.daemonSet("shop", "d", m.multi)
	m.StartController("--config", m.config)
	m.awaitEvent("shop/d", "WouldChange", "arm64")
	m.awaitTemplate("shop", "d", "1: ~own")
	m.configure("daemonSets: Apply")
	m.awaitTemplate("shop", "d", "2: ~own ~arm64")
}
