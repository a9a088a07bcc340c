package live

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

// helperVariable makes the test binary a process that does what it is told on its standard input.
// Such processes play the host's init, the containers, and a plugin that can be killed.
const helperVariable = "LIVE_TEST_HELPER"

func init() {
	if os.Getenv(helperVariable) != "" {
		runtime.LockOSThread() // /proc/PID shows the namespaces of the main thread.
	}
}

func TestMain(m *testing.M) {
	if os.Getenv(helperVariable) != "" {
		serve()
		return
	}
	m.Run()
}

type request struct {
	Op           string
	Path, Source string
	Flags        int
	Options      Options
	Target       Target
}

type response struct {
	Errno  syscall.Errno
	Error  string
	Events []received
}

// received is a message from udev's netlink group.
type received struct {
	UID  uint32
	Data []byte
}

func serve() {
	var s server
	requests, responses := json.NewDecoder(os.Stdin), json.NewEncoder(os.Stdout)
	for {
		var r request
		if requests.Decode(&r) != nil {
			return
		}
		s.response = response{}
		if err := s.do(r); err != nil {
			s.response.Error = err.Error()
			s.response.Errno, _ = errors.AsType[syscall.Errno](err)
		}
		if responses.Encode(s.response) != nil {
			return
		}
	}
}

type server struct {
	monitor  int
	response response
}

func (s *server) do(r request) error {
	switch r.Op {
	case "private":
		return unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, "")
	case "tmpfs":
		return errors.Join(os.MkdirAll(r.Path, 0o755), unix.Mount("tmpfs", r.Path, "tmpfs", 0, "mode=755"))
	case "bpffs":
		return errors.Join(os.MkdirAll(r.Path, 0o755), unix.Mount("bpf", r.Path, "bpf", 0, ""))
	case "bind":
		return bind(r.Source, r.Path)
	case "fuse":
		return mountSilentFUSE(r.Path)
	case "pivot":
		return errors.Join(os.Chdir(r.Path), unix.PivotRoot(".", "."), unix.Unmount(".", unix.MNT_DETACH))
	case "chroot":
		return unix.Chroot(r.Path)
	case "unshare":
		return unix.Unshare(r.Flags)
	case "open":
		fd, err := unix.Open(r.Path, r.Flags|unix.O_NONBLOCK, 0)
		unix.Close(fd)
		return err
	case "end first thread":
		_, _, errno := unix.RawSyscall(unix.SYS_EXIT, 0, 0, 0)
		return errno
	case "listen":
		return s.listen()
	case "receive":
		return s.receive()
	case "apply":
		return (&container{options: r.Options}).apply(context.Background(), r.Target).Err
	}
	return fmt.Errorf("no such operation: %s", r.Op)
}

func bind(source, path string) error {
	info, err := os.Stat(source)
	if err != nil {
		return err
	}
	if info.IsDir() {
		err = os.MkdirAll(path, 0o755)
	} else {
		err = os.WriteFile(path, nil, 0o600)
	}
	return errors.Join(err, unix.Mount(source, path, "", unix.MS_BIND, ""))
}

// mountSilentFUSE mounts a filesystem that never answers. Its descriptor is the first extra file.
func mountSilentFUSE(path string) error {
	return unix.Mount("silent", path, "fuse", 0, "fd=3,rootmode=40000,user_id=0,group_id=0,allow_other")
}

func (s *server) listen() (err error) {
	if s.monitor, err = unix.Socket(unix.AF_NETLINK, unix.SOCK_RAW|unix.SOCK_NONBLOCK, unix.NETLINK_KOBJECT_UEVENT); err != nil {
		return err
	}
	return errors.Join(unix.SetsockoptInt(s.monitor, unix.SOL_SOCKET, unix.SO_PASSCRED, 1),
		unix.Bind(s.monitor, &unix.SockaddrNetlink{Family: unix.AF_NETLINK, Groups: 2}))
}

func (s *server) receive() error {
	for {
		data, control := make([]byte, 4096), make([]byte, 64)
		size, controlSize, _, _, err := unix.Recvmsg(s.monitor, data, control, 0)
		if errors.Is(err, unix.EAGAIN) {
			return nil
		}
		if err != nil {
			return err
		}
		messages, err := unix.ParseSocketControlMessage(control[:controlSize])
		if err != nil {
			return err
		}
		sender, err := unix.ParseUnixCredentials(&messages[0])
		if err != nil {
			return err
		}
		s.response.Events = append(s.response.Events, received{sender.Uid, data[:size]})
	}
}

// helper is the test's end of such a process.
type helper struct {
	tb        testing.TB
	cmd       *exec.Cmd
	requests  *json.Encoder
	responses *json.Decoder
}

func startHelper(tb testing.TB, attributes *syscall.SysProcAttr, files ...*os.File) (*helper, error) {
	cmd := exec.Command("/proc/self/exe")
	cmd.Env, cmd.Dir = append(os.Environ(), helperVariable+"=1", "GOMAXPROCS=1"), "/"
	cmd.Stderr, cmd.SysProcAttr, cmd.ExtraFiles = os.Stderr, attributes, files
	in, inErr := cmd.StdinPipe()
	out, outErr := cmd.StdoutPipe()
	if err := errors.Join(inErr, outErr, cmd.Start()); err != nil {
		return nil, err
	}
	h := &helper{tb, cmd, json.NewEncoder(in), json.NewDecoder(out)}
	tb.Cleanup(h.kill)
	return h, nil
}

func (h *helper) pid() int { return h.cmd.Process.Pid }

func (h *helper) kill() {
	_ = h.cmd.Process.Kill() // It may have been killed before.
	_ = h.cmd.Wait()
}

func (h *helper) send(r request) {
	h.tb.Helper()
	must(h.tb, h.requests.Encode(r))
}

func (h *helper) try(r request) response {
	h.tb.Helper()
	h.send(r)
	var answer response
	must(h.tb, h.responses.Decode(&answer))
	return answer
}

func (h *helper) do(r request) response {
	h.tb.Helper()
	answer := h.try(r)
	if answer.Error != "" {
		h.tb.Fatalf("%s %s: %s", r.Op, r.Path, answer.Error)
	}
	return answer
}

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}
