package live

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/godbus/dbus/v5"

	"github.com/nodefit/nodefit/plugin/internal/host"
	"github.com/nodefit/nodefit/plugin/internal/live/bpf"
	"github.com/nodefit/nodefit/plugin/internal/live/cgroup"
	"github.com/nodefit/nodefit/plugin/internal/live/systemd"
)

// fakeSystemd manages one scope, and applies its DeviceAllow to the kernel as systemd does. The test's goroutine runs it.
type fakeSystemd struct {
	*tenant
	calls chan call
	list  systemd.List
	pins  []struct{ Kind, Path string }
	// program is the one that it has attached.
	program *bpf.Program
}

type call struct {
	*dbus.Message
	conn net.Conn
}

func (n *node) startUnderSystemd() *fakeSystemd {
	p := withA()
	p.systemd = true
	s := &fakeSystemd{tenant: n.start(p), calls: make(chan call, 16)}
	s.list = systemd.List{{Device: "/dev/char/1:3", Permissions: "rwm"}, {Device: "/dev/char/1:201", Permissions: "rw"}}
	socket := fmt.Sprintf("/proc/%d/root/run/systemd/private", n.init.pid())
	must(n.tb, os.MkdirAll(filepath.Dir(socket), 0o755))
	listener, err := net.Listen("unix", socket)
	must(n.tb, err)
	n.tb.Cleanup(func() { listener.Close() })
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go s.read(conn)
		}
	}()
	return s
}

func (s *fakeSystemd) read(conn net.Conn) {
	defer conn.Close()
	in := bufio.NewReader(conn)
	for _, answer := range []string{"REJECTED EXTERNAL\r\n", "OK 0123456789abcdef0123456789abcdef\r\n", ""} {
		if _, err := in.ReadString('\n'); err != nil {
			return
		}
		fmt.Fprint(conn, answer)
	}
	for {
		message, err := dbus.DecodeMessage(in)
		if err != nil {
			return
		}
		s.calls <- call{message, conn}
	}
}

func (c call) sets() bool { return c.Headers[dbus.FieldMember].Value() == "SetUnitProperties" }

func (s *fakeSystemd) answer(c call) {
	reply := dbus.Message{Type: dbus.TypeMethodReply, Headers: map[dbus.HeaderField]dbus.Variant{dbus.FieldReplySerial: dbus.MakeVariant(c.Serial())}}
	switch {
	case c.sets():
		s.setProperties(c)
	case c.Body[1] == "DeviceAllow":
		reply.Body = []any{dbus.MakeVariant(s.list)}
	default:
		reply.Body = []any{dbus.MakeVariant(s.pins)}
	}
	if reply.Body != nil {
		same(s.tb, "the object", c.Headers[dbus.FieldPath].Value(), any(dbus.ObjectPath("/org/freedesktop/systemd1/unit/cri_2dc1_2escope")))
		reply.Headers[dbus.FieldSignature] = dbus.MakeVariant(dbus.SignatureOf(reply.Body...))
	}
	must(s.tb, reply.EncodeTo(c.conn, binary.LittleEndian))
}

func (s *fakeSystemd) setProperties(c call) {
	same(s.tb, "the unit", c.Body[0], "cri-c1.scope")
	for _, property := range c.Body[2].([][]any) {
		var list systemd.List
		must(s.tb, property[1].(dbus.Variant).Store(&list))
		if len(list) == 0 {
			s.list = nil
		}
		s.list = append(s.list, list...)
	}
	s.reload()
}

func (s *fakeSystemd) reload() {
	rules := cgroup.Rules{}
	for _, entry := range s.list {
		number := host.Number{Type: host.Char}
		_, err := fmt.Sscanf(entry.Device, "/dev/char/%d:%d", &number.Major, &number.Minor)
		must(s.tb, err)
		rules[number] |= cgroup.ParseAccess(entry.Permissions)
	}
	if !s.node.unified {
		s.node.restrict(s.cgroup, rules)
		return
	}
	dir, _ := s.node.attached(s.cgroup)
	program := s.node.load(rules)
	must(s.tb, program.Attach(dir, nil))
	if s.program != nil {
		must(s.tb, s.program.Detach(dir)) // This fails if the plugin has replaced it.
	}
	s.program = program
}

// set is like the tenant's, with systemd answering.
func (s *fakeSystemd) set(want ...File) {
	s.tb.Helper()
	done := make(chan Result)
	go func() { done <- s.attempt(want...) }()
	for {
		select {
		case c := <-s.calls:
			s.answer(c)
		case result := <-done:
			must(s.tb, result.Err)
			return
		}
	}
}

func TestChangesSurviveAReload(t *testing.T) {
	onBothVersions(t, func(t *testing.T, n *node) {
		s := n.startUnderSystemd()
		for _, number := range []host.Number{numberB, numberC, numberA, numberB} {
			s.set(tty("/dev/tty0", number))
			s.reaches(number)
			s.reload()
			s.reaches(number)
		}
		s.set()
		s.reload()
		s.reaches()
		same(t, "DeviceAllow", s.list, systemd.List{{Device: "/dev/char/1:3", Permissions: "rwm"}})
	})
}

func TestGrantOfAnotherSurvivesSystemdAndAKill(t *testing.T) {
	onBothVersions(t, func(_ *testing.T, n *node) {
		s := n.startUnderSystemd()
		n.restrict(s.cgroup, cgroup.Rules{null: cgroup.Full, numberA: cgroup.ReadWrite, numberC: cgroup.ReadWrite})
		plugin := startPlugin(n.tb)
		plugin.send(s.request(tty("/dev/tty0", numberB)))
		s.answer(<-s.calls)
		pending := <-s.calls
		s.reaches(numberC) // The denial has not waited.
		plugin.kill()
		s.setProperties(pending)

		s.set(tty("/dev/tty0", numberB))
		s.reaches(numberB, numberC)
		s.set()
		s.reaches(numberC)
	})
}

func TestSilentSystemdHoldsUpNoDenial(t *testing.T) {
	n := anyNode(t)
	s := n.startUnderSystemd()
	s.set(tty("/dev/tty0", numberA), tty("/dev/tty1", numberB))
	keeper, _ := n.run()
	start := time.Now()
	keeper.Set([]Target{s.target(tty("/dev/tty1", numberB))})
	<-s.calls
	keeper.Set([]Target{s.target()})
	<-s.calls
	s.reaches()
	if time.Since(start) >= patience {
		t.Error("the denial has waited for systemd")
	}
}

func TestPinnedProgramIsPatchedToo(t *testing.T) {
	n := newNode(t, true)
	s := n.startUnderSystemd()
	s.list, s.pins = nil, []struct{ Kind, Path string }{{"device", "/sys/fs/bpf/scope"}}
	n.init.do(request{Op: "bpffs", Path: "/sys/fs/bpf"})
	pin := filepath.Join(n.options.ProcDir, "1/root/sys/fs/bpf/scope")
	_, programs := n.attached(s.cgroup)
	must(t, programs[0].Pin(pin))

	for _, number := range []host.Number{numberB, numberC} {
		s.set(tty("/dev/tty1", numberA), tty("/dev/tty0", number))
		s.reaches(numberA, number)
		pinned, err := bpf.Pinned(pin)
		must(t, err)
		pinned.Close()
		_, programs = n.attached(s.cgroup)
		same(t, "the attached programs", len(programs), 1)
		same(t, "the pinned program", pinned.ID, programs[0].ID)
	}
	same(t, "DeviceAllow", s.list, nil)
}
