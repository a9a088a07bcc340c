package proc

import (
	"fmt"
	"os"
	"runtime"

	"golang.org/x/sys/unix"
)

// OnSpareThread runs work on a thread that ends with it, so work may change the thread's namespaces, umask and user.
func OnSpareThread(work func() error) error {
	done := make(chan error)
	go func() {
		runtime.LockOSThread()              // When a goroutine ends without unlocking, Go ends its thread too.
		if unix.Gettid() != unix.Getpid() { // Only the main thread has the process's ID.
			done <- work()
			return
		}
		// Never use the main thread: it does not end, and /proc/self shows its namespaces. Keeping it locked here forces work onto another
		// thread.
		defer runtime.UnlockOSThread()
		done <- OnSpareThread(work)
	}()
	return <-done
}

// Enter moves the calling thread, which must be a spare one, into a namespace.
func Enter(namespace *os.File) error {
	// A thread that shares its root and umask with others cannot change its mount namespace.
	if err := unix.Unshare(unix.CLONE_FS); err != nil {
		return os.NewSyscallError("unshare", err)
	}
	if err := unix.Setns(int(namespace.Fd()), 0); err != nil { // 0 accepts any kind of namespace.
		return fmt.Errorf("enter %s: %w", namespace.Name(), err)
	}
	return nil
}
