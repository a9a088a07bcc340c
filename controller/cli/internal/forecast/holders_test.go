package forecast

import (
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodefit/nodefit/api/v1alpha1"
)

func TestOnlyAHolderThatTheChangeMakesStaleIsNamed(t *testing.T) {
	report := func(replacePods bool, broken *v1alpha1.Breakage) *v1alpha1.NodeDevices {
		device := v1alpha1.Device{ID: "a", Healthy: true, Holders: []v1alpha1.Holder{{Namespace: "default", Pod: "hub", Broken: broken}}}
		return &v1alpha1.NodeDevices{
			ObjectMeta: metav1.ObjectMeta{Name: "n1"},
			Status:     v1alpha1.NodeDevicesStatus{Resources: []v1alpha1.Resource{{Name: "x.io/a", ReplacePods: replacePods, Devices: []v1alpha1.Device{device}}}},
		}
	}
	hub := metav1.ObjectMeta{Namespace: "default", Name: "hub", OwnerReferences: []metav1.OwnerReference{{Kind: "ReplicaSet", Controller: new(true)}}}
	cs := &ClusterState{Pods: map[string][]corev1.Pod{"n1": {{ObjectMeta: hub}}}}
	stale := &v1alpha1.Breakage{Reason: v1alpha1.Stale, Message: "it lacks a file"}
	for name, tc := range map[string]struct {
		before, after *v1alpha1.NodeDevices
		want          []Pod
	}{
		"replaced":      {report(true, nil), report(true, stale), []Pod{{"default", "hub", "n1", Evicted, stale.Message}}},
		"left alone":    {report(false, nil), report(false, stale), []Pod{{"default", "hub", "n1", AtRisk, stale.Message}}},
		"already stale": {report(true, stale), report(true, stale), nil},
		"sound":         {report(true, nil), report(true, nil), nil},
	} {
		if got := cs.staleHolders(tc.before, tc.after); !slices.Equal(got, tc.want) {
			t.Errorf("%s: got %v, want %v", name, got, tc.want)
		}
	}
}
