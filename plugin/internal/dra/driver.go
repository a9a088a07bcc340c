package dra

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"

	"github.com/nodefit/nodefit/internal/latest"
	"github.com/nodefit/nodefit/plugin/internal/checkpoint"
	"github.com/nodefit/nodefit/plugin/internal/device"
	"github.com/nodefit/nodefit/plugin/internal/ledger"
	nodefitv1 "github.com/nodefit/nodefit/proto/nodefit/v1"
)

// Books is the driver's way to the ledger, in which the plugin's main loop records who holds which device.
type Books interface {
	// Prepare records a claim, and returns a holder for each of its requests. A call of Sync must follow, whatever the outcome.
	Prepare(ctx context.Context, a *ledger.Allocation) ([]*ledger.Holder, error)
	// Sync schedules a sync, which reports the outcome of Prepare and the Status.
	Sync()
	// Release records that the kubelet has unprepared the claims with some UIDs.
	Release(ctx context.Context, uids []string) error
}

// Options configure a Driver.
type Options struct {
	// Dir is the kubelet's plugins_registry. It need not exist yet.
	Dir   string
	Books Books
	Log   *slog.Logger
}

// Driver is the kubelet's DRA plugin.
type Driver struct {
	Options
	// lookups reads ResourceClaims through the companion, since the plugin has no API token.
	lookups lookups
	// served is the snapshot from the last call of Serve.
	served  latest.Value[Snapshot]
	changed latest.Signal

	mu     sync.Mutex
	status Status
	// preparedFor maps a claim's UID to the UIDs of the pods for which this process has prepared the claim.
	preparedFor map[string][]string
	// waiting maps a claim's UID to its last refusal.
	waiting map[string]Waiting
}

// Snapshot is the outcome of a sync. It must not be changed.
type Snapshot struct {
	Resources []device.Resource
	Ledger    ledger.Ledger
	// KubeletClaims are the claims in the kubelet's checkpoint, by UID.
	KubeletClaims map[string]checkpoint.Claim
	// Needed is true if the node uses DRA. Until then the driver makes no socket, so the kubelet does not know of it.
	Needed bool
}

// Waiting is a claim that was refused because of Device. That device is forbidden to the claim's namespace, or else has gone.
type Waiting struct {
	*ledger.Allocation
	Device    device.Ref
	Forbidden bool
}

// Status is the state of the driver's registration with the kubelet.
type Status struct {
	Registered bool
	// Problem is why the driver cannot listen, or why the kubelet has refused it.
	Problem       string
	Registrations uint64
	// Prepared and Refused count claims, by resource.
	Prepared, Refused map[string]uint64
	// Waiting is ordered by UID.
	Waiting []Waiting
}

// New returns a Driver with no resources.
func New(options Options) *Driver {
	return &Driver{
		Options:     options,
		lookups:     lookups{queue: make(chan lookup)},
		changed:     latest.NewSignal(),
		preparedFor: map[string][]string{},
		waiting:     map[string]Waiting{},
		status:      Status{Prepared: map[string]uint64{}, Refused: map[string]uint64{}},
	}
}

// ClaimService returns the service through which the companion answers the driver's lookups.
func (d *Driver) ClaimService() nodefitv1.ClaimServiceServer { return &d.lookups }

// Serve replaces the snapshot.
func (d *Driver) Serve(s Snapshot) { d.served.Set(s) }

// Changed fires when the Status may have changed.
func (d *Driver) Changed() <-chan struct{} { return d.changed }

// Status describes the driver.
func (d *Driver) Status() Status {
	d.mu.Lock()
	defer d.mu.Unlock()
	status := d.status
	status.Prepared, status.Refused = maps.Clone(status.Prepared), maps.Clone(status.Refused)
	for _, uid := range slices.Sorted(maps.Keys(d.waiting)) {
		status.Waiting = append(status.Waiting, d.waiting[uid])
	}
	return status
}

// record changes the status under the lock, and announces that.
func (d *Driver) record(change func(*Status)) {
	d.mu.Lock()
	defer d.mu.Unlock()
	change(&d.status)
	d.changed.Fire()
}

// Run serves until ctx ends, and leaves no socket behind.
func (d *Driver) Run(ctx context.Context) {
	var running sync.WaitGroup
	defer running.Wait()
	running.Go(func() { d.reconcile(ctx) })
	for ctx.Err() == nil {
		s, replaced := d.served.Get()
		if s.Needed {
			d.session(ctx) // This serves the kubelet on a socket, and returns when that has been removed or could not be made.
			continue
		}
		select {
		case <-ctx.Done():
		case <-replaced:
		}
	}
}
