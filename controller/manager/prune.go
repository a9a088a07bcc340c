package manager

import (
	"context"
	"fmt"
	"io"

	"github.com/nodefit/nodefit/controller/internal/node"
	"github.com/nodefit/nodefit/controller/internal/prune"
	"github.com/nodefit/nodefit/internal/program"
	"github.com/nodefit/nodefit/internal/text"
)

// runPrune is the subcommand prune. It prints a line with the changes to each Node.
func runPrune(ctx context.Context, args []string, stdout io.Writer) error {
	flags := program.NewFlags(name+" prune", "Removes from every Node what nodefit has put there. Stop the controller first.")
	cluster := addClusterFlags(flags)
	dryRun := flags.Bool("dry-run", false, "show what would be removed, and change nothing")
	if err := flags.Parse(args, stdout); err != nil {
		return err
	}
	clients, err := cluster.clients()
	if err != nil {
		return err
	}
	return prune.Run(ctx, clients.Core, prune.Options{Install: cluster.Install, DryRun: *dryRun, Done: func(name string, changes node.Changes) {
		fmt.Fprintf(stdout, "%s: %s\n", name, text.Printable(changes.String()))
	}})
}
