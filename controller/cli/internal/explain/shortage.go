package explain

import (
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"

	"github.com/nodefit/nodefit/controller/cli/internal/encoded"
	"github.com/nodefit/nodefit/controller/cli/internal/forecast"
	"github.com/nodefit/nodefit/controller/internal/shortage"
)

// whyNoDevices returns the message that the controller puts in the pod's Event, or "".
func whyNoDevices(cs *forecast.ClusterState, pod *corev1.Pod, claims []resourcev1.ResourceClaim) string {
	waiting := shortage.NewPod(pod)
	if waiting == nil {
		return ""
	}
	message, _ := cs.Fleet.Survey().Why(waiting, loaded{claims, cs.Pods}) // Why fails only if its Reader does, and loaded never fails.
	return message
}

// loaded is a [shortage.Reader] of one pod's claims, and of all pods.
type loaded struct {
	claims []resourcev1.ResourceClaim
	pods   encoded.Pods
}

func (l loaded) Claim(_, name string) (shortage.Claim, error) {
	for i := range l.claims {
		if l.claims[i].Name == name {
			return shortage.NewClaim(&l.claims[i]), nil
		}
	}
	return nil, nil
}

func (l loaded) Revision(namespace, name string) (shortage.Revision, error) {
	if pod := l.pods.Get(namespace, name); pod != nil {
		return shortage.RevisionOf(pod), nil
	}
	return shortage.Revision{}, nil
}
