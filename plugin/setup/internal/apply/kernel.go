package apply

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"strings"
	"syscall"

	"github.com/nodefit/nodefit/plugin/internal/host"
)

// Kernel has the only two calls through which this package changes the host. Either may block without limit.
type Kernel interface {
	// Write writes to an attribute in the host's sysfs, or to a sysctl.
	Write(path, value string) error
	LoadModule(name string) error
}

// HostKernel is the real kernel. Root is the directory under which this process finds the host's files.
type HostKernel struct{ Root host.Root }

// Write implements [Kernel].
func (k HostKernel) Write(path, value string) error {
	file, err := os.OpenFile(k.Root.Local(path), os.O_WRONLY|os.O_TRUNC, 0)
	if err == nil {
		_, err = file.WriteString(value + "\n")
		err = errors.Join(err, file.Close())
	}
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		return failure.Err // The caller names the path as the host knows it.
	}
	return err
}

// LoadModule runs the host's own modprobe, under the host's root. Only that modprobe knows the module's dependencies, its
// compression, and the options in modprobe.d.
func (k HostKernel) LoadModule(name string) error {
	// This sysctl holds the path of the host's modprobe, in at most 4096 bytes.
	configured, _ := k.Root.Reader().File(4096, "/proc/sys/kernel/modprobe")
	modprobe := cmp.Or(strings.TrimSpace(configured), "/sbin/modprobe")
	command := &exec.Cmd{Path: modprobe, Args: []string{modprobe, "--", name}, Dir: "/", Env: []string{"PATH=/usr/sbin:/usr/bin:/sbin:/bin"}}
	if k.Root != "/" {
		command.SysProcAttr = &syscall.SysProcAttr{Chroot: string(k.Root)}
	}
	output, err := command.CombinedOutput()
	if err == nil {
		return nil
	}
	if message := bytes.TrimSpace(output); len(message) > 0 {
		return fmt.Errorf("%s: %s", modprobe, message)
	}
	return fmt.Errorf("%s: %w", modprobe, err)
}
