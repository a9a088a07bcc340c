package cli

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// memoryBudget is how much memory a command may take before garbage is collected more often. The executable's size is not counted.
const memoryBudget = 200 << 20

// BudgetMemory makes garbage collection rare while memory is within the budget. Beyond the budget, a collection runs whenever
// the heap has grown by half.
// It does nothing if GOGC or GOMEMLIMIT is set.
func BudgetMemory() {
	if os.Getenv("GOGC") != "" || os.Getenv("GOMEMLIMIT") != "" {
		return
	}
	debug.SetGCPercent(200)
	followLiveHeap()
}

// followLiveHeap sets the memory limit, now and after each collection. A fixed limit would keep the collector running
// all the time for a cluster that needs more memory than the limit.
func followLiveHeap() {
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	liveBytes := int64(live[0].Value.Uint64()) //nolint:gosec // No heap overflows an int64.
	debug.SetMemoryLimit(max(memoryBudget, liveBytes/2*3))

	// Go has no hook for the end of a collection. So make an object that nothing refers to: the next collection frees
	// the object, and its cleanup calls this function again.
	garbage := new(*int)
	runtime.AddCleanup(garbage, func(struct{}) { followLiveHeap() }, struct{}{})
}
