package bpf

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"

	"golang.org/x/sys/unix"
)

// Cgroup v2 has no file that lists the devices which a cgroup allows. So the plugin reads each of the cgroup's BPF filters, and interprets
// it to learn what it would answer to a request such as "read the character device 188:0".

// ErrUnreadable says that the kernel hides a filter's code, or that it does more than compare a request with constants.
var ErrUnreadable = errors.New("a device filter of the container cannot be read")

// AnyMinor is a minor number that no device has. A filter allows it only by a rule for a whole major number.
const AnyMinor = math.MaxUint32

// Allows runs the filter on a request. The code is empty if the kernel has hidden it, and that is an error.
func (c Code) Allows(request Rule) (bool, error) {
	if len(c) == 0 {
		return false, fmt.Errorf("%w: with net.core.bpf_jit_harden=2, that takes CAP_SYSLOG and kernel.kptr_restrict below 2", ErrUnreadable)
	}
	var m machine
	binary.LittleEndian.PutUint16(m.request[typeOffset:], uint16(request.Type))
	binary.LittleEndian.PutUint16(m.request[accessOffset:], uint16(request.Access))
	binary.LittleEndian.PutUint32(m.request[majorOffset:], request.Major)
	binary.LittleEndian.PutUint32(m.request[minorOffset:], request.Minor)
	for ; m.next < len(c); m.next++ {
		instruction := c[m.next]
		if instruction.Op == opExit {
			return m.registers[verdictRegister]&1 != 0, nil
		}
		if !m.step(instruction) {
			return false, fmt.Errorf("%w: instruction %d has opcode %#x", ErrUnreadable, m.next, instruction.Op)
		}
	}
	return false, fmt.Errorf("%w: it has no end", ErrUnreadable)
}

// machine interprets a filter. It knows only the instructions that the filters of runc, crun and systemd need.
type machine struct {
	// request is a struct bpf_cgroup_dev_ctx, which has three 32-bit words.
	request [12]byte
	// registers has room for any register that an instruction's 4 bits can name.
	registers [16]uint64
	// next is the index of the instruction to carry out.
	next int
}

// step carries out an instruction, and reports whether it knew how to.
func (m *machine) step(i Instruction) bool {
	operand := uint64(i.Constant)
	if i.hasSource() {
		operand = m.registers[i.src()]
	}
	dst := &m.registers[i.dst()]
	var known bool
	switch i.class() {
	case unix.BPF_LDX:
		*dst, known = m.load(i)
	case unix.BPF_ALU64:
		*dst, known = calculate(i.operation(), *dst, operand)
	case unix.BPF_ALU:
		*dst, known = calculate(i.operation(), *dst&math.MaxUint32, operand&math.MaxUint32)
		*dst &= math.MaxUint32
	case unix.BPF_JMP:
		known = m.jump(i, *dst, operand)
	case unix.BPF_JMP32: // In this class, an unconditional jump keeps its distance in another field, which jump does not read.
		known = i.operation() != unix.BPF_JA && m.jump(i, *dst&math.MaxUint32, operand&math.MaxUint32)
	}
	return known
}

// load reads one 32-bit word of the request, whose last word is at minorOffset. It knows no other kind of load.
func (m *machine) load(i Instruction) (value uint64, known bool) {
	if i.Op != opLoad32 || i.src() != requestRegister || i.Offset < 0 || i.Offset > minorOffset {
		return 0, false
	}
	return uint64(binary.LittleEndian.Uint32(m.request[i.Offset:])), true
}

func calculate(operation uint8, a, b uint64) (value uint64, known bool) {
	switch operation {
	case unix.BPF_MOV:
		return b, true
	case unix.BPF_AND:
		return a & b, true
	case unix.BPF_OR:
		return a | b, true
	case unix.BPF_XOR:
		return a ^ b, true
	case unix.BPF_LSH:
		return a << b, true
	case unix.BPF_RSH:
		return a >> b, true
	}
	return 0, false
}

func (m *machine) jump(i Instruction, a, b uint64) (known bool) {
	var taken bool
	switch i.operation() {
	case unix.BPF_JA:
		taken = true
	case unix.BPF_JEQ:
		taken = a == b
	case unix.BPF_JNE:
		taken = a != b
	case unix.BPF_JSET:
		taken = a&b != 0
	default:
		return false
	}
	if i.Offset < 0 { // A backward jump could loop for ever.
		return false
	}
	if taken {
		m.next += int(i.Offset)
	}
	return true
}

// Mentioned returns the devices that the filter may have a rule for. A rule compares the request's major number with a constant,
// and may then compare its minor number. So a major stands for all its minors, as [AnyMinor], and a minor goes with the last
// major before it. Each number is returned both as a character device and as a block device.
func (c Code) Mentioned() []Device {
	var devices []Device
	var loadedFrom [16]int16 // This maps a register to the offset of the request's field that it holds.
	var major uint32
	for _, i := range c {
		if !i.isJump() {
			loadedFrom[i.dst()] = i.Offset
			continue
		}
		var minor uint32
		switch loadedFrom[i.dst()] {
		case majorOffset:
			major, minor = uint32(i.Constant), AnyMinor
		case minorOffset:
			minor = uint32(i.Constant)
		default:
			continue
		}
		devices = append(devices, Device{unix.BPF_DEVCG_DEV_CHAR, major, minor}, Device{unix.BPF_DEVCG_DEV_BLOCK, major, minor})
	}
	return devices
}
