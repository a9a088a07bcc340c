package host

import (
	"encoding/binary"
	"errors"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/nodefit/nodefit/internal/text"
)

// maxAttribute is the most that sysfs gives for one attribute, with 64 KiB pages.
const maxAttribute = 64 << 10

// Reader reads sysfs, and tells what is absent from what failed. Something that does not
// exist is no error: the method only reports that it was not found. Any other failure is
// kept for [Reader.Err], so that the caller can go on to the next file and check once.
type Reader struct {
	Root Root
	// dir and fd are the open directory that names are relative to. At the top, dir is empty.
	dir string
	fd  int
	// err is shared with the Readers of subdirectories.
	err *error
}

// Reader returns a Reader that takes absolute paths.
func (r Root) Reader() Reader { return Reader{Root: r, fd: unix.AT_FDCWD, err: new(error)} }

// Err returns the first failure.
func (r Reader) Err() error { return *r.err }

// Fail records err as a failure, unless it is nil or only says that something is absent.
func (r Reader) Fail(err error) {
	if *r.err == nil && !IsAbsent(err) {
		*r.err = err
	}
}

// local returns the name to pass to a system call along with r.fd. At the top, name is a path on the host, and gets the prefix of the
// host's root: /sys/bus may become /host/sys/bus.
func (r Reader) local(name string) string {
	if r.dir == "" {
		return r.Root.Local(name)
	}
	return name
}

// path returns a name's full path on the host.
func (r Reader) path(name string) string { return path.Join(r.dir, name) }

// Open returns a Reader of the names in a directory, which the caller must close. It spares
// the kernel the long path to each attribute, which is much of the cost of a scan.
func (r Reader) Open(name string) (Reader, bool) {
	fd, err := unix.Openat(r.fd, r.local(name), unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		r.Fail(pathError("open", r.path(name), err))
		return Reader{}, false
	}
	return Reader{Root: r.Root, dir: r.path(name), fd: fd, err: r.err}, true
}

// Close closes the directory of a Reader that came from Open.
func (r Reader) Close() { _ = unix.Close(r.fd) }

// Has reports whether there is anything with a name.
func (r Reader) Has(name string) bool {
	return unix.Faccessat(r.fd, r.local(name), unix.F_OK, 0) == nil
}

// Text returns an attribute as valid UTF-8, without surrounding space. It may be empty.
func (r Reader) Text(name string) (string, bool) {
	data, op, err := readAt(r.fd, r.local(name), maxAttribute, true) // true says that a short read ends the file, as it does in sysfs.
	if err != nil && !IsAbsent(err) && !notApplicable(err) {
		r.Fail(pathError(op, r.path(name), err))
	}
	return strings.TrimSpace(strings.ToValidUTF8(string(data), "\ufffd")), err == nil
}

// notApplicable reports whether err is a driver's way to say that an attribute
// has no value just now, such as the speed of a link that is down.
func notApplicable(err error) bool {
	return errors.Is(err, unix.EINVAL) || errors.Is(err, unix.EOPNOTSUPP) || errors.Is(err, unix.ENXIO)
}

// Optional returns an attribute, or "" if it cannot be read. It records no failure.
func (r Reader) Optional(name string) string {
	value, _ := r.lenient().Text(name)
	return value
}

// lenient returns a copy of the Reader that keeps its failures to itself.
func (r Reader) lenient() Reader {
	r.err = new(error)
	return r
}

// Word returns an attribute that the kernel never leaves empty.
func (r Reader) Word(name string) (string, bool) {
	value, found := r.Text(name)
	if found && value == "" {
		r.Fail(fmt.Errorf("%s is empty", r.path(name)))
	}
	return value, value != ""
}

// Number returns a decimal attribute.
func (r Reader) Number(name string) (int, bool) {
	value, found := r.Word(name)
	n, err := strconv.Atoi(value)
	if found && err != nil {
		r.Fail(fmt.Errorf("%s has %.32q, which is not a number", r.path(name), value))
	}
	return n, err == nil
}

// hexID returns the digits of a vendor, product or class number.
func (r Reader) hexID(name string) (string, bool) {
	value, found := r.Word(name)
	return hexDigits(value), found
}

func hexDigits(id string) string { return strings.TrimPrefix(strings.ToLower(id), "0x") }

// buffers hold a symlink's target or a directory's records. They are pooled, since an array on the stack would make each new
// goroutine's stack grow.
var buffers = sync.Pool{New: func() any { return new([8192]byte) }}

// linkName returns the last element of a symlink's target, or "".
func (r Reader) linkName(name string) string {
	target := buffers.Get().(*[8192]byte)
	defer buffers.Put(target)
	n, err := unix.Readlinkat(r.fd, r.local(name), target[:])
	if err != nil {
		return ""
	}
	return path.Base(string(target[:n]))
}

// List returns the names in a directory, in natural order.
func (r Reader) List(name string) (names []string, found bool) {
	entries, found := r.entries(name)
	for _, entry := range entries {
		names = append(names, entry.name)
	}
	return names, found
}

type dirEntry struct {
	name  string
	inode uint64
	isDir bool
}

func hasEntry(entries []dirEntry, name string) bool {
	return slices.ContainsFunc(entries, func(e dirEntry) bool { return e.name == name })
}

// entries lists a directory in natural order.
func (r Reader) entries(name string) (entries []dirEntry, found bool) {
	dir, found := r.Open(name)
	if !found {
		return nil, false
	}
	defer dir.Close()
	entries, found = dir.ownEntries()
	slices.SortFunc(entries, func(a, b dirEntry) int { return text.CompareNatural(a.name, b.name) })
	return entries, found
}

// ownEntries lists the open directory, in no order. It works only once for each Open. It parses the kernel's records
// itself, since unix.ParseDirent drops their types and os.ReadDir costs several more system calls.
func (r Reader) ownEntries() (entries []dirEntry, found bool) {
	// A record is a linux_dirent64: the inode (8 bytes), a position (8), the record's length (2), the file's type (1), and its name.
	const lengthOffset, typeOffset, nameOffset, usualLength = 16, 18, 19, 32
	buffer := buffers.Get().(*[8192]byte)
	defer buffers.Put(buffer)
	for {
		n, err := unix.ReadDirent(r.fd, buffer[:])
		switch {
		case errors.Is(err, unix.EINTR):
			continue
		case err != nil:
			r.Fail(pathError("list", r.dir, err))
			return nil, false
		case n == 0:
			return entries, true
		}
		entries = slices.Grow(entries, n/usualLength)
		for rest := buffer[:n]; len(rest) > 0; {
			length := binary.NativeEndian.Uint16(rest[lengthOffset:])
			record := rest[:length]
			rest = rest[length:]
			if name := unix.ByteSliceToString(record[nameOffset:]); name != "." && name != ".." {
				entries = append(entries, dirEntry{name: name, inode: binary.NativeEndian.Uint64(record), isDir: record[typeOffset] == unix.DT_DIR})
			}
		}
	}
}

// File returns the content of the first of paths that can be read with [Root.ReadFile].
// A path that fails counts as a failure only if none can be read.
func (r Reader) File(limit int, paths ...string) (content string, found bool) {
	var errs []error
	for _, p := range paths {
		data, err := r.Root.ReadFile(p, limit)
		if err == nil {
			return string(data), true
		}
		errs = append(errs, err)
	}
	for _, err := range errs {
		r.Fail(err)
	}
	return "", false
}
