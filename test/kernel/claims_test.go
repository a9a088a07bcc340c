package kernel

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"

	"github.com/nodefit/nodefit/test/internal/cluster"
	"github.com/nodefit/nodefit/test/internal/guest"
)

// claimingPod returns a pod that is not root, and that has a claim of its own.
func (m *machine) claimingPod(template *resourcev1.ResourceClaimTemplate, script string) *corev1.Pod {
	m.t.Helper()
	m.must(m.cluster.Client.Create(m.ctx, template))
	m.t.Cleanup(func() { m.must(m.cluster.Client.Delete(m.ctx, template)) })
	pod := newPod(template.Name, script)
	pod.Spec.SecurityContext = &corev1.PodSecurityContext{RunAsUser: new(int64(1234))}
	cluster.UseClaimTemplate(&pod.Spec, template.Name)
	return pod
}

// claimStick serves sticks through DRA, and runs a pod that claims one of them by its serial number.
func (m *machine) claimStick(wanted guest.Stick, served ...guest.Stick) {
	m.t.Helper()
	serials := string(wanted)
	for _, stick := range served {
		serials += ", " + string(stick)
	}
	m.policy("sticks", "api: DRA, "+bySerial(guest.Stick(serials)))
	m.create(m.claimingPod(cluster.NewClaimTemplate("claimed", cluster.Request("sticks", "serial", string(wanted))), writeOnce))
}

func testAClaimForASerialWritesToThatStickAcrossAReplug(t *testing.T) {
	m := newMachine(t)
	const wanted, other guest.Stick = "WANTED", "ANOTHER"
	m.plugAs(other, 1, tty0)
	m.plugAs(wanted, 2, tty1)
	m.claimStick(wanted, other)
	m.waitForWrites(wanted, "claimed", 1)
	claimed := m.running("claimed")

	m.unplug(wanted, other)
	m.plugAs(wanted, 1, tty0)
	m.plugAs(other, 2, tty1)
	m.waitForFile("sticks", tty0)
	m.waitForStick(claimed, tty0)
	m.crash("claimed")
	m.waitForWrites(wanted, "claimed", 2)
	m.requireNoWrites(other)
}

func TestAClaimGetsAVFAndADiskFromOneNUMANode(t *testing.T) {
	m := newMachine(t)
	near, far := m.addVFs(guest.NICs[0], 1, "vfio-pci")[0], m.addVFs(guest.NICs[1], 1, "vfio-pci")[0]
	m.policy("vfs", "api: DRA, devices: [{pci: {drivers: [vfio-pci]}}]")
	m.policy("nvme", "api: DRA, devices: [{block: {serials: ["+guest.NVMeSerial+"]}, containerPath: /dev/disk}]")
	m.waitForHealthy("vfs", near, far)

	// The claim prefers the far VF, so that only its constraint can get it the near one.
	preferred := cluster.Request("vfs", "id", far).Exactly
	both := cluster.NewClaimTemplate("aligned", cluster.Request("nvme"), resourcev1.DeviceRequest{Name: "vf", FirstAvailable: []resourcev1.DeviceSubRequest{
		{Name: "far", DeviceClassName: preferred.DeviceClassName, Selectors: preferred.Selectors}, {Name: "any", DeviceClassName: preferred.DeviceClassName},
	}})
	both.Spec.Spec.Devices.Constraints = []resourcev1.DeviceConstraint{{MatchAttribute: new(resourcev1.FullyQualifiedName("resource.kubernetes.io/numaNode"))}}
	m.create(m.claimingPod(both, `head -c 512 /dev/disk >/dev/null && true <>$(ls /dev/vfio/[0-9]*) && echo $PCI_RESOURCE_NODEFIT_IO_VFS; exec sleep 1d`))
	if got := m.output("aligned"); got != near {
		t.Errorf("the pod printed %q, want the VF %s", got, near)
	}
}
