package bpf

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"
)

// maxAttached is the kernel's limit on programs of one type for one cgroup.
const maxAttached = 64

// Program is a device filter in the kernel.
type Program struct {
	ID   uint32
	Name string
	// Code is read back from the kernel, whose verifier may have changed it. It is empty if the kernel hides it.
	Code Code

	fd int
}

// Close closes the program's descriptor. It does not detach or unpin the program.
func (p *Program) Close() { unix.Close(p.fd) }

// call makes a bpf(2) call. attr mirrors the command's part of union bpf_attr, with blank fields for what is not used. The name says
// what the command does, for an error.
func call[Attr any](name string, command uintptr, attr *Attr) (int, error) {
	for {
		result, _, errno := unix.Syscall(unix.SYS_BPF, command, uintptr(unsafe.Pointer(attr)), unsafe.Sizeof(*attr))
		switch errno {
		case 0:
			return int(result), nil
		case unix.EAGAIN, unix.EINTR: // Try again: the verifier gives up when a signal arrives.
		default:
			return 0, fmt.Errorf("%s a device filter: %w", name, errno)
		}
	}
}

// address keeps the garbage collector from moving what p points to, and returns its address in the 64 bits that bpf(2) takes.
func address[T any](pinner *runtime.Pinner, p *T) uint64 {
	pinner.Pin(p)
	return uint64(uintptr(unsafe.Pointer(p)))
}

// Load hands code to the kernel.
func Load(name string, code Code) (*Program, error) {
	var pinner runtime.Pinner
	defer pinner.Unpin()
	attr := struct {
		kind, count   uint32
		code, license uint64
		_             [24]byte
		name          [unix.BPF_OBJ_NAME_LEN]byte
	}{
		kind: unix.BPF_PROG_TYPE_CGROUP_DEVICE, count: uint32(len(code)),
		code: address(&pinner, &code[0]), license: address(&pinner, new(byte)), // The licence is an empty C string.
	}
	copy(attr.name[:len(attr.name)-1], name)
	fd, err := call("load", unix.BPF_PROG_LOAD, &attr)
	if err != nil {
		return nil, err
	}
	return describe(fd)
}

// info is the start of struct bpf_prog_info.
type info struct {
	_, id       uint32
	_           [12]byte
	codeSize    uint32
	_, codeAddr uint64
	_           [24]byte
	name        [unix.BPF_OBJ_NAME_LEN]byte
}

func (i *info) read(fd int) error {
	var pinner runtime.Pinner
	defer pinner.Unpin()
	attr := struct {
		fd, size uint32
		info     uint64
	}{uint32(fd), uint32(unsafe.Sizeof(*i)), address(&pinner, i)}
	_, err := call("read", unix.BPF_OBJ_GET_INFO_BY_FD, &attr)
	return err
}

// describe reads the program that a descriptor stands for. The result owns the descriptor, which is closed on an error.
func describe(fd int) (*Program, error) {
	var header info // The first read gives the code's size, and the second one the code.
	if err := header.read(fd); err != nil {
		unix.Close(fd)
		return nil, err
	}
	program := &Program{ID: header.id, Name: unix.ByteSliceToString(header.name[:]), fd: fd}
	if header.codeSize == 0 {
		return program, nil
	}
	var pinner runtime.Pinner
	defer pinner.Unpin()
	code := make(Code, uintptr(header.codeSize)/unsafe.Sizeof(Instruction{}))
	body := info{codeSize: header.codeSize, codeAddr: address(&pinner, &code[0])}
	if err := body.read(fd); err != nil {
		unix.Close(fd)
		return nil, err
	}
	if body.codeAddr != 0 { // The kernel clears the address if it hides the code.
		program.Code = code.asWritten() // This leaves out the instructions that the kernel has added.
	}
	return program, nil
}

// Attached returns the filters of a cgroup, without those of its ancestors.
func Attached(cgroup *os.File) ([]*Program, error) {
	var pinner runtime.Pinner
	defer pinner.Unpin()
	ids := make([]uint32, maxAttached)
	attr := struct {
		cgroup, kind, _, _ uint32
		ids                uint64
		count              uint32
		_                  [36]byte // Newer kernels write here, whatever the size that they are told.
	}{cgroup: uint32(cgroup.Fd()), kind: unix.BPF_CGROUP_DEVICE, ids: address(&pinner, &ids[0]), count: maxAttached}
	if _, err := call("look for", unix.BPF_PROG_QUERY, &attr); err != nil {
		return nil, err
	}
	var programs []*Program
	for _, id := range ids[:attr.count] {
		program, err := byID(id)
		if errors.Is(err, unix.ENOENT) { // The program has just been replaced, so start over.
			CloseAll(programs)
			return Attached(cgroup)
		}
		if err != nil {
			CloseAll(programs)
			return nil, err
		}
		programs = append(programs, program)
	}
	return programs, nil
}

// CloseAll closes programs.
func CloseAll(programs []*Program) {
	for _, program := range programs {
		program.Close()
	}
}

func byID(id uint32) (*Program, error) {
	fd, err := call("open", unix.BPF_PROG_GET_FD_BY_ID, &id)
	if err != nil {
		return nil, err
	}
	return describe(fd)
}

// attachment is the argument of BPF_PROG_ATTACH and BPF_PROG_DETACH.
type attachment struct{ cgroup, program, kind, flags, replaced uint32 }

// Attach adds the program to a cgroup's filters. If replaced is not nil, the program takes its place in one step.
func (p *Program) Attach(cgroup *os.File, replaced *Program) error {
	attr := attachment{cgroup: uint32(cgroup.Fd()), program: uint32(p.fd), kind: unix.BPF_CGROUP_DEVICE, flags: unix.BPF_F_ALLOW_MULTI}
	if replaced != nil {
		attr.flags |= unix.BPF_F_REPLACE
		attr.replaced = uint32(replaced.fd)
	}
	_, err := call("attach", unix.BPF_PROG_ATTACH, &attr)
	return err
}

// Detach takes the program from a cgroup's filters.
func (p *Program) Detach(cgroup *os.File) error {
	attr := attachment{cgroup: uint32(cgroup.Fd()), program: uint32(p.fd), kind: unix.BPF_CGROUP_DEVICE}
	_, err := call("detach", unix.BPF_PROG_DETACH, &attr)
	return err
}

// callOnPath makes a call on a path in a bpffs, the file system in which programs are kept ("pinned") under a name. fd is the program to
// pin, or 0 for a command that takes none.
func callOnPath(name string, command uintptr, path string, fd int) (int, error) {
	text, err := unix.BytePtrFromString(path)
	if err != nil {
		return 0, err
	}
	var pinner runtime.Pinner
	defer pinner.Unpin()
	attr := struct {
		path  uint64
		fd, _ uint32
	}{path: address(&pinner, text), fd: uint32(fd)}
	return call(name, command, &attr)
}

// Pinned returns the program at a path in a bpffs.
func Pinned(path string) (*Program, error) {
	fd, err := callOnPath("open", unix.BPF_OBJ_GET, path, 0)
	if err != nil {
		return nil, err
	}
	return describe(fd)
}

// Pin puts the program at a path in a bpffs, replacing in one step what is there.
func (p *Program) Pin(path string) error {
	temporary := path + "_nodefit" // A bpffs allows no dots.
	os.Remove(temporary)           // An attempt that was cut short may have left one.
	if _, err := callOnPath("pin", unix.BPF_OBJ_PIN, temporary, p.fd); err != nil {
		return err
	}
	return os.Rename(temporary, path)
}
