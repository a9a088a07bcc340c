package report

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"reflect"
	"sync"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/dynamic"

	"github.com/nodefit/nodefit/controller/internal/mirror"
	"github.com/nodefit/nodefit/internal/latest"
)

// retryBackoff doubles the delay after each failed write. Jitter adds up to a third, so the delay goes from at most 200 ms to at most 15 s.
var retryBackoff = wait.Backoff{Duration: 150 * time.Millisecond, Cap: 11250 * time.Millisecond, Factor: 2, Jitter: 1.0 / 3, Steps: math.MaxInt32}

const (
	writeTimeout = 30 * time.Second
	// maxSize is just under what etcd stores by default, 1.5 MiB.
	maxSize = 1_500_000
)

var errNotWritten = errors.New("not written yet")

// Snapshot contains the stored report, if there is one, under its node's name.
type Snapshot = mirror.Snapshot[*unstructured.Unstructured]

// Publisher keeps one of a node's reports up to date in the API server. It watches the report, so it
// needs no GET, and restores the report as soon as somebody edits or deletes it.
type Publisher struct {
	log    *slog.Logger
	kind   Kind
	node   string
	client dynamic.ResourceInterface
	mirror *mirror.Mirror[*unstructured.Unstructured]

	desired          latest.Value[*Report]
	err              latest.Value[error]
	writes, failures atomic.Uint64

	lastWrite lastWrite
	// lists is the last snapshot's count of lists. When that count grows, the watch has started over, perhaps after a restore of etcd.
	lists int
}

// NewPublisher returns a Publisher of the report of the given kind for node. It does nothing until it is run.
func NewPublisher(log *slog.Logger, client dynamic.ResourceInterface, kind Kind, node string) *Publisher {
	p := &Publisher{
		log: log.With("kind", kind.Name), kind: kind, node: node, client: client,
		mirror: mirror.New(kind.Name, &unstructured.Unstructured{}, client, mirror.Named(node)),
	}
	p.err.Set(errNotWritten)
	return p
}

// Set sets the desired report. If report is nil, the stored one is left alone.
func (p *Publisher) Set(report *Report) { p.desired.Set(report) }

// Stored returns what the watch last showed, which is nil before its first list, and a channel that is closed when that changes.
func (p *Publisher) Stored() (*Snapshot, <-chan struct{}) { return p.mirror.Get() }

// Kind returns the kind of the report.
func (p *Publisher) Kind() Kind { return p.kind }

// Err returns why the stored report is not the desired one, or nil.
func (p *Publisher) Err() error {
	err, _ := p.err.Get()
	return err
}

// Writes returns how many write requests have succeeded, and how many have failed.
func (p *Publisher) Writes() (succeeded, failed uint64) { return p.writes.Load(), p.failures.Load() }

// Run publishes until ctx ends. It does not delete the report when it returns.
func (p *Publisher) Run(ctx context.Context) {
	var watch sync.WaitGroup
	defer watch.Wait()
	watch.Go(func() { p.mirror.Run(ctx) })

	backoff := retryBackoff
	for {
		report, reportChanged := p.desired.Get()
		snapshot, storedChanged := p.mirror.Get()
		var retry <-chan time.Time
		if report != nil && snapshot != nil { // The snapshot is nil until the watch has listed the report.
			err := p.publish(ctx, report, snapshot)
			p.err.Set(err)
			if err == nil {
				backoff = retryBackoff
			} else {
				p.logFailure(ctx, err)
				retry = time.After(backoff.Step())
				reportChanged = nil // Frequent changes on the node must not bypass the backoff.
			}
		}
		select {
		case <-ctx.Done():
			return
		case <-reportChanged:
		case <-storedChanged:
		case <-retry:
		}
	}
}

// publish creates or updates the stored report, unless it already equals report.
func (p *Publisher) publish(ctx context.Context, report *Report, snapshot *Snapshot) error {
	if snapshot.Lists != p.lists { // Forget the last write: a restore of etcd may have lost it.
		p.lastWrite = lastWrite{}
		p.lists = snapshot.Lists
	}
	stored := snapshot.ByName[p.node]
	// If the watch has yet to show the last write, build on that write's result. The watch's older version would cause a conflict.
	if p.lastWrite.isAheadOf(snapshot, stored) {
		stored = p.lastWrite.result
	} else {
		p.lastWrite.watchCaughtUp()
	}
	if stored == nil {
		// Create the report, and then go on: the API server adds managedFields to every new object, and the update below removes them.
		created, err := p.write(ctx, report.applyTo(nil /* stored */, p.kind, p.node))
		if err != nil {
			return err
		}
		stored = created
		p.lastWrite = lastWrite{result: created, basedOn: snapshot}
	}

	// A webhook or an older CRD may have altered the last write, so that stored never equals report. A repeat would be altered too.
	if p.lastWrite.produced(stored, report) {
		return nil
	}
	next := report.applyTo(stored, p.kind, p.node)
	if reflect.DeepEqual(next.Object, stored.Object) {
		return nil
	}
	result, err := p.write(ctx, next)
	if err != nil {
		p.lastWrite = lastWrite{}
		return err
	}
	p.lastWrite = lastWrite{report: report, result: result, basedOn: snapshot, olderVersions: p.lastWrite.olderVersions}
	if result.GetResourceVersion() != stored.GetResourceVersion() { // An update that changes nothing keeps the version.
		p.lastWrite.markOlder(stored.GetResourceVersion())
	}
	return nil
}

// write creates object or, if it has a resource version, updates it.
func (p *Publisher) write(ctx context.Context, object *unstructured.Unstructured) (result *unstructured.Unstructured, err error) {
	if data, err := object.MarshalJSON(); err == nil && len(data) > maxSize {
		p.failures.Add(1)
		return nil, fmt.Errorf("the report has %d bytes, and the limit is %d: what is stored stays as it is", len(data), maxSize)
	}
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	if object.GetResourceVersion() == "" {
		result, err = p.client.Create(ctx, object, metav1.CreateOptions{})
	} else {
		// Clear managedFields, which are about as large as the report. One empty entry does that, and later updates then record none.
		object.SetManagedFields([]metav1.ManagedFieldsEntry{{}})
		result, err = p.client.Update(ctx, object, metav1.UpdateOptions{})
	}
	if err != nil {
		p.failures.Add(1)
		return nil, err
	}
	p.writes.Add(1)
	p.log.Debug("wrote the report", "resourceVersion", result.GetResourceVersion())
	return result, nil
}

func (p *Publisher) logFailure(ctx context.Context, err error) {
	level := slog.LevelWarn
	if ctx.Err() != nil || isOutdated(err) {
		level = slog.LevelDebug
	}
	p.log.Log(ctx, level, "cannot write the report, will retry", "error", err)
}

// isOutdated reports whether err says that a write was based on an old version.
func isOutdated(err error) bool { return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) }

// lastWrite remembers the most recent write, for two purposes. It stands in for the watch, which shows a write only after a delay: see
// isAheadOf. And it keeps the same report from being written over and over: see produced.
type lastWrite struct {
	// report is what was to be stored, and result is what the API server did store.
	report *Report
	result *unstructured.Unstructured
	// basedOn is the watch's snapshot at the time of the write. Each event of the watch makes a new snapshot.
	basedOn *Snapshot
	// olderVersions has the resource versions that the Publisher's writes have replaced. After two quick writes, from version 1 to 2 and
	// from 2 to 3, the watch may still show 1 or 2. Versions are opaque, so this set is the only way to tell that those are older than 3.
	olderVersions map[string]bool
}

// isAheadOf reports whether the watch has yet to show the write. watched is the report in the watch's snapshot, or nil.
func (w *lastWrite) isAheadOf(snapshot *Snapshot, watched *unstructured.Unstructured) bool {
	showsEarlierWrite := watched != nil && w.olderVersions[watched.GetResourceVersion()]
	noEventSinceWrite := snapshot == w.basedOn
	return noEventSinceWrite || showsEarlierWrite
}

// watchCaughtUp notes that the watch has shown the write. It keeps report and result, which produced still needs.
func (w *lastWrite) watchCaughtUp() { w.basedOn, w.olderVersions = nil, nil }

func (w *lastWrite) markOlder(version string) {
	if w.olderVersions == nil {
		w.olderVersions = map[string]bool{}
	}
	w.olderVersions[version] = true
}

// produced reports whether stored is the result of this write, and the write was of an equal report.
func (w *lastWrite) produced(stored *unstructured.Unstructured, report *Report) bool {
	return w.result != nil && w.result.GetResourceVersion() == stored.GetResourceVersion() && reflect.DeepEqual(report, w.report)
}
