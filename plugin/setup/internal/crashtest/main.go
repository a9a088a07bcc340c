// Command crashtest is nodefit-setup, except that it kills itself after its first change to the host. It is only for
// test/kernel, which runs it again and again to interrupt the program between every two writes.
package main

import (
	"context"
	"io"
	"os"
	"sync"
	"syscall"

	"github.com/nodefit/nodefit/internal/program"
	"github.com/nodefit/nodefit/plugin/setup/internal/apply"
	"github.com/nodefit/nodefit/plugin/setup/internal/engine"
)

func main() { os.Exit(program.Main("crashtest", run)) }

func run(ctx context.Context, args []string, stdout, stderr io.Writer) error {
	options, err := engine.ParseFlags(args, stdout, stderr)
	if err != nil {
		return err
	}
	options.Kernel = &fatalKernel{Kernel: options.Kernel}
	return engine.Run(ctx, options)
}

// fatalKernel makes the first write and then kills the process. Any other write blocks until the process is dead.
type fatalKernel struct {
	apply.Kernel
	first sync.Once
}

func (k *fatalKernel) Write(path, value string) error {
	k.first.Do(func() {
		_ = k.Kernel.Write(path, value) // The next run finds out how it went.
		_ = syscall.Kill(os.Getpid(), syscall.SIGKILL)
	})
	select {}
}
