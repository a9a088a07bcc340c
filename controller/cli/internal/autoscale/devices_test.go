package autoscale

import (
	"maps"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodefit/nodefit/api/policy"
	"github.com/nodefit/nodefit/api/v1alpha1"
)

func TestAResourceOfDRAIsInNoTemplate(t *testing.T) {
	var predicted Pool
	report := &v1alpha1.NodeDevices{}
	for name, api := range map[string]policy.API{"claimed": policy.DRA, "plain": ""} {
		dp := &v1alpha1.DevicePolicy{ObjectMeta: metav1.ObjectMeta{Name: name}}
		dp.Spec.API, dp.Spec.Devices = api, []policy.Entry{{Virtual: &policy.Virtual{}}}
		predicted.Policies = append(predicted.Policies, dp)
		report.Status.Resources = append(report.Status.Resources, v1alpha1.Resource{
			Name: "nodefit.io/" + name, Policy: name, DRA: api == policy.DRA, Devices: []v1alpha1.Device{{ID: "a", Healthy: true, Shares: 1}},
		})
	}
	var observed Pool
	observed.AddMember(&corev1.Node{}, report)
	for name, pool := range map[string]Pool{"predicted": predicted, "observed": observed} {
		got := pool.Template()
		if !slices.Equal(slices.Collect(maps.Keys(got.Resources)), []corev1.ResourceName{"nodefit.io/plain"}) || got.Labels["device.nodefit.io/claimed"] != "true" ||
			!strings.Contains(strings.Join(got.Notes, " "), "nodefit.io/claimed is left out") {
			t.Errorf("%s: the template is %+v", name, got)
		}
	}
}
