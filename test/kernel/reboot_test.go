package kernel

import (
	"testing"

	"github.com/nodefit/nodefit/test/internal/guest"
)

// plugInReverse plugs two sticks in so that they swap names at the next boot, which numbers them by port.
func (m *machine) plugInReverse(own, other guest.Stick) {
	m.t.Helper()
	m.plugAs(own, 2, tty0)
	m.plugAs(other, 1, tty1)
}

func (m *machine) rebootAndRenumber(own guest.Stick) {
	m.t.Helper()
	m.must(m.guest.Reboot(m.ctx))
	m.must(m.guest.Await(m.ctx, "test -c "+tty1+" && udevadm settle"))
	file, err := m.guest.DeviceFile(m.ctx, own)
	m.must(err)
	if file != tty1 {
		m.t.Fatalf("the stick %s is %s, and the test needs it to be %s", own, file, tty1)
	}
}

func TestReplacePodsRecoversFromAReboot(t *testing.T) {
	m := newMachine(t)
	const own, other guest.Stick = "DEPLOYED", "BESIDE1"
	m.plugInReverse(own, other)
	m.policy("deployed", bySerial(own))
	m.deploy(newPod("deployed", writeOnce))
	m.waitForWrites(own, "deployed", 1)

	m.rebootAndRenumber(own)
	m.waitForWrites(own, "deployed", 2)
	m.waitForPod("deployed", isRunning) // The pods that failed admission have been deleted.
	m.requireNoWrites(other)
}
