package live

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/nodefit/nodefit/plugin/internal/live/proc"
	"github.com/nodefit/nodefit/plugin/internal/live/rootfs"
)

var errHung = errors.New("the container's filesystem does not answer")

// interior changes what is inside a running container: it makes and removes device files, and sends udev events. It reaches the container's
// namespaces through the container's first process.
type interior struct {
	pid int
	// process is the container's first process, and init is the host's.
	process, init *proc.Process
	files         *rootfs.Container
	// edit is the latest change of the container's files, or nil. A container can make an edit hang for ever, as with a FUSE mount.
	edit *edit
}

// edit is a change of files, on a goroutine of its own.
type edit struct {
	deadline time.Time
	done     chan struct{}
	// These say why the edit could not enter the container, remove the stale files, or make the wanted ones. Read them only after done.
	enterErr, removeErr, putErr error
}

func openInterior(options Options, pid int) (*interior, error) {
	hostInit, err := proc.Open(options.ProcDir, 1)
	if errors.Is(err, proc.ErrExited) {
		return nil, fmt.Errorf("%s is not the host's /proc", options.ProcDir)
	}
	if err != nil {
		return nil, err
	}
	process, err := proc.Open(options.ProcDir, pid)
	if err != nil {
		hostInit.Close()
		return nil, err
	}
	files := &rootfs.Container{Process: process, Init: hostInit, TemporaryName: ".nodefit-" + options.Name}
	return &interior{pid: pid, process: process, init: hostInit, files: files}, nil
}

// close releases both processes. If an edit still uses them, that happens in the background once the edit ends.
func (in *interior) close() {
	release := func() {
		in.process.Close()
		in.init.Close()
	}
	if in.edit == nil {
		release()
		return
	}
	go func() {
		<-in.edit.done
		release()
	}()
}

// change changes the container's files, and then sends the container their udev events. It notes both in record, which lists what the
// plugin has given the container.
func (in *interior) change(ctx context.Context, target Target, record *record) error {
	if in.edit != nil { // An earlier edit may still hang, and only one may run at a time.
		if err := in.edit.wait(ctx); err != nil {
			return err
		}
	}
	// Record each path before making it, and drop a stale path from the record only after removing it. So a crash leaves no file that the
	// record lacks.
	stale := target.stalePaths(record.Paths)
	wanted := target.madePaths()
	record.Paths = sortedSet(slices.Concat(record.Paths, wanted))
	record.noteLosses(target) // A device that the container loses now will need an "add" event if it returns.
	if err := record.save(); err != nil {
		return err
	}

	in.edit = startEdit(in.files, stale, target)
	if err := in.edit.wait(ctx); err != nil {
		return err
	}
	if err := errors.Join(in.edit.enterErr, in.edit.removeErr); err != nil {
		return err
	}
	record.Paths = wanted // The stale paths are gone, even if a new file could not be made.
	if err := errors.Join(in.edit.putErr, record.save()); err != nil {
		return err
	}
	return in.announce(target, record)
}

// startEdit begins to remove the stale paths, and then to make the target's files.
func startEdit(files *rootfs.Container, stale []string, target Target) *edit {
	e := &edit{deadline: time.Now().Add(patience), done: make(chan struct{})}
	go func() {
		defer close(e.done)
		e.enterErr = files.Edit(func(tree *rootfs.Tree) error {
			e.removeErr = removeFiles(tree, stale)
			e.putErr = putFiles(tree, target)
			return nil
		})
	}()
	return e
}

// wait returns nil once the edit has ended, well or not. It returns errHung if ctx or the deadline comes first.
func (e *edit) wait(ctx context.Context) error {
	select {
	case <-e.done:
	case <-ctx.Done():
	case <-time.After(time.Until(e.deadline)):
	}
	// Check again, since select picks at random if the edit has ended and the time is up as well.
	select {
	case <-e.done:
		return nil
	default:
		return errHung
	}
}

func removeFiles(tree *rootfs.Tree, paths []string) error {
	var errs []error
	for _, path := range paths {
		errs = append(errs, tree.Remove(path))
	}
	return errors.Join(errs...)
}

// putFiles makes the wanted files and links, except where the container has a device file from somebody else.
func putFiles(tree *rootfs.Tree, target Target) error {
	foreign := target.foreignFiles()
	var errs []error
	for _, file := range target.Want {
		number, isForeign := foreign[file.Path]
		if isForeign && number != file.Number {
			errs = append(errs, fmt.Errorf("%s: the container has device %s there, from somebody else", file.Path, number))
			continue
		}
		if !isForeign {
			errs = append(errs, tree.PutDevice(file.Path, file.Number))
		}
		for _, link := range file.Links {
			if _, isForeign := foreign[link]; !isForeign {
				errs = append(errs, tree.PutLink(link, file.Path))
			}
		}
	}
	return errors.Join(errs...)
}
