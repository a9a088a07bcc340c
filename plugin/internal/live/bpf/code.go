// Package bpf reads, writes and attaches the programs by which cgroup v2 filters devices.
package bpf

import (
	"slices"

	"golang.org/x/sys/unix"
)

// On cgroup v2, the kernel runs a small BPF program, here called a filter, whenever a process opens or makes a device file. The filter gets
// a request, which has the device's type and number and the kind of access, and returns 1 to allow it or 0 to refuse.

// Instruction is struct bpf_insn of a little-endian machine.
type Instruction struct {
	Op uint8
	// Registers holds the destination in its low half, and the source in its high half.
	Registers uint8
	Offset    int16
	Constant  int32
}

func (i Instruction) dst() uint8       { return i.Registers & 0xf }
func (i Instruction) src() uint8       { return i.Registers >> 4 }
func (i Instruction) class() uint8     { return i.Op & 0x07 }
func (i Instruction) operation() uint8 { return i.Op & 0xf0 }
func (i Instruction) hasSource() bool  { return i.Op&unix.BPF_X != 0 }
func (i Instruction) isJump() bool     { return i.class() == unix.BPF_JMP || i.class() == unix.BPF_JMP32 }

// Code is a filter's instructions.
type Code []Instruction

// Device is what a filter knows a device by. Its type is BPF_DEVCG_DEV_CHAR or BPF_DEVCG_DEV_BLOCK.
type Device struct{ Type, Major, Minor uint32 }

// Rule names some ways to use a device, as BPF_DEVCG_ACC bits.
type Rule struct {
	Device
	Access uint32
}

// A filter gets the address of a struct bpf_cgroup_dev_ctx in one register, and leaves its verdict in another. The offsets are those of the
// request's fields in that struct, in bytes.
const (
	verdictRegister = 0
	requestRegister = 1
	scratchRegister = 2

	typeOffset   = 0
	accessOffset = 2
	majorOffset  = 4
	minorOffset  = 8
)

const (
	opLoad32 = unix.BPF_LDX | unix.BPF_MEM | unix.BPF_W
	opSet    = unix.BPF_ALU64 | unix.BPF_MOV | unix.BPF_K
	opAnd    = unix.BPF_ALU64 | unix.BPF_AND | unix.BPF_K
	opExit   = unix.BPF_JMP | unix.BPF_EXIT
)

// Refusing returns a filter that refuses what the rules name, and allows all else.
func Refusing(rules []Rule) Code {
	var code Code
	for _, rule := range rules {
		code = append(code, rule.decide(false)...) // refuse
	}
	return append(code, verdict(true)...) // allow
}

// WithGrants returns a filter that allows what the rules name, and leaves all else to c. The new instructions go in front of c, between two
// markers, so that they can be found again. author identifies one of the plugins on a node, each of which changes only its own grants.
func (c Code) WithGrants(author uint32, rules []Rule) Code {
	if len(rules) == 0 {
		return c
	}
	code := marker(author)
	for _, rule := range rules {
		code = append(code, rule.decide(true)...) // allow
	}
	return slices.Concat(code, marker(author), c)
}

// WithoutGrants undoes [Code.WithGrants]: it cuts out the author's two markers and what is between them. They need not be at the start,
// since another author may have put its grants in front.
func (c Code) WithoutGrants(author uint32) Code {
	mark := marker(author)
	start := -1 // where the first marker is, once it has been found
	for i := 0; i+len(mark) <= len(c); i++ {
		if !slices.Equal(c[i:i+len(mark)], mark) {
			continue
		}
		if start >= 0 {
			return slices.Concat(c[:start], c[i+len(mark):])
		}
		start = i
	}
	return c
}

// marker returns the instructions that stand before and after an author's grants. They have no effect on the verdict.
func marker(author uint32) Code {
	const magic = 0x6e666974 // "nfit"
	return Code{{Op: opSet, Registers: scratchRegister, Constant: magic}, {Op: opSet, Registers: scratchRegister, Constant: int32(author)}}
}

// decide returns code that gives a verdict on requests for the rule's device. To allow, a request must ask for nothing but the rule's
// access. To refuse, it is enough that the request asks for any part of that access. Every other request jumps past the end of this
// code, so the last argument of each skipIf is the number of instructions after it, including the verdict's two.
func (r Rule) decide(allow bool) Code {
	const allAccess = unix.BPF_DEVCG_ACC_MKNOD | unix.BPF_DEVCG_ACC_READ | unix.BPF_DEVCG_ACC_WRITE
	// A refusal is skipped if the request has none of the rule's bits, and a grant is skipped if the request has any other bit.
	bits, comparison := r.Access, uint8(unix.BPF_JEQ)
	if allow {
		bits, comparison = allAccess&^r.Access, unix.BPF_JNE
	}
	// The type is the low half of the 32-bit word at typeOffset, and the access is its high half.
	return append(Code{
		load(typeOffset), mask(0xffff), skipIf(unix.BPF_JNE, r.Type, 9),
		load(majorOffset), skipIf(unix.BPF_JNE, r.Major, 7),
		load(minorOffset), skipIf(unix.BPF_JNE, r.Minor, 5),
		load(typeOffset), mask(bits << (8 * accessOffset)), skipIf(comparison, 0, 2),
	}, verdict(allow)...)
}

func load(offset int16) Instruction {
	return Instruction{Op: opLoad32, Registers: requestRegister<<4 | scratchRegister, Offset: offset}
}

func mask(bits uint32) Instruction {
	return Instruction{Op: opAnd, Registers: scratchRegister, Constant: int32(bits)}
}

func skipIf(comparison uint8, value uint32, count int16) Instruction {
	return Instruction{Op: unix.BPF_JMP | comparison, Registers: scratchRegister, Offset: count, Constant: int32(value)}
}

func verdict(allow bool) Code {
	code := Code{{Op: opSet, Registers: verdictRegister}, {Op: opExit}}
	if allow {
		code[0].Constant = 1
	}
	return code
}
