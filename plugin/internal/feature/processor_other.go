//go:build !amd64

package feature

import (
	"runtime"

	"github.com/klauspost/cpuid/v2"
	"golang.org/x/sys/unix"
)

// thisProcessor describes a CPU that has no CPUID instruction. Its flags come from the auxiliary vector, which the kernel gives to each
// process.
func thisProcessor() processor {
	auxv, _ := unix.Auxv() // It fails only in a shared library.
	return processor{
		info:  &cpuid.CPU,
		flags: hwcapFlags(runtime.GOARCH, auxv),
		leaf:  func(_, _ uint32) registers { return registers{} },
	}
}
