package daemon

import (
	"context"
	"errors"
	"time"

	"github.com/nodefit/nodefit/plugin/internal/ledger"
	"github.com/nodefit/nodefit/plugin/internal/state"
)

// books implements [dra.Books]. It runs the DRA driver's changes to the ledger on the main loop, which owns the ledger.
type books struct{ *daemon }

// Prepare records a claim and writes its files. The record is on disk when it returns.
func (b books) Prepare(ctx context.Context, a *ledger.Allocation) (holders []*ledger.Holder, err error) {
	callErr := b.call(ctx, func() { holders, err = b.prepare(a) })
	return holders, errors.Join(err, callErr)
}

// prepare does the work of [books.Prepare] on the main loop. The ledger in memory gains the claim only once everything is written.
func (d *daemon) prepare(a *ledger.Allocation) (holders []*ledger.Holder, err error) {
	if outdated := d.ledger.Outdated(a); len(outdated) > 0 {
		d.release(outdated)
	}
	outcome := d.outcome
	outcome.Ledger = d.ledger // The ledger may have changed since the last sync.
	next, deliveries, err := outcome.Prepare(a, d.boot, time.Now())
	if err != nil {
		return nil, err
	}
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
func (b books) Sync() { b.resync.Fire() }

// Release succeeds even if the ledger cannot be stored, since the claims' pods would otherwise stay Terminating.
func (b books) Release(ctx context.Context, uids []string) error {
	return b.call(ctx, func() { b.release(uids) })
}

func (d *daemon) release(uids []string) {
	for _, uid := range uids {
		d.ledger = d.ledger.Release(uid)
	}
	d.sync(0)
}
