// Command nodefit-controller writes to Nodes what rules and the nodes' reports call for.
package main

import (
	"os"

	"github.com/nodefit/nodefit/controller/manager"
	"github.com/nodefit/nodefit/internal/program"
)

func main() {
	// Most of the heap is packed reports, which have no pointers to follow. Collecting
	// four times as often as Go would costs little, and lowers the peak.
	program.CollectAtGrowth(25)
	os.Exit(program.Main("nodefit-controller", manager.Run))
}
