package manager

import (
	"context"
	"crypto/rand"
	"fmt"
	"os"

	"github.com/nodefit/nodefit/controller/internal/fleet"
	"github.com/nodefit/nodefit/controller/manager/internal/lease"
)

// whileLeader waits for the lease, and runs lead until ctx ends or the lease is lost.
func whileLeader(ctx context.Context, o options, lead func(context.Context)) error {
	host, err := os.Hostname()
	if err != nil {
		return fmt.Errorf("set up leader election: %w", err)
	}
	// Use separate clients: the dry-run setting noPublish blocks the loops' writes, but the Lease must still be written.
	clients, err := fleet.NewClients(o.server)
	if err != nil {
		return fmt.Errorf("set up leader election: %w", err)
	}
	timing := o.config.Get().LeaderElection
	candidate := lease.Candidate{
		// name is the program's name.
		Store:    lease.Object{Client: clients.Coordination, Namespace: o.install.Namespace, Name: o.install.Named(name)},
		Identity: host + "_" + rand.Text(), Log: o.log,
		Duration: timing.LeaseDuration.Duration, RenewDeadline: timing.RenewDeadline.Duration, RetryPeriod: timing.RetryPeriod.Duration,
	}
	return candidate.WhileLeader(ctx, lead)
}
