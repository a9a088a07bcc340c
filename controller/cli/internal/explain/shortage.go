package explain

import (
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"

	"github.com/nodefit/nodefit/controller/cli/internal/encoded"
	"github.com/nodefit/nodefit/controller/cli/internal/forecast"
	"github.com/nodefit/nodefit/controller/internal/shortage"
)

// whyNoDevices says why no node has the devices for an unscheduled pod, in the words of the Event that the controller gives
// the pod. It returns "" for a pod that does not wait for nodefit's devices.
func whyNoDevices(cs *forecast.ClusterState, pod *corev1.Pod, claims []resourcev1.ResourceClaim) string {
	waiting := shortage.NewPod(pod)
	if waiting == nil {
		return ""
	}
	reader := memoryReader{claims: claims, pods: cs.Pods}
	message, _ := cs.Fleet.Survey().Why(waiting, reader) // Why fails only if its reader does, and a memoryReader never fails.
	return message
}

// memoryReader is a [shortage.Reader] of objects that the CLI has already read: one pod's claims, and all pods.
// Like any Reader, it returns the zero value for an object that does not exist.
type memoryReader struct {
	claims []resourcev1.ResourceClaim
	pods   encoded.Pods
}

func (r memoryReader) Claim(_, name string) (shortage.Claim, error) {
	for i := range r.claims {
		if r.claims[i].Name == name {
			return shortage.NewClaim(&r.claims[i]), nil
		}
	}
	return nil, nil
}

// Revision says which version of a Deployment or DaemonSet a pod runs.
func (r memoryReader) Revision(namespace, name string) (shortage.Revision, error) {
	if pod := r.pods.Get(namespace, name); pod != nil {
		return shortage.RevisionOf(pod), nil
	}
	return shortage.Revision{}, nil
}
