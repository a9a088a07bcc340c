package kernel

import (
	"flag"
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodefit/nodefit/test/internal/guest"
)

var swaps = flag.Int("swaps", 4, "how often two sticks swap their numbers under two writing pods")

// stickOf returns the stick that is meant for an app.
func stickOf(app string) guest.Stick { return guest.Stick(strings.ToUpper(app)) }

// waitForEvent waits until a pod has an Event with a reason.
func (m *machine) waitForEvent(pod, reason string) {
	m.t.Helper()
	m.eventually(func() error {
		var events corev1.EventList
		m.must(m.cluster.Client.List(m.ctx, &events, client.MatchingFields{"involvedObject.name": pod, "reason": reason}))
		if len(events.Items) == 0 {
			return fmt.Errorf("the pod %s has no Event %s", pod, reason)
		}
		return nil
	})
}

func testRunningContainersFollowTheirSticks(t *testing.T) {
	m := newMachine(t)
	runc, crun, userns := newPod("runc", writeForever), newPod("crun", writeForever), newPod("userns", writeForever)
	crun.Spec.RuntimeClassName = new(guest.Crun)
	crun.Spec.SecurityContext = &corev1.PodSecurityContext{RunAsUser: new(int64(1234))}
	userns.Spec.HostUsers, userns.Spec.HostNetwork = new(false), false
	pods, ttys := []*corev1.Pod{runc, crun, userns}, []string{tty0, tty1, tty2}
	for i, pod := range pods {
		m.plugAs(stickOf(pod.Name), i+1, ttys[i])
		m.policy(pod.Name, bySerial(stickOf(pod.Name)))
		m.create(pod)
	}
	var holders []container
	for i, pod := range pods {
		holders = append(holders, m.running(pod.Name))
		m.waitForWrites(stickOf(pod.Name), pod.Name, 1)
		m.requireStick(holders[i], ttys[i])
	}

	t.Log("The sticks go.")
	for _, c := range holders {
		m.unplug(stickOf(c.app))
	}
	for _, c := range holders {
		m.waitForNoStick(c)
		m.waitForEvent(c.app, "DeviceLost")
	}

	t.Log("Each returns with the port and the number of another.")
	holders = []container{holders[1], holders[2], holders[0]}
	for i, c := range holders {
		m.plugAs(stickOf(c.app), i+1, ttys[i])
	}
	for i, c := range holders {
		m.waitForStick(c, ttys[i])
		m.waitForMoreWrites(stickOf(c.app), c.app)
		m.waitForEvent(c.app, "DeviceReturned")
	}

	t.Log("systemd sets each cgroup's rules anew.")
	m.shell("systemctl daemon-reload")
	for i, c := range holders {
		m.requireStick(c, ttys[i])
		m.waitForMoreWrites(stickOf(c.app), c.app)
	}

	t.Logf("The sticks of crun and runc swap %d times.", *swaps)
	first, last := holders[0], holders[2]
	for range *swaps {
		m.unplug(stickOf(first.app), stickOf(last.app))
		first, last = last, first // The plugin has until USB has enumerated the next stick.
		m.plugAs(stickOf(first.app), 1, tty0)
		m.plugAs(stickOf(last.app), 3, tty2)
		m.waitForMoreWrites(stickOf(first.app), first.app)
		m.waitForMoreWrites(stickOf(last.app), last.app)
	}
	m.requireStick(first, tty0)
	m.requireStick(last, tty2)
	for _, c := range holders {
		m.waitForMoreWrites(stickOf(c.app), c.app)
		if now := m.running(c.app); now != c {
			t.Errorf("the container of %s has restarted", c.app)
		}
	}
}

// libusbPod returns a pod that is not root, and runs testdata/reopen.c with the guest's libraries.
func libusbPod(name, vendor string) *corev1.Pod {
	pod := newPod(name, "exec /usr/lib/x86_64-linux-gnu/ld-linux-x86-64.so.2 "+reopenPath+" "+vendor)
	pod.Spec.HostNetwork = false // It would hear the host's own udev.
	pod.Spec.RestartPolicy = corev1.RestartPolicyNever
	pod.Spec.SecurityContext = &corev1.PodSecurityContext{RunAsUser: new(int64(1234))}
	pod.Spec.Volumes = []corev1.Volume{{Name: "usr", VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: "/usr"}}}}
	pod.Spec.Containers[0].VolumeMounts = []corev1.VolumeMount{{Name: "usr", MountPath: "/usr", ReadOnly: true}}
	return pod
}

// waitForLog waits until a pod has printed just this.
func (m *machine) waitForLog(pod, want string) {
	m.t.Helper()
	m.eventually(func() error {
		got := m.kubectl("logs", pod)
		if !strings.HasPrefix(want, got) {
			m.t.Fatalf("the pod %s has printed %q, want %q", pod, got, want)
		}
		if got != want {
			return fmt.Errorf("the pod %s has printed only %q, want %q", pod, got, want)
		}
		return nil
	})
}

func testALibusbProgramFollowsResetsAndNewFirmware(t *testing.T) {
	m := newMachine(t)
	const vendor, serial, modem0, modem1 = "18d1", "PHONE", "/dev/ttyACM0", "/dev/ttyACM1"
	one, two := map[string]string{modem0: modem0}, map[string]string{modem0: modem0, modem1: modem1}
	t.Cleanup(func() { m.must(m.guest.UnplugGadget(m.ctx)) })
	m.must(m.guest.PlugGadget(m.ctx, guest.Gadget{Vendor: vendor, Product: "4ee7", Serial: serial, Modems: 1}))
	m.policy("phone", "udev: true, devices: [{usb: {vendors: ['"+vendor+"'], products: ['4ee7']}}]")
	m.create(libusbPod("phone", vendor))
	phone := m.running("phone")
	log := "opened 4ee7 PHONE\n"
	m.waitForLog("phone", log)
	m.must(m.checkTTYs(phone, modems, one))

	for _, step := range []struct {
		name, product string
		files         map[string]string
	}{
		{"It resets.", "4ee7", one},
		{"It gains a file.", "4ee7", two},
		{"It loses that file, as a product that the policy does not name.", "4ee0", one},
	} {
		t.Log(step.name)
		m.must(m.guest.UnplugGadget(m.ctx))
		m.must(m.guest.PlugGadget(m.ctx, guest.Gadget{Vendor: vendor, Product: step.product, Serial: serial, Modems: len(step.files)}))
		log += "left\nopened " + step.product + " PHONE\n"
		m.waitForLog("phone", log)
		m.eventually(func() error { return m.checkTTYs(phone, modems, step.files) })
	}
}
