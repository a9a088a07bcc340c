package feature

import (
	"strconv"

	"github.com/klauspost/cpuid/v2"
)

// askCPU runs the CPUID instruction, and is written in assembly. The leaf and subleaf choose which information the CPU returns. It is for
// the leaves that package cpuid does not decode.
func askCPU(leaf, subleaf uint32) (eax, ebx, ecx, edx uint32)

func thisProcessor() processor {
	flags := cpuid.CPU.FeatureSet()
	for level := range cpuid.CPU.X64Level() {
		flags = append(flags, "X86_64_V"+strconv.Itoa(level+1))
	}
	highest, _, _, _ := askCPU(0, 0) // Leaf 0 gives the number of the highest leaf.
	return processor{info: &cpuid.CPU, flags: flags, leaf: func(leaf, subleaf uint32) (r registers) {
		if leaf <= highest { // For a higher leaf, Intel's CPUs would repeat the highest leaf's answer.
			r.eax, r.ebx, r.ecx, r.edx = askCPU(leaf, subleaf)
		}
		return r
	}}
}
