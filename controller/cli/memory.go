package cli

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// memoryBudget is how much memory a command may take before garbage is collected more often. The program's own file comes on top.
const memoryBudget = 200 << 20

// BudgetMemory has garbage collected seldom while memory is within the budget, and beyond it whenever the heap has grown by half.
// It does nothing if GOGC or GOMEMLIMIT is set.
func BudgetMemory() {
	if os.Getenv("GOGC") != "" || os.Getenv("GOMEMLIMIT") != "" {
		return
	}
	debug.SetGCPercent(200)
	followLiveHeap()
}

// followLiveHeap sets the memory limit, now and after each collection. With a fixed limit, a cluster that does not fit in it would
// keep the collector running all the time.
func followLiveHeap() {
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	debug.SetMemoryLimit(max(memoryBudget, int64(live[0].Value.Uint64()/2*3))) //nolint:gosec // No heap is that large.

	garbage := new(*int) // The next collection finds it, and runs its cleanup.
	runtime.AddCleanup(garbage, func(struct{}) { followLiveHeap() }, struct{}{})
}
