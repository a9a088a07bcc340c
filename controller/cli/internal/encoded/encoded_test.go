package encoded_test

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/client-go/rest"

	"github.com/nodefit/nodefit/controller/cli/internal/encoded"
	"github.com/nodefit/nodefit/controller/internal/fleet"
	"github.com/nodefit/nodefit/internal/testing/literal"
)

func TestOnlyChosenFieldsAreDecoded(t *testing.T) {
	long := strings.Repeat("x", 20000) // Its length takes three bytes, and it outgrows any buffer.
	whole := literal.Parse[corev1.Pod](t, `metadata: {name: a, labels: {b: c}}, spec: {hostNetwork: true, priority: 7,
  containers: [{name: one, image: i, args: [`+long+`]}, {image: j}, {name: three}], volumes: [{name: v, hostPath: {path: /dev}}]}`)
	want := literal.Parse[corev1.Pod](t, `metadata: {name: a}, spec: {hostNetwork: true,
  containers: [{name: one, args: [`+long+`]}, {}, {name: three}], volumes: [{hostPath: {path: /dev}}]}`)
	data, err := whole.Marshal()
	if err != nil {
		t.Fatal(err)
	}
	fields := encoded.Choose[corev1.Pod]("ObjectMeta.Name", "Spec.HostNetwork", "Spec.Containers.Name", "Spec.Containers.Args", "Spec.Volumes.VolumeSource.HostPath")
	got, err := fields.Decode(data)
	if diff := cmp.Diff(want, got); err != nil || diff != "" {
		t.Errorf("got %v and %.1000s", err, diff)
	}
	if _, err := fields.Decode(data[:len(data)/2]); err == nil {
		t.Error("half a pod was decoded")
	}
}

func TestPodsKeepWhatBearsOnPlacement(t *testing.T) {
	// A running pod's status matters only if the pod is a DaemonSet's.
	const (
		ready = `phase: Running, conditions: [{type: Ready, status: "True"}], containerStatuses: [{state: {running: {}}}]`
		spec  = `nodeSelector: {a: b}, tolerations: [{key: k}], hostNetwork: true, overhead: {cpu: 1}, resources: {limits: {cpu: 3}},
  initContainers: [{name: side, restartPolicy: Always, ports: [{containerPort: 1}], resources: {limits: {cpu: 1}}}],
  containers: [{name: main, ports: [{containerPort: 2}], resources: {limits: {x.io/y: 1}}}]`
	)
	pod := func(name, owner, node, more, status string) *corev1.Pod {
		return literal.Parse[corev1.Pod](t, `metadata: {namespace: ns, name: `+name+`, uid: `+name+`, labels: {l: `+name+`},
  creationTimestamp: "2026-01-02T03:04:05Z", ownerReferences: [{kind: `+owner+`, uid: `+owner+`, controller: true}]},
  spec: {nodeName: `+node+`, `+spec+more+`}, status: {`+status+`}`)
	}
	daemon := pod("daemon", "DaemonSet", "n1", ", affinity: {nodeAffinity: {}}", ready)
	sent := corev1.PodList{ListMeta: metav1.ListMeta{ResourceVersion: "1"}, Items: []corev1.Pod{
		*daemon, *pod("first", "ReplicaSet", "n1", ", volumes: [{name: bulk}]", ready), *pod("second", "ReplicaSet", "n2", "", ready),
	}}
	first, second := pod("first", "ReplicaSet", "n1", "", "phase: Running"), pod("second", "ReplicaSet", "n2", "", "phase: Running")

	for format, serve := range map[string]http.HandlerFunc{
		"protobuf": func(w http.ResponseWriter, _ *http.Request) { _ = protobuf.NewSerializer(nil, nil).Encode(&sent, w) },
		"JSON":     func(w http.ResponseWriter, _ *http.Request) { _ = json.NewEncoder(w).Encode(&sent) },
	} {
		server := httptest.NewServer(serve)
		t.Cleanup(server.Close)
		clients, err := fleet.NewClients(&rest.Config{Host: server.URL})
		if err != nil {
			t.Fatal(err)
		}
		pods, err := encoded.ListPods(t.Context(), clients.Core, "")
		if err != nil {
			t.Fatal(err)
		}
		got := [][]*corev1.Pod{pods.On("n1"), pods.OfDaemonSet("n1", "DaemonSet"), {pods.Get("ns", "second"), pods.Get("other", "second")}}
		if diff := cmp.Diff([][]*corev1.Pod{{daemon, first}, {daemon}, {second, nil}}, got); diff != "" {
			t.Errorf("from %s: %s", format, diff)
		}
	}
}
