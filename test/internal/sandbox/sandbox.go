// Package sandbox runs programs as root in throw-away network, mount, PID, UTS, IPC and cgroup namespaces, where they
// can act as if they owned the machine and change nothing on it.
//
// The caller needs no privileges. It starts sandboxd, through sudo if need be, which becomes three processes:
//
//	supervise  stays outside; makes the cgroups, and removes them and the directory at the end
//	init       is PID 1 inside; sets up the mounts and reaps orphans. The kernel kills all others when it exits
//	serve      runs programs for the caller, until its standard input, a pipe from the caller, closes
//
// So the sandbox ends with its caller, however that ends.
package sandbox

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/rpc"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"time"
)

const (
	// Hostname is the sandbox's host name.
	Hostname = "node1"
	// Address is bound to the sandbox's loopback interface. It is the first of 10.96.0.0/24, where pods look for the
	// API server, so that they reach it without kube-proxy.
	Address = "10.96.0.1"

	controlSocket = "control.sock"
	sudoTimeout   = 2 * time.Minute
	execTimeout   = 5 * time.Minute
)

// ErrNotPermitted means that this user, or this machine, cannot make a sandbox.
var ErrNotPermitted = errors.New("not permitted")

// A Sandbox is a running set of namespaces.
type Sandbox struct {
	// Dir has the same path inside and out, and is removed by Close. Inside, Dir/bin comes first in PATH.
	Dir string
	// Forward is a loopback address outside that leads to port 443 of Address inside.
	Forward string

	control *rpc.Client
	stop    func() error
}

// New starts a sandbox. sandboxd is the path of that program, and programs maps the names that commands inside go by
// to their paths. One of them must be busybox.
func New(ctx context.Context, sandboxd string, programs map[string]string) (*Sandbox, error) {
	if err := Authorize(ctx); err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "nodefit-cluster-")
	if err != nil {
		return nil, err
	}
	s := &Sandbox{Dir: dir}
	if err := s.link(programs); err != nil {
		return nil, errors.Join(err, os.RemoveAll(dir))
	}
	argv := []string{sandboxd, stageSupervise, dir}
	if os.Geteuid() != 0 {
		argv = append([]string{"sudo", "--non-interactive"}, argv...)
	}
	if err := s.launch(ctx, argv); err != nil {
		return nil, errors.Join(err, os.RemoveAll(dir))
	}
	return s, nil
}

// prompting keeps tests that run side by side from asking for a password at once.
var prompting sync.Mutex

// Authorize checks that this user can become root, and lets sudo ask for a password. New does so too.
func Authorize(ctx context.Context) error {
	if os.Geteuid() == 0 {
		return nil
	}
	prompting.Lock()
	defer prompting.Unlock()
	ctx, cancel := context.WithTimeout(ctx, sudoTimeout)
	defer cancel()
	// With no terminal to ask at, sudo fails at once.
	const prompt = "nodefit's test cluster needs root for its namespaces. Password for %p: "
	if out, err := exec.CommandContext(ctx, "sudo", "--prompt", prompt, "true").CombinedOutput(); err != nil {
		return fmt.Errorf("%w: %s", ErrNotPermitted, cmp.Or(string(bytes.TrimSpace(out)), err.Error()))
	}
	return nil
}

// link makes a symlink in Dir/bin for each program.
func (s *Sandbox) link(programs map[string]string) error {
	for name, path := range programs {
		link := filepath.Join(s.Dir, "bin", name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(link), 0o755), os.Symlink(path, link)); err != nil {
			return err
		}
	}
	return nil
}

// launch starts sandboxd, and connects to it. The pipe to its standard input is the sandbox's lifeline: when that closes, the sandbox ends.
func (s *Sandbox) launch(ctx context.Context, argv []string) error {
	// Killing the supervisor would skip its clean-up. So if ctx ends during the launch, that closes the lifeline instead.
	cmd := exec.CommandContext(context.WithoutCancel(ctx), argv[0], argv[1:]...)
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	lifeline, err := cmd.StdinPipe()
	if err != nil {
		return err
	}
	stdout, err := cmd.StdoutPipe()
	if err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	s.stop = sync.OnceValue(func() error {
		_ = lifeline.Close()
		if err := cmd.Wait(); err != nil {
			if cmd.ProcessState.ExitCode() == exitNotPermitted {
				err = ErrNotPermitted
			}
			return fmt.Errorf("sandboxd: %w: %s", err, bytes.TrimSpace(stderr.Bytes()))
		}
		return nil
	})
	stopWatchingContext := context.AfterFunc(ctx, func() { _ = lifeline.Close() })
	defer stopWatchingContext()
	if err := s.connect(stdout); err != nil {
		if cause := s.stop(); cause != nil { // If sandboxd has failed, its own error says more.
			return cause
		}
		return errors.Join(ctx.Err(), err)
	}
	return nil
}

// connect waits for the one line that sandboxd prints once it is serving, which is the address for Forward. It then dials the control
// socket.
func (s *Sandbox) connect(stdout io.Reader) error {
	line, err := bufio.NewReader(stdout).ReadString('\n')
	if err != nil {
		return fmt.Errorf("wait for sandboxd: %w", err)
	}
	s.Forward = strings.TrimSpace(line)
	s.control, err = rpc.Dial("unix", filepath.Join(s.Dir, controlSocket))
	return err
}

// Close kills everything inside, and returns once the cgroups and Dir are gone.
func (s *Sandbox) Close() error {
	_ = s.control.Close()
	return s.stop()
}

// Start runs a daemon inside. argv[0] is its name for Kill and LogFile, and its output is appended to [Sandbox.LogFile].
func (s *Sandbox) Start(ctx context.Context, argv ...string) error {
	return s.call(ctx, "Start", argv, nil)
}

// Kill ends a daemon as a crash would, and waits for it to exit. Its children live on.
func (s *Sandbox) Kill(ctx context.Context, name string) error {
	return s.call(ctx, "Kill", name, nil)
}

// LogFile returns the path of a daemon's output.
func (s *Sandbox) LogFile(name string) string { return logFile(s.Dir, name) }

func logFile(dir, name string) string { return filepath.Join(dir, filepath.Base(name)+".log") }

// Exec runs a command inside and returns its standard output.
func (s *Sandbox) Exec(ctx context.Context, argv ...string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, execTimeout)
	defer cancel()
	deadline, _ := ctx.Deadline()
	var stdout string
	if err := s.call(ctx, "Exec", Command{Argv: argv, Deadline: deadline}, &stdout); err != nil {
		return "", err
	}
	return stdout, nil
}

func (s *Sandbox) call(ctx context.Context, method string, args, reply any) error {
	select {
	case call := <-s.control.Go("Runner."+method, args, reply, nil).Done:
		return call.Error
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
