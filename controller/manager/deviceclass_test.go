package manager_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodefit/nodefit/api/v1alpha1"
	"github.com/nodefit/nodefit/internal/testing/rig"
	"github.com/nodefit/nodefit/internal/testing/testenv"
)

func applyPolicy(r *rig.Rig, name, spec string) {
	r.Helper()
	r.ApplyYAML(fmt.Sprintf(`{apiVersion: nodefit.io/v1alpha1, kind: DevicePolicy, metadata: {name: %s}, spec: {devices: [{virtual: {}}], %s}}`, name, spec))
}

// awaitClasses takes, for each class, its name, its extended resource and its owners.
func awaitClasses(r *rig.Rig, want ...string) {
	r.Helper()
	rig.Await(r, want, func() (got []string) {
		var classes resourcev1.DeviceClassList
		r.Must(r.List(r.Context(), &classes))
		for _, class := range classes.Items {
			words := []string{class.Name}
			if resource := class.Spec.ExtendedResourceName; resource != nil {
				words = append(words, *resource)
			}
			for _, owner := range class.OwnerReferences {
				words = append(words, owner.Name)
			}
			got = append(got, strings.Join(words, " "))
		}
		return got
	})
}

// awaitExtendedResource takes the condition's reason, or "" for no condition.
func awaitExtendedResource(r *rig.Rig, policy, want string) {
	r.Helper()
	rig.Await(r, want, func() string {
		var p v1alpha1.DevicePolicy
		r.Must(r.Get(r.Context(), client.ObjectKey{Name: policy}, &p))
		if c := meta.FindStatusCondition(p.Status.Conditions, v1alpha1.ConditionExtendedResource); c != nil {
			return c.Reason
		}
		return ""
	})
}

func TestEachDRAResourceHasADeviceClass(t *testing.T) {
	t.Parallel()
	r := rig.New(t, "--feature-gates=DRAExtendedResource=true")
	r.AddNode("n1", nil)
	r.ApplyYAML(`{apiVersion: resource.k8s.io/v1, kind: DeviceClass, metadata: {name: taken.nodefit.io}, spec: {}}`)
	applyPolicy(r, "plain", "")
	applyPolicy(r, "taken", "api: DRA")
	applyPolicy(r, "a", "api: DRA, resourceName: example.com/zigbee")
	applyPolicy(r, "b", "api: DRA, resourceName: example.com/zigbee")
	r.ApplyYAML(`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: ours}}
---
{apiVersion: resource.k8s.io/v1, kind: DeviceClass, spec: {}, metadata: {name: zigbee.example.com, annotations: {nodefit.io/instance: ""},
  ownerReferences: [{apiVersion: nodefit.io/v1alpha1, kind: DevicePolicy, name: a, uid: of-an-earlier-release}]}}`)
	stop := r.StartController("--owner-role=ours")
	const shared = "zigbee.example.com example.com/zigbee ours"
	awaitClasses(r, "taken.nodefit.io", shared)
	awaitExtendedResource(r, "a", "Served")
	awaitExtendedResource(r, "taken", "ForeignDeviceClass")

	r.Must(r.Delete(t.Context(), &resourcev1.DeviceClass{ObjectMeta: metav1.ObjectMeta{Name: "zigbee.example.com"}}))
	awaitClasses(r, "taken.nodefit.io", shared)

	t.Log("A node's own files give classes too, but no extended resource under another's domain.")
	r.ApplyYAML(`{apiVersion: nodefit.io/v1alpha1, kind: NodeDevices, metadata: {name: n1}, status: {resources: [
	  {name: nodefit.io/local, policy: local, file: f.yaml, dra: true}, {name: nvidia.com/gpu, policy: gpu, file: f.yaml, dra: true}]}}`)
	awaitClasses(r, "gpu.nvidia.com ours", "local.nodefit.io nodefit.io/local ours", "taken.nodefit.io", shared)

	t.Log("A policy in the cluster then gives that class its extended resource at once.")
	applyPolicy(r, "gpu", "api: DRA, resourceName: nvidia.com/gpu")
	awaitExtendedResource(r, "gpu", "Served")

	t.Log("Classes go with their last policy, also if the controller was down then.")
	applyPolicy(r, "a", "resourceName: example.com/other")
	awaitExtendedResource(r, "a", "")
	stop()
	r.Must(r.DeleteAllOf(t.Context(), &v1alpha1.DevicePolicy{}))
	r.Must(r.DeleteAllOf(t.Context(), &v1alpha1.NodeDevices{}))
	r.StartController()
	awaitClasses(r, "taken.nodefit.io")
}

func TestAPolicySaysWhenPodsNeedAClaim(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	applyPolicy(r, "zigbee", "api: DRA")
	r.StartController()
	awaitClasses(r, "zigbee.nodefit.io")
	awaitExtendedResource(r, "zigbee", "FeatureGateOff")
}

func TestAClassIsWrittenSoonAfterAFailedList(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	target, err := url.Parse(r.Server.Config.Host)
	r.Must(err)
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.Transport, err = rest.TransportFor(r.Server.Config)
	r.Must(err)
	var mended atomic.Bool
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if strings.HasSuffix(request.URL.Path, "/deviceclasses") && !mended.Load() {
			http.Error(w, "etcd has no leader", http.StatusInternalServerError)
			return
		}
		proxy.ServeHTTP(w, request)
	}))
	t.Cleanup(front.Close)
	r.Server = &testenv.Server{Kubeconfig: filepath.Join(t.TempDir(), "kubeconfig")}
	r.Must(os.WriteFile(r.Server.Kubeconfig, fmt.Appendf(nil,
		`{apiVersion: v1, kind: Config, current-context: c, contexts: [{name: c, context: {cluster: c}}], clusters: [{name: c, cluster: {server: %q}}]}`, front.URL), 0o600))

	applyPolicy(r, "zigbee", "api: DRA")
	r.StartController()
	awaitExtendedResource(r, "zigbee", "NoDeviceClass")
	mended.Store(true)
	awaitClasses(r, "zigbee.nodefit.io")
}
