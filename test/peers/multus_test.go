package peers

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodefit/nodefit/api/v1alpha1"
	"github.com/nodefit/nodefit/internal/testing/testenv"
	"github.com/nodefit/nodefit/test/internal/cluster"
	"github.com/nodefit/nodefit/test/internal/guest"
	"github.com/nodefit/nodefit/test/internal/sandbox"
)

// sriov is the resource of deployment/examples/sriov.yaml.
const sriov = "nodefit.io/sriov"

const vfNetwork = `
apiVersion: k8s.cni.cncf.io/v1
kind: NetworkAttachmentDefinition
metadata:
  name: vfs
  annotations: {k8s.v1.cni.cncf.io/resourceName: ` + sriov + `}
spec:
  config: '{"cniVersion": "1.0.0", "name": "vfs", "type": "sriov", "ipam": {"type": "host-local", "subnet": "192.0.2.0/24"}}'`

// TestMultus gives each of the guest's two NICs one VF, so that the pods' traffic crosses the cable between them.
func TestMultus(t *testing.T) {
	c, g := startGuestWithMultus(t)
	ctx := t.Context()
	for _, nic := range guest.NICs {
		_, err := g.Shell(ctx, "cd "+nic.SysPath()+"; ip link set $(ls net) up; echo 1 >sriov_numvfs; udevadm settle")
		testenv.Require(t, err)
	}
	policy := replace(t, testenv.ReadFile(t, "deployment/examples/sriov.yaml"), "ixgbevf", "igbvf")
	testenv.Require(t, c.Apply(ctx, policy+"---"+vfNetwork))
	awaitVFs(t, c, 0)

	t.Log("Two pods reach each other through their VFs, which stay healthy outside the host's network namespace.")
	server := createOnVF(t, c, "server", "mkdir /www; echo hello >/www/index.html; exec httpd -f -p 8080 -h /www")
	first := createOnVF(t, c, "first", "exec sleep 1d")
	address := awaitAttachment(t, c, server)
	awaitAttachment(t, c, first)
	awaitPage(t, c, first, address)
	awaitVFs(t, c, 2)

	t.Log("A VF goes back to the host, and on to another pod.")
	testenv.Require(t, c.Client.Delete(ctx, first))
	awaitVFs(t, c, 1)
	second := createOnVF(t, c, "second", "exec sleep 1d")
	awaitAttachment(t, c, second)
	awaitPage(t, c, second, address)
}

func startGuestWithMultus(t *testing.T) (*cluster.Cluster, *guest.Guest) {
	t.Helper()
	files := map[string]string{
		"/opt/cni/bin/multus":           peer(t, "multus"),
		"/opt/cni/bin/sriov":            peer(t, "sriov"),
		"/etc/cni/net.d/00-multus.conf": "testdata/multus.conf",
		"/etc/cni/multus.kubeconfig":    "testdata/multus.kubeconfig",
	}
	c, ctx := cluster.ForTest(t, cluster.Options{}), t.Context()
	kubectl(t, c, "apply", "--filename=testdata/multus-crd.yaml")
	startPeer(t, c, "kubectl", "proxy", "--kubeconfig="+c.NodeKubeconfig(), "--address="+sandbox.Address, "--accept-hosts="+sandbox.Address)
	testenv.Require(t, c.Install(ctx, "--values=../kernel/testdata/values.yaml", "--set=setup.enabled=false"))
	image, err := cluster.NodefitImage(ctx)
	testenv.Require(t, err)
	delete(image.Files, "/nodefit-controller") // It runs on the other node, and would be slow to unpack.
	g, err := guest.New(ctx, c, guest.Options{Images: []cluster.Image{image}, Files: files})
	testenv.Require(t, err)
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(g.Describe(context.Background()))
		}
	})
	return c, g
}

// awaitVFs waits until the guest reports two healthy VFs, of which pods hold so many.
func awaitVFs(t *testing.T, c *cluster.Cluster, held int) {
	t.Helper()
	testenv.Eventually(t, guest.Timeout, func() error {
		var report v1alpha1.NodeDevices
		if err := c.Client.Get(t.Context(), client.ObjectKey{Name: guest.NodeName}, &report); err != nil {
			return err
		}
		var healthy, holders int
		for _, resource := range report.Status.Resources {
			for _, device := range resource.Devices {
				if device.Healthy && device.Losses == 0 {
					healthy++
				}
				holders += len(device.Holders)
			}
		}
		if healthy != 2 || holders != held {
			return fmt.Errorf("want 2 healthy VFs that were never lost, and %d holders, in %+v", held, report.Status)
		}
		return nil
	})
}

func createOnVF(t *testing.T, c *cluster.Cluster, name, script string) *corev1.Pod {
	t.Helper()
	pod := cluster.NewPod(name, sriov)
	pod.Annotations = map[string]string{"k8s.v1.cni.cncf.io/networks": "vfs"}
	pod.Spec.Containers[0].Command = []string{"sh", "-c", script}
	testenv.Require(t, c.Client.Create(t.Context(), pod))
	return pod
}

// An attachment is a network in the status that Multus gives a pod.
type attachment struct {
	IPs []string
	// DeviceInfo is from the file that the plugin has written.
	DeviceInfo struct {
		PCI struct {
			Address string `json:"pci-address"`
		}
	} `json:"device-info"`
}

// awaitAttachment waits until a pod runs, and returns the IP address of its VF. The plugin, Multus and the kernel must agree on the VF.
func awaitAttachment(t *testing.T, c *cluster.Cluster, pod *corev1.Pod) string {
	t.Helper()
	testenv.Eventually(t, guest.Timeout, func() error { return c.WaitForPhase(t.Context(), pod, corev1.PodRunning) })
	status := pod.Annotations["k8s.v1.cni.cncf.io/network-status"]
	var networks []attachment
	if err := json.Unmarshal([]byte(status), &networks); err != nil || len(networks) != 2 || len(networks[1].IPs) != 1 {
		t.Fatalf("%s has the networks %q, want the default one and a VF with an address: %v", pod.Name, status, err)
	}
	vf := networks[1]
	out, err := c.Shell(t.Context(), pod, "echo $PCIDEVICE_NODEFIT_IO_SRIOV $(basename $(readlink /sys/class/net/net1/device))")
	testenv.Require(t, err)
	if want := vf.DeviceInfo.PCI.Address; strings.TrimSpace(out) != want+" "+want {
		t.Fatalf("the variable and the interface of %s have the addresses %q, and Multus has %q", pod.Name, out, want)
	}
	return vf.IPs[0]
}

// awaitPage waits until a pod has fetched the server's page, by a route through its VF.
func awaitPage(t *testing.T, c *cluster.Cluster, pod *corev1.Pod, address string) {
	t.Helper()
	testenv.Eventually(t, guest.Timeout, func() error {
		out, err := c.Shell(t.Context(), pod, fmt.Sprintf("ip route get %[1]s; timeout 20 wget -qO- http://%[1]s:8080", address))
		if err == nil && (!strings.Contains(out, "dev net1") || !strings.Contains(out, "hello")) {
			return fmt.Errorf("%s got %q", pod.Name, out)
		}
		return err
	})
}
