package bpf

import "golang.org/x/sys/unix"

// To add grants to a runtime's filter, the plugin reads the filter back from the kernel and loads a changed copy. But the kernel returns
// the code as it has rewritten it, and refuses to load those rewrites. This file undoes them.

// hiddenRegister is BPF_REG_AX, which only the kernel's own rewrites may use.
const hiddenRegister = 11

// asWritten returns a filter that was read from the kernel, without the instructions that the kernel has added.
func (c Code) asWritten() Code {
	var code Code
	var oldIndex []int              // This maps an index in code to the last instruction of c that it replaces.
	newIndex := make([]int, len(c)) // This maps an index in c to the index in code.
	for i := 0; i < len(c); i++ {
		newIndex[i] = len(code)
		if c[i].isZeroExtension() {
			continue
		}
		instruction, length := c[i:].unblinded()
		i += length - 1
		code = append(code, instruction)
		oldIndex = append(oldIndex, i)
	}
	// Correct each jump's offset, since some of the instructions that it skipped have gone.
	for i, instruction := range code {
		if !instruction.isJump() || instruction.Offset <= 0 {
			continue
		}
		// An offset counts from the instruction after the jump.
		if target := oldIndex[i] + 1 + int(instruction.Offset); target < len(c) {
			code[i].Offset = int16(newIndex[target] - i - 1)
		}
	}
	return code
}

// isZeroExtension reports whether the verifier has added the instruction for a machine that does not clear a register's upper half. The
// verifier writes it as a 32-bit move between registers, and marks it with the constant 1.
func (i Instruction) isZeroExtension() bool {
	return i.Op == unix.BPF_ALU|unix.BPF_MOV|unix.BPF_X && i.Constant == 1
}

// unblinded returns the first instruction as it was written, and how many instructions the kernel has made of it. With
// net.core.bpf_jit_harden=2, the kernel hides ("blinds") each constant in one of two ways:
//
//	r = 0           becomes  r ^= r
//	op r, constant  becomes  hidden = a; hidden ^= b; op r, hidden  (where a^b is the constant)
func (c Code) unblinded() (Instruction, int) {
	first := c[0]
	clearsRegister := !first.isJump() && first.operation() == unix.BPF_XOR && first.hasSource() && first.dst() == first.src()
	if clearsRegister {
		return Instruction{Op: first.class() | unix.BPF_MOV, Registers: first.dst()}, 1
	}
	// Registers has the destination in its low half, so it equals hiddenRegister if that is the destination and the source field is 0.
	if len(c) < 3 || first.Registers != hiddenRegister || first.operation() != unix.BPF_MOV {
		return first, 1
	}
	second, third := c[1], c[2]
	if second.Registers != hiddenRegister || second.operation() != unix.BPF_XOR || third.src() != hiddenRegister {
		return first, 1
	}
	return Instruction{
		Op:        third.Op &^ unix.BPF_X, // Without BPF_X, the operand is the constant instead of a register.
		Registers: third.dst(),
		Offset:    third.Offset,
		Constant:  first.Constant ^ second.Constant,
	}, 3
}
