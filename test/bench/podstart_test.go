package bench

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodefit/nodefit/test/internal/cluster"
)

const claimedPolicy = `
apiVersion: nodefit.io/v1alpha1
kind: DevicePolicy
metadata: {name: claimed}
spec:
  api: DRA
  shares: 100
  devices:
  - paths: [{path: /dev/claimed}]
`

// BenchmarkPodStart times from a pod's creation until its program runs. Pods with no device, with one from the device-plugin
// API and with a claim take turns in a random order, since a start overlaps with what follows the last. The kubelet polls, so
// the ratios are of means.
func BenchmarkPodStart(b *testing.B) {
	const none, byPlugin, byClaim = "none", "plugin", "claim"
	m := newProbedMachine(b)
	m.PlugFile("/dev/claimed")
	must(b, m.Apply(b.Context(), claimedPolicy))
	kinds := []string{none, byPlugin, byClaim}
	meanMilliseconds := map[string]float64{}
	for round := range samples + 1 {
		for _, i := range rand.Perm(len(kinds)) {
			kind := kinds[i]
			name := fmt.Sprint(kind, "-", round)
			pod := cluster.NewPod(name)
			switch kind {
			case byPlugin:
				pod = cluster.NewPod(name, stickResource)
			case byClaim:
				must(b, m.Client.Create(b.Context(), cluster.NewClaim(name, cluster.Request("claimed"))))
				cluster.UseClaim(&pod.Spec, name)
			}
			seconds := m.timeStart(pod)
			if round > 0 { // The first round waits for the DeviceClass and the ResourceSlice.
				meanMilliseconds[kind] += 1000 * seconds / samples
			}
		}
	}
	compare(b, "plugin-ms", meanMilliseconds[byPlugin], meanMilliseconds[none], 1.05)
	compare(b, "DRA-ms", meanMilliseconds[byClaim], meanMilliseconds[none], 1.05)
}

// timeStart leaves the pod running, since its end would slow the next one's start.
func (m *probedMachine) timeStart(pod *corev1.Pod) (seconds float64) {
	m.users++
	pod.Spec.Containers[0].SecurityContext.RunAsUser = new(1000 + m.users)
	began := time.Now()
	must(m.b, m.Client.Create(m.b.Context(), m.probing(pod, "holder", "/dev/stick")))
	started := m.await("started", 1).holders
	time.Sleep(300 * time.Millisecond)
	return started.Sub(began).Seconds()
}
