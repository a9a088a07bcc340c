// Command nodefit-plugin advertises a node's hardware to the kubelet.
package main

import (
	"os"

	"github.com/nodefit/nodefit/internal/program"
	"github.com/nodefit/nodefit/plugin"
)

func main() {
	// One loop does nearly all the work, and waking other threads costs more than they save.
	program.UseOneThread()
	// A sync holds the old devices and the new. On a full node, Go's default would double that to the container's limit.
	program.CollectSooner()
	program.KeepNoHeapProfile()
	os.Exit(program.Main("nodefit-plugin", plugin.Run))
}
