// Demo shows nodefit at work on a throw-away real cluster, or, where none can run, what it would offer on this machine.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"syscall"

	"github.com/nodefit/nodefit/internal/testing/testenv"
	"github.com/nodefit/nodefit/test/internal/cluster"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx)
	interrupted := ctx.Err() != nil
	stop()
	switch {
	case interrupted:
		fmt.Fprintln(os.Stderr, "demo: interrupted")
		os.Exit(130) // Shells use this status for a program that Ctrl-C has ended.
	case err != nil:
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context) error {
	step("Start a cluster: etcd, API server, controller manager, scheduler, containerd and kubelet")
	c, err := start(ctx)
	if missing, ok := errors.AsType[*testenv.MissingError](err); ok && ctx.Err() == nil {
		say("No cluster can run here. It %v", missing)
		return scan(ctx)
	} else if err != nil {
		return err
	}
	err = tour{c}.run(ctx)
	if err != nil && ctx.Err() == nil {
		fmt.Fprint(os.Stderr, c.Describe(ctx))
	}
	step("Remove the cluster")
	return errors.Join(err, c.Close())
}

func start(ctx context.Context) (*cluster.Cluster, error) {
	if err := cluster.CheckFuse(); err != nil { // The tour gives a pod /dev/fuse.
		return nil, err
	}
	return cluster.New(ctx, cluster.Options{})
}

// scan is the part of the demo that needs neither a cluster nor root.
func scan(ctx context.Context) error {
	step("Show what the plugin would offer on this machine")
	plugin, err := testenv.Build(ctx, "cmd/nodefit-plugin")
	if err != nil {
		return err
	}
	policy, err := testenv.Path(policyFile)
	if err != nil {
		return err
	}
	say("$ nodefit-plugin scan --policies %s", policyFile)
	cmd := exec.CommandContext(ctx, plugin, "scan", "--policies", policy)
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	return cmd.Run()
}
