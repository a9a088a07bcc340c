package soak

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/nodefit/nodefit/mocks/fakehost"
)

const (
	hubStick   stick = 0 // belongs to a Deployment; the others move between two resources
	linkPrefix       = "/dev/serial/by-id/stick-"
)

func (s stick) product() string { return fmt.Sprintf("ea6%d", s) }

// link returns the name that udev gives to the stick's device file.
func (s stick) link() string { return fmt.Sprint(linkPrefix, int(s)) }

func anyStick(r *rand.Rand) stick { return stick(r.IntN(sticks)) }

// A socket is where a stick is plugged in.
type socket struct {
	port string
	tty  number
	pull func()
}

// plug plugs a stick in, unless it is. As in the kernel, it gets the lowest free number.
func (s *soak) plug(r *rand.Rand, which stick) {
	if s.plugged[which] != nil {
		return
	}
	at := &socket{port: anonymousPort}
	for slices.ContainsFunc(s.plugged[:], func(o *socket) bool { return o != nil && o.tty == at.tty }) {
		at.tty++
	}
	for which != anonymous {
		at.port = fmt.Sprint("1-", 1+r.IntN(sticks))
		if !slices.ContainsFunc(s.plugged[:], func(o *socket) bool { return o != nil && o.port == at.port }) {
			break
		}
	}
	device := fakehost.SerialStick(at.port, which.serial(), uint32(at.tty))
	device.Product, device.Interfaces[0].Nodes[0].Major = which.product(), major
	s.history.begin(which, at.tty, time.Now())
	at.pull = s.PlugUSB(device)
	s.Host.Link(which.link(), fmt.Sprint("/dev/ttyUSB", at.tty))
	s.plugged[which] = at
	s.note("plugged %s into %s as ttyUSB%d", which.id(), at.port, at.tty)
}

// pull pulls a stick, if it is plugged in.
func (s *soak) pull(which stick) {
	if at := s.plugged[which]; at != nil {
		s.history.leave(which, time.Now())
		at.pull()
		s.Host.Remove(which.link())
		s.history.end(which, time.Now())
		s.plugged[which] = nil
		s.note("pulled %s", which.id())
	}
}

func (s *soak) plugStick(r *rand.Rand) error {
	order := r.Perm(sticks)
	which := stick(order[max(0, slices.IndexFunc(order, func(i int) bool { return s.plugged[i] == nil }))])
	s.pull(which) // This happens only if all sticks are plugged in.
	s.plug(r, which)
	return nil
}

func (s *soak) pullStick(r *rand.Rand) error {
	which := anyStick(r)
	s.plug(r, which) // A stick that was unplugged is plugged in briefly, like one with a loose contact.
	s.pull(which)
	return nil
}

// swapSticks makes two sticks come back in either order, so often under each other's names and numbers.
func (s *soak) swapSticks(r *rand.Rand) error {
	pair := r.Perm(sticks)[:2]
	for _, i := range pair {
		s.pull(stick(i))
	}
	for _, i := range pair {
		s.plug(r, stick(i))
	}
	return nil
}

// rotateSticks passes each stick's number to another. All must be plugged in.
func (s *soak) rotateSticks(r *rand.Rand) {
	var byNumber [sticks]stick
	for which := range stick(sticks) {
		byNumber[s.plugged[which].tty] = which
		s.pull(which)
	}
	for n := range sticks {
		s.plug(r, byNumber[(n+1)%sticks])
	}
}
