package kernel

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/nodefit/nodefit/api/v1alpha1"
	"github.com/nodefit/nodefit/test/internal/guest"
)

func testAPodUsesDisksAGPUAndCameras(t *testing.T) {
	m := newMachine(t)
	// Each instance of vivid is a platform device with one capture device, and one media device.
	m.shell("modprobe vivid n_devs=2 node_types=0x1,0x1; udevadm settle")
	m.policy("nvme", "devices: [{block: {transports: [nvme], serials: ["+guest.NVMeSerial+"]}, containerPath: /dev/data}], deviceEnv: {SERIAL: Serial}")
	m.policy("flash", "devices: [{usb: {serials: ["+guest.USBDiskSerial+"]}, expose: [storage]}]")
	m.policy("gpu", "devices: [{pci: {addresses: ['"+guest.GPU+"']}, expose: [render]}], deviceEnv: {GPU: Path}")
	m.policy("cameras", "devices: [{paths: [{path: '/dev/video*'}, {path: '/dev/media*'}]}]")
	healthy := func(n int) func(v1alpha1.Resource) bool {
		return func(r v1alpha1.Resource) bool { return len(healthyIDs(r)) == n }
	}
	if disk := m.waitForResource("nvme", healthy(1)).Devices[0]; !slices.Equal(disk.NUMA, []int32{0}) {
		t.Errorf("the NVMe disk is on the NUMA nodes %v, want 0", disk.NUMA)
	}
	for _, camera := range m.waitForResource("cameras", healthy(2)).Devices {
		// A media device is directly below its parent, and a video device below its class directory.
		parents := m.shell(fmt.Sprintf("realpath /sys/dev/char/%d:%d/../.. /sys/dev/char/%d:%d/..",
			camera.Nodes[0].Major, camera.Nodes[0].Minor, camera.Nodes[1].Major, camera.Nodes[1].Minor))
		if both := strings.Fields(parents); both[0] != both[1] {
			t.Errorf("%s pairs the files of %q", camera.ID, both)
		}
	}

	pod := newPod("nvme", `set -e
		for file in $GPU /dev/video0 /dev/video1 /dev/media0 /dev/media1; do test -c $file; true <>$file; done
		test ! -e /dev/dri/card0
		for file in /dev/video0 /dev/video1; do test $(dd if=$file bs=1024 count=1 2>/dev/null | wc -c) = 1024; done
		echo $SERIAL | dd of=/dev/data conv=sync,fsync
		echo $GPU | dd of=/dev/sda conv=sync,fsync
		exec sleep 1d`)
	for name, count := range map[corev1.ResourceName]string{"nodefit.io/flash": "1", "nodefit.io/gpu": "1", "nodefit.io/cameras": "2"} {
		pod.Spec.Containers[0].Resources.Limits[name] = resource.MustParse(count)
	}
	m.create(pod)
	m.eventually(func() error {
		got := strings.Fields(m.shell("for disk in nvme0n1 sda; do head -c 32 /dev/$disk | tr -d '\\0'; done"))
		if want := []string{guest.NVMeSerial, "/dev/dri/renderD128"}; !slices.Equal(got, want) {
			return fmt.Errorf("the disks start with %q, want %q", got, want)
		}
		return nil
	})
}
