package program

import (
	"os"
	"runtime"
	"runtime/debug"
)

// UseOneThread runs Go code on one thread at a time, unless GOMAXPROCS is set. A system call that blocks still gets a thread of its own.
func UseOneThread() {
	if os.Getenv("GOMAXPROCS") == "" {
		runtime.GOMAXPROCS(1)
	}
}

// CollectSooner collects garbage when the heap has grown by half, rather than doubled, unless GOGC is set.
func CollectSooner() { CollectAtGrowth(50) }

// CollectAtGrowth collects garbage when the heap has grown by a percentage, unless GOGC is set.
func CollectAtGrowth(percent int) {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(percent)
	}
}

// KeepNoHeapProfile turns off the sampling of allocations, which Go turns on because gRPC links its profiler. Nothing reads
// the samples, and their records are never freed.
func KeepNoHeapProfile() { runtime.MemProfileRate = 0 }
