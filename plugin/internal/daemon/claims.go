package daemon

import (
	"context"
	"errors"
	"time"

	"github.com/nodefit/nodefit/plugin/internal/ledger"
	"github.com/nodefit/nodefit/plugin/internal/state"
)

// claimLedger is how the DRA driver records prepared and unprepared ResourceClaims in the ledger. It implements [dra.Books]. The driver
// calls it from other goroutines, so it runs each change on the main loop, which owns the ledger.
type claimLedger struct{ *daemon }

// Prepare records a claim, with the devices allocated to it, and writes its files. The record is on disk when it returns.
func (l claimLedger) Prepare(ctx context.Context, a *ledger.Allocation) (holders []*ledger.Holder, err error) {
	callErr := l.call(ctx, func() { holders, err = l.prepare(a) })
	return holders, errors.Join(err, callErr)
}

// prepare does the work of [claimLedger.Prepare] on the main loop. The ledger in memory gains the claim only once everything is written.
func (d *daemon) prepare(a *ledger.Allocation) (holders []*ledger.Holder, err error) {
	// First release the claims that stand in the way, such as one whose pods have all ended but which still has one of the devices.
	if outdated := d.ledger.Outdated(a); len(outdated) > 0 {
		d.release(outdated)
	}
	outcome := d.outcome      // This is a copy of the last sync's result, which has the devices.
	outcome.Ledger = d.ledger // The ledger may have changed since that sync.
	// next is the ledger with the claim. Each delivery is a new holder, with the files that its containers should have.
	next, deliveries, err := outcome.Prepare(a, d.boot, time.Now())
	if err != nil {
		return nil, err
	}
	// The kubelet is waiting, so write only to the ledger's log, which is as durable as a full save but quicker.
	if err := state.SaveAhead(d.state, ledger.FileName, next); err != nil {
		return nil, err
	}
	if err := d.writer.Deliver(deliveries...); err != nil {
		return nil, err
	}
	d.ledger = next
	for _, delivery := range deliveries {
		holders = append(holders, delivery.Holder)
	}
	return holders, nil
}

// Sync schedules a sync. That sync reports a prepared claim and saves the ledger in full, or undoes what a failed Prepare wrote.
func (l claimLedger) Sync() { l.resync.Fire() }

// Release unprepares the claims with the given UIDs. It succeeds even if the ledger cannot be stored, since the claims' pods would otherwise
// stay Terminating.
func (l claimLedger) Release(ctx context.Context, uids []string) error {
	return l.call(ctx, func() { l.release(uids) })
}

func (d *daemon) release(uids []string) {
	for _, uid := range uids {
		d.ledger = d.ledger.Release(uid)
	}
	d.sync(0) // No part of the host needs to be read again.
}
