// kubectl-nodefit shows what nodefit has done and would do, and why.
package main

import (
	"os"

	"github.com/nodefit/nodefit/controller/cli"
	"github.com/nodefit/nodefit/internal/program"
)

func main() {
	cli.BudgetMemory()
	os.Exit(program.Main("kubectl nodefit", cli.Reading(os.Stdin)))
}
