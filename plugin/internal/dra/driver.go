package dra

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"

	"github.com/nodefit/nodefit/internal/latest"
	"github.com/nodefit/nodefit/plugin/internal/checkpoint"
	"github.com/nodefit/nodefit/plugin/internal/cri"
	"github.com/nodefit/nodefit/plugin/internal/device"
	"github.com/nodefit/nodefit/plugin/internal/ledger"
	nodefitv1 "github.com/nodefit/nodefit/proto/nodefit/v1"
)

// Books is the driver's way to the ledger, in which the plugin's main loop records who holds which device.
type Books interface {
	// Prepare records a claim, and returns a holder for each of its requests. It starts no sync, so that the caller can first reply to
	// the kubelet, and then call Sync.
	Prepare(ctx context.Context, a *ledger.Allocation) ([]*ledger.Holder, error)
	// Sync asks the main loop for a sync, which puts new holders and the driver's Status into the node's report.
	Sync()
	// Release records that the kubelet has unprepared the claims with these UIDs.
	Release(ctx context.Context, uids []string) error
}

// Runtime says which pods are alive. A [cri.Watcher] is one.
type Runtime interface {
	Latest() (snapshot *cri.Snapshot, replaced <-chan struct{})
	Ask()
}

// Options configure a Driver.
type Options struct {
	// Dir is the kubelet's plugins_registry. It need not exist yet.
	Dir     string
	Books   Books
	Runtime Runtime
	Log     *slog.Logger
}

// Driver is the kubelet's DRA plugin.
type Driver struct {
	Options
	// lookups reads ResourceClaims through the companion, since the plugin has no API token.
	lookups lookups
	// served is the snapshot from the last call of Serve.
	served latest.Value[Snapshot]
	// changed is the signal that Changed returns.
	changed latest.Signal

	// mu guards the fields below.
	mu     sync.Mutex
	status Status
	// preparedFor maps a claim's UID to the UIDs of the pods for which this process has prepared the claim. The kubelet gives a prepared
	// claim to further pods without asking, so [Driver.reconcile] prepares the claim again for each pod that is not listed here.
	preparedFor map[string][]string
	// waiting is the source of Status.Waiting, by claim UID.
	waiting map[string]Waiting
}

// Snapshot is the outcome of a sync. It must not be changed.
type Snapshot struct {
	Resources []device.Resource
	Ledger    ledger.Ledger
	// KubeletClaims are the claims in the kubelet's checkpoint, by UID.
	KubeletClaims map[string]checkpoint.Claim
	// Needed is true once the node uses DRA. While it is false the driver makes no socket, so the kubelet does not know of the driver.
	Needed bool
}

// Waiting is a claim that the driver has refused to prepare, so that its pods cannot start. If Forbidden is true, the claim's namespace may
// not use Device. Otherwise Device is not on the host.
type Waiting struct {
	*ledger.Allocation
	Device    device.Ref
	Forbidden bool
}

// Status says how the driver's registration with the kubelet stands, and what has become of the claims that it was asked to prepare.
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

// Status returns a copy of the driver's status.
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

// record runs change under d.mu, and fires [Driver.Changed].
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
	running.Go(func() { d.reconcile(ctx) }) // This prepares claims again for their new pods.
	for ctx.Err() == nil {
		s, replaced := d.served.Get()
		if s.Needed {
			d.session(ctx) // This serves the kubelet on one socket. If that is removed or cannot be made, the loop makes another.
			continue
		}
		select {
		case <-ctx.Done():
		case <-replaced:
		}
	}
}
