package events

import (
	"context"
	"errors"
	"os"

	"golang.org/x/sys/unix"

	"github.com/nodefit/nodefit/plugin/internal/host"
)

const (
	// maxMessage is several times the size of a uevent or a link's announcement.
	maxMessage = 16 << 10
	// queueSize is the receive buffer that is asked for. The kernel gives no more than net.core.rmem_max.
	queueSize = 1 << 20
)

// socket is a subscription to netlink multicast groups.
type socket struct {
	name     string
	protocol int
	groups   uint32
	filter   []unix.SockFilter
	// classify returns the parts of the host that a message may have changed, as a set of bits. It returns 0 for a message to ignore.
	classify func(message []byte) host.Change

	file *os.File // set by open
}

func (s *socket) open() error {
	fd, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_RAW|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, s.protocol)
	if err != nil {
		return os.NewSyscallError("socket", err)
	}
	// Ignore failures here, since both options only save work.
	_ = unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_RCVBUF, queueSize)
	if len(s.filter) > 0 {
		_ = unix.SetsockoptSockFprog(fd, unix.SOL_SOCKET, unix.SO_ATTACH_FILTER,
			&unix.SockFprog{Len: uint16(len(s.filter)), Filter: &s.filter[0]})
	}
	if err := unix.Bind(fd, &unix.SockaddrNetlink{Family: unix.AF_NETLINK, Groups: s.groups}); err != nil {
		_ = unix.Close(fd)
		return os.NewSyscallError("bind", err)
	}
	s.file = os.NewFile(uintptr(fd), s.name)
	return nil
}

// listen sends the change that each message stands for, until ctx ends or the socket fails. It closes the socket.
func (s *socket) listen(ctx context.Context, changes chan<- host.Change) error {
	defer s.file.Close()
	stop := context.AfterFunc(ctx, func() { _ = s.file.Close() }) // Closing it ends the wait below.
	defer stop()
	conn, err := s.file.SyscallConn()
	if err != nil {
		return err
	}
	buffer := make([]byte, maxMessage)
	var failure error
	// Read calls the function each time that there are messages, until it returns true.
	err = conn.Read(func(fd uintptr) (done bool) {
		failure = s.drain(ctx, int(fd), buffer, changes)
		return failure != nil || ctx.Err() != nil
	})
	return errors.Join(err, failure)
}

// drain sends the changes of the messages in the socket's queue, until that is empty or ctx ends.
func (s *socket) drain(ctx context.Context, fd int, buffer []byte, changes chan<- host.Change) error {
	overflowed := false
	for ctx.Err() == nil {
		change, err := s.receive(fd, buffer)
		switch {
		case errors.Is(err, unix.ENOBUFS):
			// Messages were lost. The kernel says so once, but goes on dropping messages until the queue is empty. So report
			// ChangeAll only when it is empty.
			overflowed = true
		case errors.Is(err, unix.EAGAIN) && overflowed:
			change, overflowed = host.ChangeAll, false
		case errors.Is(err, unix.EAGAIN):
			return nil
		case err != nil && !errors.Is(err, unix.EINTR):
			return os.NewSyscallError("recvfrom", err)
		}
		if change != 0 {
			select {
			case changes <- change:
			case <-ctx.Done():
			}
		}
	}
	return nil
}

// receive returns the change that the next message stands for. It ignores messages that are not the kernel's.
func (s *socket) receive(fd int, buffer []byte) (host.Change, error) {
	size, from, err := unix.Recvfrom(fd, buffer, unix.MSG_TRUNC) // With MSG_TRUNC, size is the message's full size, even if it did not fit.
	if err != nil {
		return 0, err
	}
	if sender, ok := from.(*unix.SockaddrNetlink); !ok || sender.Pid != 0 { // Only the kernel has port 0.
		return 0, nil
	}
	if size > len(buffer) { // The message was cut off, so it could mean anything.
		return host.ChangeAll, nil
	}
	return s.classify(buffer[:size]), nil
}
