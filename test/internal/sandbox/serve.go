package sandbox

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/rpc"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"time"
)

// serve is the last stage of sandboxd, the helper program that makes the sandbox, and runs inside the namespaces. It runs programs for the
// caller, which is the test process, over net/rpc. It also forwards the caller's connections to the API server. It returns when the caller
// closes standard input. dir is the sandbox's temporary directory.
func serve(dir string) error {
	// This listener was opened outside the sandbox's network namespace, and handed down by the earlier stages.
	inherited := os.NewFile(forwardFD, "forward")
	outside, err := net.FileListener(inherited)
	if err := errors.Join(err, inherited.Close()); err != nil {
		return err
	}
	control, err := net.ListenUnix("unix", &net.UnixAddr{Name: filepath.Join(dir, controlSocket)})
	if err != nil {
		return err
	}
	// The caller may not be root. Others are kept out by the directory, which is the caller's, with mode 0700.
	if err := os.Chmod(control.Addr().String(), 0o666); err != nil {
		return err
	}
	server := rpc.NewServer()
	if err := server.RegisterName("Runner", &runner{dir: dir, daemons: map[string]func(){}}); err != nil {
		return err
	}
	go server.Accept(control)
	go forward(outside, net.JoinHostPort(Address, "443"))
	// The caller waits for this line, which tells it that the sandbox is ready and where to reach the API server.
	if _, err := fmt.Fprintln(os.Stdout, outside.Addr()); err != nil {
		return err
	}
	_, err = io.Copy(io.Discard, os.Stdin)
	return err
}

// forward proxies each connection from listener, which is outside the sandbox's network, to target inside it.
func forward(listener net.Listener, target string) {
	for {
		outer, err := listener.Accept()
		if err != nil {
			return
		}
		go func() {
			defer outer.Close()
			inner, err := new(net.Dialer).DialContext(context.Background(), "tcp", target)
			if err != nil {
				return
			}
			go func() {
				defer inner.Close()
				_, _ = io.Copy(inner, outer)
			}()
			_, _ = io.Copy(outer, inner)
		}()
	}
}

// A Command is a request to run a program to its end. It is exported for net/rpc.
type Command struct {
	Argv     []string
	Deadline time.Time
}

// runner holds the methods that a [Sandbox] calls.
type runner struct {
	dir string

	mu      sync.Mutex
	daemons map[string]func() // maps a daemon's name to a function that kills the daemon and waits for it
}

// Start runs a program in the background as a daemon, whose name is argv[0]. Its output goes to a log file.
func (r *runner) Start(argv []string, _ *struct{}) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	name := argv[0]
	if r.daemons[name] != nil {
		return fmt.Errorf("%s has been started already", name)
	}
	log, err := os.OpenFile(logFile(r.dir, name), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o644)
	if err != nil {
		return err
	}
	defer log.Close()
	cmd := exec.CommandContext(context.Background(), name, argv[1:]...)
	cmd.Stdout, cmd.Stderr = log, log
	cmd.Env = append(os.Environ(), "ETCD_UNSUPPORTED_ARCH="+runtime.GOARCH) // On some architectures, etcd starts only with this.
	if err := cmd.Start(); err != nil {
		return err
	}
	r.daemons[name] = func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	}
	return nil
}

func (r *runner) Kill(name string, _ *struct{}) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if kill := r.daemons[name]; kill != nil {
		kill()
		delete(r.daemons, name)
	}
	return nil
}

func (*runner) Exec(c Command, stdout *string) error {
	ctx, cancel := context.WithDeadline(context.Background(), c.Deadline)
	defer cancel()
	cmd := exec.CommandContext(ctx, c.Argv[0], c.Argv[1:]...)
	var stderr bytes.Buffer
	cmd.Stderr, cmd.WaitDelay = &stderr, time.Second
	out, err := cmd.Output()
	if err != nil {
		return fmt.Errorf("%s: %w: %s", strings.Join(c.Argv, " "), err, bytes.TrimSpace(stderr.Bytes()))
	}
	*stdout = string(out)
	return nil
}
