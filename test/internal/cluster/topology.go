package cluster

import (
	"fmt"
	"runtime"
	"testing"

	nrt "github.com/k8stopologyawareschedwg/noderesourcetopology-api/pkg/apis/topology/v1alpha2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodefit/nodefit/internal/testing/testenv"
	"github.com/nodefit/nodefit/mocks/fakehost"
)

// NIC is the resource of a [NUMAMachine]'s two network functions.
const NIC = "nodefit.io/nic"

// NUMAMachine is a [Machine] for tests of the NodeResourceTopology. It has one NUMA node, and a kubelet with the static CPU manager. Its
// companion polls the kubelet only once an hour unless something changes, so a prompt update of the topology shows that the change was
// noticed.
type NUMAMachine struct {
	*Machine
	// CPUs is how many CPUs pods can have exclusively: all but CPU 0, which is reserved.
	CPUs int64
}

// NewNUMAMachine starts a NUMAMachine for a test, and waits until its topology shows everything as available.
func NewNUMAMachine(tb testing.TB) *NUMAMachine {
	tb.Helper()
	cpus := runtime.NumCPU()
	if cpus < 2 {
		testenv.Require(tb, &testenv.MissingError{Need: "two CPUs", Err: fmt.Errorf("there is %d", cpus)})
	}
	kubelet := map[string]any{"cpuManagerPolicy": "static", "reservedSystemCPUs": "0", "topologyManagerPolicy": "best-effort"}
	machine := NewMachine(tb, Options{Kubelet: kubelet},
		// Request no CPU: on a machine with two CPUs, any request would leave less than a whole CPU to assign.
		"--set=plugin.resources.requests.cpu=0,companion.resources.requests.cpu=0,controller.resources.requests.cpu=0",
		"--set=companion.extraArgs={--pod-resources-interval=1h}")
	m := &NUMAMachine{Machine: machine, CPUs: int64(cpus - 1)}
	// The plugin reads the topology manager's policy from config.yaml in the kubelet's root directory when it cannot see the kubelet's
	// process. This kubelet's config file is elsewhere, so put a copy there.
	m.onNode("cp", m.Dir()+"/kubelet.json", "/var/lib/kubelet/config.yaml")
	// Give the made-up host an uplink, the NUMA node 0 with all the CPUs, and two network functions that the host does not use.
	m.Host.DefaultRoute("eno1")
	m.Host.NUMANodes(0)
	m.Host.Attributes("/sys/devices/system/node/node0", map[string]string{"cpulist": fmt.Sprintf("0-%d", cpus-1)})
	for i := range 2 {
		m.Host.AddPCI(fakehost.PCIFunction{
			Address: fmt.Sprintf("0000:01:00.%d", i), Class: "020000", Vendor: "8086", Device: "154c", NUMA: 0,
			Binding: fakehost.Binding{Driver: "iavf", Link: fakehost.Link{Name: fmt.Sprintf("ens%d", i)}},
		})
	}
	// Made-up hardware sends no uevents, so the plugin has to start again.
	_, err := m.Kubectl(tb.Context(), "delete", "pod", "--namespace="+Namespace, "--selector=app.kubernetes.io/component=node")
	testenv.Require(tb, err)
	testenv.Require(tb, m.Apply(tb.Context(), `
apiVersion: nodefit.io/v1alpha1
kind: DevicePolicy
metadata: {name: nic}
spec: {devices: [{pci: {vendors: ["8086"], devices: ["154c"]}}]}`))
	testenv.Require(tb, m.WaitForAllocatable(tb.Context(), NIC, 2))
	m.WaitForHeld(0)
	return m
}

// GuaranteedPod returns a pod that is bound to the node, and takes an exclusive CPU and a [NIC]. It limits its memory too, since only a
// pod of the QoS class Guaranteed gets exclusive CPUs.
func GuaranteedPod(name string) *corev1.Pod {
	pod := NewPod(name, corev1.ResourceCPU, NIC)
	pod.Spec.NodeName = NodeName
	pod.Spec.Containers[0].Resources.Limits[corev1.ResourceMemory] = resource.MustParse("64Mi")
	return pod
}

// Topology returns the node's NodeResourceTopology.
func (m *NUMAMachine) Topology() (*nrt.NodeResourceTopology, error) {
	topology := new(nrt.NodeResourceTopology)
	return topology, m.Client.Get(m.tb.Context(), client.ObjectKey{Name: NodeName}, topology)
}

// WaitForHeld waits until the topology shows that pods hold n CPUs and n of [NIC], and that the rest is available.
func (m *NUMAMachine) WaitForHeld(n int64) {
	m.tb.Helper()
	testenv.Eventually(m.tb, Timeout, func() error {
		topology, err := m.Topology()
		if err != nil {
			return err
		}
		available := map[string]int64{}
		for _, zone := range topology.Zones {
			for _, r := range zone.Resources {
				available[r.Name] += r.Available.Value()
			}
		}
		if available["cpu"] != m.CPUs-n || available[NIC] != 2-n {
			return fmt.Errorf("available: %v, want %d of cpu and %d of %s", available, m.CPUs-n, 2-n, NIC)
		}
		return nil
	})
}
