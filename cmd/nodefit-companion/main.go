// Command nodefit-companion connects a node's plugin to the API server.
package main

import (
	"os"

	"github.com/nodefit/nodefit/controller/companion"
	"github.com/nodefit/nodefit/internal/program"
)

func main() {
	// The companion does little, and one thing at a time. With more threads, waking them costs more than the work.
	program.UseOneThread()
	// Lower GOGC to save memory: the heap is so small that it stays at Go's minimum heap size, which grows with GOGC.
	program.CollectSooner()
	program.KeepNoHeapProfile()
	os.Exit(program.Main("nodefit-companion", companion.Run))
}
