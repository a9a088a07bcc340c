package compat

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodefit/nodefit/api/v1alpha1"
	"github.com/nodefit/nodefit/internal/testing/testenv"
	"github.com/nodefit/nodefit/test/internal/cluster"
)

// A holder is a running pod, with the device that the release gave it.
type holder struct {
	holding
	pod *corev1.Pod
	id  string
	// file is what the pod has at heldPath, and spare is what a pod gets that is given the policy's other device.
	file, spare deviceFile
}

// A deviceFile is as a container sees it.
type deviceFile struct{ number, mode string }

// openToAll is the mode of every holder's file after the upgrade.
const openToAll = "666"

// waitForFile waits until the holder's running container has its device.
func (h *holder) waitForFile(t *testing.T, c *cluster.Cluster) {
	t.Helper()
	want := h.file.number + "," + openToAll
	testenv.Eventually(t, cluster.Timeout, func() error {
		out, err := c.Shell(t.Context(), h.pod, statHeld)
		if got := strings.TrimSpace(out); err == nil && got != want {
			return fmt.Errorf("%s has %s, want %s", h.name, got, want)
		}
		return err
	})
}

const statHeld = "stat -c '%F %t:%T,%a' " + heldPath

func fileOf(t *testing.T, c *cluster.Cluster, pod *corev1.Pod) deviceFile {
	t.Helper()
	out, err := c.Shell(t.Context(), pod, statHeld)
	testenv.Require(t, err)
	number, mode, _ := strings.Cut(strings.TrimSpace(out), ",")
	return deviceFile{number, mode}
}

func (h holding) resource(r route) corev1.ResourceName {
	if r == byFormerName {
		return formerResource
	}
	return corev1.ResourceName("nodefit.io/" + h.name)
}

// createPod creates a pod that asks for one of the policy's devices. Unless it has a claim, it bypasses the scheduler,
// so that only the kubelet and the plugin decide what it gets.
func (h holding) createPod(t *testing.T, c *cluster.Cluster, name string, r route) *corev1.Pod {
	t.Helper()
	pod := cluster.NewPod(name, h.resource(r))
	if r == byClaim {
		testenv.Require(t, c.Client.Create(t.Context(), cluster.NewClaimTemplate(name, cluster.Request(h.name))))
		cluster.UseClaimTemplate(&pod.Spec, name)
	} else {
		pod.Spec.NodeName = cluster.NodeName
	}
	testenv.Require(t, c.Client.Create(t.Context(), pod))
	return pod
}

// waitForOffer waits until the Node or the ResourceSlices have n of the policy's devices.
func (h holding) waitForOffer(t *testing.T, c *cluster.Cluster, r route, n int64) {
	t.Helper()
	if r != byClaim {
		testenv.Require(t, c.WaitForAllocatable(t.Context(), h.resource(r), n))
		return
	}
	testenv.Eventually(t, cluster.Timeout, func() error {
		offered, err := c.Offered(t.Context())
		if ids := offered[string(h.resource(r))]; err == nil && int64(len(ids)) != n {
			return fmt.Errorf("the ResourceSlices have %q of %s, want %d devices", ids, h.resource(r), n)
		}
		return err
	})
}

// holders are tested together, so that their pods start and stop side by side.
type holders []*holder

func startHolders(t *testing.T, c *cluster.Cluster, holdings []holding) holders {
	t.Helper()
	var given, offered strings.Builder
	for _, h := range holdings {
		given.WriteString(h.policy(h.given))
		offered.WriteString(h.policy(h.offered))
	}
	testenv.Require(t, c.Apply(t.Context(), given.String()))
	var all holders
	for _, h := range holdings {
		h.waitForOffer(t, c, h.given, 2)
		all = append(all, &holder{holding: h, pod: h.createPod(t, c, h.name, h.given)})
	}
	for _, h := range all {
		testenv.Require(t, c.WaitForPhase(t.Context(), h.pod, corev1.PodRunning))
		h.id = h.reportedID(t, c)
		h.file = fileOf(t, c, h.pod)
	}
	testenv.Require(t, c.Apply(t.Context(), offered.String()))
	all.waitForOffers(t, c)
	return all
}

func (all holders) waitForOffers(t *testing.T, c *cluster.Cluster) {
	t.Helper()
	for _, h := range all {
		h.waitForOffer(t, c, h.offered, h.allocatable())
	}
}

// withoutClaims returns those whose policies the kubelet serves with the plugin alone.
func (all holders) withoutClaims() holders {
	return slices.DeleteFunc(slices.Clone(all), func(h *holder) bool { return h.offered == byClaim })
}

// reportedID waits until NodeDevices lists the holder alone under a device, and returns that device's ID.
func (h *holder) reportedID(t *testing.T, c *cluster.Cluster) (id string) {
	t.Helper()
	testenv.Eventually(t, cluster.Timeout, func() error {
		var report v1alpha1.NodeDevices
		if err := c.Client.Get(t.Context(), client.ObjectKey{Name: cluster.NodeName}, &report); err != nil {
			return err
		}
		for _, resource := range slices.Concat(report.Status.Resources, report.Status.Withdrawn) {
			for _, device := range resource.Devices {
				if len(device.Holders) == 1 && device.Holders[0].Pod == h.name {
					id = device.ID
					return nil
				}
			}
		}
		return fmt.Errorf("%s does not hold a device alone: %+v", h.name, report.Status)
	})
	return id
}

func (all holders) areReportedUnderTheirIDs(t *testing.T, c *cluster.Cluster) {
	t.Helper()
	for _, h := range all {
		if id := h.reportedID(t, c); id != h.id {
			t.Errorf("%s is reported to hold %s, and held %s", h.name, id, h.id)
		}
	}
}

// needNoReplacing fails if the controller has taken a holder for one that `recovery: ReplacePods` would evict.
func (all holders) needNoReplacing(t *testing.T, c *cluster.Cluster) {
	t.Helper()
	for _, h := range all {
		for _, reason := range []string{"DeviceChanged", "DeviceReassigned"} {
			if hasEvent(t, c, h.pod, reason) {
				t.Errorf("%s has the Event %s", h.name, reason)
			}
		}
	}
}

// restartWithTheirDevices kills the holders' containers, and checks the devices of those that take their place.
func (all holders) restartWithTheirDevices(t *testing.T, c *cluster.Cluster) {
	t.Helper()
	for _, h := range all {
		id := strings.TrimPrefix(containerOf(h.pod), "containerd://")
		_, err := c.Exec(t.Context(), "ctr", "--namespace=k8s.io", "tasks", "kill", "--signal=SIGKILL", id)
		testenv.Require(t, err)
	}
	for _, h := range all {
		waitForNextContainer(t, c, h.pod)
		if file := fileOf(t, c, h.pod); file.number != h.file.number {
			t.Errorf("%s has restarted with %v, want %v", h.name, file, h.file)
		}
		h.waitForFile(t, c)
	}
}

// keepTheirDevicesToThemselves has two more pods ask for each policy's devices. One must get the spare device, and the other none.
func (all holders) keepTheirDevicesToThemselves(t *testing.T, c *cluster.Cluster, step string) {
	t.Helper()
	all.waitForOffers(t, c)
	rivals := map[*holder][]*corev1.Pod{}
	for _, h := range all {
		for i := range 2 {
			rivals[h] = append(rivals[h], h.createPod(t, c, fmt.Sprintf("%s-%s-%d", h.name, step, i), h.offered))
		}
	}
	var created []*corev1.Pod
	for _, h := range all {
		winner := waitForOneToRun(t, c, rivals[h])
		h.spare = fileOf(t, c, winner)
		if h.spare.number == h.file.number {
			t.Fatalf("%s was given the device of %s (%s)", winner.Name, h.name, h.file.number)
		}
		if h.spare.mode != openToAll {
			t.Errorf("%s gets %v, which not every user may open", winner.Name, h.spare)
		}
		created = append(created, rivals[h]...)
	}
	deletePods(t, c, created...)
}

// followTheirHardware gives each held device that can be replugged the name and number of the spare one. Its holder
// must have it there with no restart.
func (all holders) followTheirHardware(t *testing.T, m *cluster.Machine) {
	t.Helper()
	var swapped holders
	for _, h := range all {
		if hardware, ok := h.hardware.(swappable); ok {
			hardware.swap(m)
			h.file.number = h.spare.number
			swapped = append(swapped, h)
		}
	}
	for _, h := range swapped {
		h.waitForFile(t, m.Cluster)
	}
	swapped.needNoReplacing(t, m.Cluster)
	swapped.restartWithTheirDevices(t, m.Cluster)
	swapped.keepTheirDevicesToThemselves(t, m.Cluster, "swapped")
}

// freeTheirDevices deletes the holders. The kubelet needs the plugin to let go of a claim.
func (all holders) freeTheirDevices(t *testing.T, c *cluster.Cluster) {
	t.Helper()
	var held []*corev1.Pod
	for _, h := range all {
		held = append(held, h.pod)
	}
	deletePods(t, c, held...)
	for _, h := range all {
		h.waitForOffer(t, c, h.offered, 2)
	}
}
