package live

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/nodefit/nodefit/plugin/internal/cri"
	"github.com/nodefit/nodefit/plugin/internal/host"
	"github.com/nodefit/nodefit/plugin/internal/live/bpf"
	"github.com/nodefit/nodefit/plugin/internal/live/cgroup"
)

func TestReplug(t *testing.T) {
	for _, variant := range []struct {
		name   string
		change func(*pod)
	}{
		{"plain", func(*pod) {}},
		{"user namespace", func(p *pod) { p.userNamespace = true }},
		{"child cgroup", func(p *pod) { p.childCgroup = true }},
	} {
		t.Run(variant.name, func(t *testing.T) {
			onBothVersions(t, func(t *testing.T, n *node) {
				p := withA()
				variant.change(&p)
				c := n.start(p)
				c.set(tty("/dev/tty0", numberA))
				c.has("tty0 201 666")
				same(t, "the record of an unchanged container", c.note(), "")

				c.set()
				c.reaches()
				c.has()

				for _, number := range []host.Number{numberB, numberC, numberA} {
					c.set(tty("/dev/tty0", number))
					c.reaches(number)
					c.has(fmt.Sprintf("tty0 %d 666", number.Minor))
					same(t, "the file opens", c.opens("/dev/tty0", unix.O_RDWR), true)
				}

				c.set(tty("/dev/bus/usb/001/007", numberB))
				c.reaches(numberB)
				c.has("bus/usb/001/007 202 666")
			})
		})
	}
}

func TestPermissionsFollowTheDevice(t *testing.T) {
	onBothVersions(t, func(t *testing.T, n *node) {
		c := n.start(withA())
		for _, number := range []host.Number{numberA, numberB} {
			for _, permissions := range []string{"r", "rwm", "w", "rw"} {
				c.set(File{Path: "/dev/tty0", Number: number, Permissions: permissions})
				access := cgroup.ParseAccess(permissions)
				same(t, "reading with "+permissions, c.opens("/dev/tty0", unix.O_RDONLY), access&cgroup.Read != 0)
				same(t, "writing with "+permissions, c.opens("/dev/tty0", unix.O_WRONLY), access&cgroup.Write != 0)
				same(t, "both with "+permissions, c.opens("/dev/tty0", unix.O_RDWR), access&cgroup.ReadWrite == cgroup.ReadWrite)
			}
		}
	})
}

func TestRulesOfOthersStay(t *testing.T) {
	onBothVersions(t, func(t *testing.T, n *node) {
		c := n.start(pod{
			given:   []cri.Device{{Path: "/dev/tty0", Number: numberA}, {Path: "/dev/sink", Number: null}},
			foreign: []cri.Device{{Path: "/dev/theirs", Number: numberA}},
		})
		n.restrict(c.cgroup, cgroup.Rules{null: cgroup.Full, numberA: cgroup.ReadWrite, numberB: cgroup.ReadWrite})
		c.set(tty("/dev/tty1", numberB), tty("/dev/tty2", numberC))
		c.reaches(numberA, numberB, numberC)
		c.set()
		c.reaches(numberA, numberB)
		c.has("theirs 201 600")

		if c.attempt(tty("/dev/theirs", numberC)).Err == nil {
			t.Error("no error for a path that another device has")
		}
		c.has("theirs 201 600")
	})
}

func TestTwoPluginsShareAContainer(t *testing.T) {
	onBothVersions(t, func(_ *testing.T, n *node) {
		c := n.start(pod{})
		as := func(name string, want ...File) {
			n.options.Name = name
			c.set(want...)
		}
		as("00000002", tty("/dev/a", numberA))
		as("00000003", tty("/dev/b", numberB))
		as("00000002", tty("/dev/a", numberC))
		c.reaches(numberB, numberC)
		as("00000003")
		c.reaches(numberC)
		c.has("a 203 666")
	})
}

func TestWildcardThatCannotBeDenied(t *testing.T) {
	n := newNode(t, false)
	c := n.start(withA())
	write(t, c.cgroup+"/devices.allow", "c 1:* rw")
	if result := c.attempt(); result.Err == nil || !slices.Contains(result.Numbers, numberA) {
		t.Errorf("got %+v, want an error and the number", result)
	}
}

func TestDenialIsLiftedBesideAnUnreadableFilter(t *testing.T) {
	n := newNode(t, true)
	c := n.start(pod{given: []cri.Device{{Path: "/dev/tty0", Number: numberA}, {Path: "/dev/tty1", Number: numberB}}})
	allowByAdding, err := bpf.Load("unreadable", bpf.Code{
		{Op: unix.BPF_ALU64 | unix.BPF_MOV}, {Op: unix.BPF_ALU64 | unix.BPF_ADD, Constant: 1}, {Op: unix.BPF_JMP | unix.BPF_EXIT},
	})
	must(t, err)
	defer allowByAdding.Close()
	dir, _ := n.attached(c.cgroup)
	must(t, allowByAdding.Attach(dir, nil))

	if result := c.attempt(tty("/dev/tty1", numberB)); !errors.Is(result.Err, bpf.ErrUnreadable) {
		t.Errorf("got %+v", result)
	}
	c.reaches(numberB)
	c.set(tty("/dev/tty0", numberA), tty("/dev/tty1", numberB))
	c.reaches(numberA, numberB)
}

func TestNothingGrows(t *testing.T) {
	onBothVersions(t, func(t *testing.T, n *node) {
		c := n.start(withA())
		size := func() (total int) {
			if n.unified {
				_, programs := n.attached(c.cgroup)
				for _, program := range programs {
					total += len(program.Code)
				}
			} else {
				list, err := os.ReadFile(c.cgroup + "/devices.list")
				must(t, err)
				total = len(list)
			}
			return total + len(c.note())
		}
		var first int
		for minor := uint32(100); minor < 170; minor++ {
			file := tty(fmt.Sprint("/dev/tty", minor), host.Number{Type: host.Char, Major: 1, Minor: minor})
			file.Event = []string{"DEVPATH=/devices" + file.Path}
			c.set(file)
			if first == 0 {
				first = size()
			}
		}
		same(t, "the size of the rules and the record", size(), first)
		c.has("tty169 169 666")
	})
}

func TestDenialNeedsNoRoomInTheRecord(t *testing.T) {
	c := anyNode(t).start(withA())
	file := tty("/dev/tty1", numberB)
	for i := range 8000 {
		file.Links = append(file.Links, fmt.Sprint("/dev/link", i))
	}
	if c.attempt(file).Err == nil {
		t.Error("no error for more than a record can hold")
	}
	c.reaches(numberB)
	c.set()
	c.reaches()
	c.has()
}
