package compat

import (
	"fmt"

	"github.com/nodefit/nodefit/mocks/fakehost"
	"github.com/nodefit/nodefit/test/internal/cluster"
)

// A holding is a policy with two devices, one of which a pod holds through the upgrade.
type holding struct {
	// name names the policy, its resource and the holder.
	name     string
	hardware hardware
	// given is how the holder gets its device, and offered is how the policy offers its devices by the time of the upgrade.
	given, offered route
}

// A route is how a pod gets a policy's device. Its value is the field of the policy that chooses it.
type route string

const (
	byResource   route = ""
	byFormerName route = "resourceName: " + formerResource
	byCDI        route = "cdi: true"
	byClaim      route = "api: DRA"
)

// formerResource is the resource of a policy that is renamed before the upgrade.
const formerResource = "nodefit.io/former"

// holdingsOf returns the holdings that a release can serve.
func holdingsOf(r release) []holding {
	holdings := []holding{
		{name: "path", hardware: plainFiles{}},
		{name: "glob", hardware: matchedFiles{}},
		{name: "stick", hardware: &sticks{bus: 1}},
		{name: "tty", hardware: boards{}},
		{name: "disk", hardware: disks{}},
	}
	if r == firstRelease {
		return holdings
	}
	return append(holdings,
		holding{name: "cdi", hardware: &sticks{bus: 3}, given: byCDI, offered: byCDI},
		holding{name: "claim", hardware: &sticks{bus: 4}, given: byClaim, offered: byClaim},
		// After these edits, only what the release has stored ties the holder to its hardware.
		holding{name: "renamed", hardware: &sticks{bus: 5}, given: byFormerName, offered: byResource},
		holding{name: "unclaimed", hardware: &sticks{bus: 6}, given: byClaim, offered: byResource},
	)
}

// allocatable is how many devices the Node counts: after an edit, the held one is withheld.
func (h holding) allocatable() int64 {
	if h.given != h.offered {
		return 1
	}
	return 2
}

func (h holding) policy(r route) string {
	return fmt.Sprintf(`
---
apiVersion: nodefit.io/v1alpha1
kind: DevicePolicy
metadata: {name: %s}
spec:
  devices: [%s]
  %s`, h.name, h.hardware.entries(), r)
}

// heldPath is where each pod has its device file.
const heldPath = "/dev/held"

// hardware is two devices of one kind.
type hardware interface {
	// entries selects them in a policy, and puts their files at heldPath.
	entries() string
	plug(m *cluster.Machine)
}

// swappable hardware can be plugged in again in the other order, so that each device gets the other's name and number.
type swappable interface {
	swap(m *cluster.Machine)
}

// localMajor is a major number that Linux keeps for local use, so no container has such a device file by default.
const localMajor = 240

type plainFiles struct{}

func (plainFiles) entries() string {
	return `{paths: [{path: /dev/one, containerPath: /dev/held}]}, {paths: [{path: /dev/two, containerPath: /dev/held}]}`
}

func (plainFiles) plug(m *cluster.Machine) {
	m.PlugNumberedFile("/dev/one", localMajor, 1)
	m.PlugNumberedFile("/dev/two", localMajor, 2)
}

type matchedFiles struct{}

func (matchedFiles) entries() string {
	return `{paths: [{path: "/dev/card*", containerPath: /dev/held}]}`
}

func (matchedFiles) plug(m *cluster.Machine) {
	m.PlugNumberedFile("/dev/card1", localMajor, 3)
	m.PlugNumberedFile("/dev/card2", localMajor, 4)
}

// boards are USB devices that a glob selects.
type boards struct{}

func (boards) entries() string { return `{paths: [{path: "/dev/ttyACM*", containerPath: /dev/held}]}` }

func (boards) plug(m *cluster.Machine) {
	for n := range uint32(2) {
		name := fmt.Sprint("ttyACM", n)
		m.PlugUSB(fakehost.USBDevice{
			Port: fmt.Sprint("2-", n+1), Vendor: "2341", Product: "0043", Serial: fmt.Sprint("BOARD", n),
			Interfaces: []fakehost.USBInterface{{Class: "02", Nodes: []fakehost.Node{{Dir: "tty/" + name, Name: name, Major: 166, Minor: n}}}},
		})
	}
}

// sticks are serial sticks on a USB bus of their own.
type sticks struct {
	bus                   uint32
	pullFirst, pullSecond func()
}

func (s *sticks) entries() string {
	return fmt.Sprintf(`{usb: {vendors: ["10c4"], serials: [A%[1]d, B%[1]d]}, expose: [tty], containerPath: /dev/held}`, s.bus)
}

func (s *sticks) plug(m *cluster.Machine) { s.plugAs(m, 2*s.bus, 2*s.bus+1) }

func (s *sticks) swap(m *cluster.Machine) {
	s.pullFirst()
	s.pullSecond()
	s.plugAs(m, 2*s.bus+1, 2*s.bus)
}

func (s *sticks) plugAs(m *cluster.Machine, firstTTY, secondTTY uint32) {
	s.pullFirst = m.PlugStick(fmt.Sprintf("%d-1", s.bus), fmt.Sprint("A", s.bus), firstTTY)
	s.pullSecond = m.PlugStick(fmt.Sprintf("%d-2", s.bus), fmt.Sprint("B", s.bus), secondTTY)
}

// disks are sda and sdb. The first release made their IDs from those letters.
type disks struct{}

func (disks) entries() string { return `{paths: [{path: "/dev/sd?", containerPath: /dev/held}]}` }

func (d disks) plug(m *cluster.Machine) { d.plugAs(m, 0, 1) }

func (d disks) swap(m *cluster.Machine) {
	m.Host.Unplug(cluster.SATAController)
	d.plugAs(m, 1, 0)
}

func (disks) plugAs(m *cluster.Machine, firstLetter, secondLetter uint32) {
	// A solid-state disk would give the Node a label, which would rightly go while both are unplugged.
	m.PlugDisk(0, fakehost.Disk{Index: firstLetter, WWID: "naa.5000c5000000aa01", Rotational: true})
	m.PlugDisk(1, fakehost.Disk{Index: secondLetter, WWID: "naa.5000c5000000aa02", Rotational: true})
}
