package cli

import (
	"runtime"
	"runtime/debug"
	"testing"
	"time"
)

func TestTheMemoryLimitFollowsAHeapThatOutgrowsIt(t *testing.T) {
	followLiveHeap()
	needed := make([]byte, 2*memoryBudget) // It is never touched, so it takes no real memory.
	deadline := time.Now().Add(time.Minute)
	for debug.SetMemoryLimit(-1) < 3*memoryBudget {
		if time.Now().After(deadline) {
			t.Fatalf("the limit stays at %d MiB", debug.SetMemoryLimit(-1)>>20)
		}
		runtime.GC()
	}
	runtime.KeepAlive(needed)
}
