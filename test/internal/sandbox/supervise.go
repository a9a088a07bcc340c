package sandbox

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
)

// sandboxd runs in three stages, each a process that starts the next: supervise stays outside and cleans up, init is PID 1 of the new
// namespaces, and serve is its child.
const (
	stageSupervise = "supervise"
	stageInit      = "init"
	stageServe     = "serve"

	exitNotPermitted = 77 // EX_NOPERM
	forwardFD        = 3  // the descriptor of the listener that serve forwards to the API server; each stage hands it to the next
)

// Main runs one stage of sandboxd, and returns its exit status.
func Main(args []string) int {
	err := runStage(args)
	if err == nil {
		return 0
	}
	fmt.Fprintln(os.Stderr, err)
	exit, exited := errors.AsType[*exec.ExitError](err)
	nextStageWasRefused := exited && exit.ExitCode() == exitNotPermitted
	if errors.Is(err, fs.ErrPermission) || errors.Is(err, syscall.EROFS) || nextStageWasRefused {
		return exitNotPermitted
	}
	return 1
}

func runStage(args []string) error {
	// The directory is removed as root at the end, so accept only one that New made.
	if len(args) != 2 || !strings.HasPrefix(filepath.Base(args[1]), "nodefit-cluster-") {
		return errors.New("sandboxd is started by package sandbox, not by hand")
	}
	stage, dir := args[0], args[1]
	switch {
	case stage == stageSupervise:
		return supervise(dir)
	case stage == stageInit && os.Getpid() == 1:
		return runInit(dir)
	case stage == stageServe && os.Getppid() == 1:
		return serve(dir)
	default:
		return fmt.Errorf("cannot run the stage %q here", stage)
	}
}

// supervise makes the sandbox's cgroups, and runs the stage init in new namespaces. When init ends, or on a signal, it removes the cgroups
// and dir.
func supervise(dir string) (err error) {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT)
	defer stop()
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()

	cgroups, err := findCgroups(filepath.Base(dir))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, cgroups.remove()) }()
	if err := cgroups.create(); err != nil {
		return err
	}

	// Listen here, in the machine's network namespace, so that the test can connect from outside the sandbox.
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		return err
	}
	defer listener.Close()
	forward, err := listener.File()
	if err != nil {
		return err
	}
	defer forward.Close()

	cmd := stageCommand(ctx, stageInit, dir, forward)
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Setsid: true,
		Cloneflags: syscall.CLONE_NEWNET | syscall.CLONE_NEWNS | syscall.CLONE_NEWPID |
			syscall.CLONE_NEWUTS | syscall.CLONE_NEWIPC,
	}
	if err := cmd.Run(); err != nil && ctx.Err() == nil {
		return fmt.Errorf("run init in new namespaces: %w", err)
	}
	return nil
}

// stageCommand returns the command that runs this program again as another stage. The file forward becomes its descriptor forwardFD.
func stageCommand(ctx context.Context, stage, dir string, forward *os.File) *exec.Cmd {
	cmd := exec.CommandContext(ctx, "/proc/self/exe", stage, dir)
	cmd.Args[0], cmd.Dir = "sandboxd", dir
	cmd.Stdin, cmd.Stdout, cmd.Stderr, cmd.ExtraFiles = os.Stdin, os.Stdout, os.Stderr, []*os.File{forward}
	// Pass on none of the caller's environment: a proxy setting, say, would not work inside.
	cmd.Env = []string{
		"PATH=" + filepath.Join(dir, "bin") + ":/usr/sbin:/usr/bin:/sbin:/bin",
		"HOME=" + dir,
	}
	return cmd
}
