package slice

import (
	"context"
	"log/slog"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/metadata"

	"github.com/nodefit/nodefit/controller/internal/mirror"
	"github.com/nodefit/nodefit/internal/deviceid"
	"github.com/nodefit/nodefit/internal/latest"
	nodefitv1 "github.com/nodefit/nodefit/proto/nodefit/v1"
)

const (
	syncTimeout = time.Minute
	// watchDelay bounds the wait for the watch to show the last write.
	watchDelay = 2 * time.Second
)

var (
	// Resource is the API resource of ResourceSlices.
	Resource = schema.GroupVersionResource{Group: "resource.k8s.io", Version: "v1", Resource: "resourceslices"}

	retryBackoff = wait.Backoff{Duration: 25 * time.Millisecond, Cap: 15 * time.Second, Factor: 2, Jitter: 1.0 / 3, Steps: math.MaxInt32}
)

// Desired is what a node serves through DRA. It must not be changed.
type Desired struct {
	Node      metav1.Object
	Resources []*nodefitv1.Resource // nodefit's resources, such as nodefit.io/zigbee; each gets a pool of slices
	// HasDriver is true while the plugin's DRA driver runs, even with no resource.
	HasDriver bool
	// Lists counts the companion's list requests for the Node. It is 1 after the start, and grows after each possible restore of etcd.
	Lists int
}

// Problem says why the slices are not as desired. It is zero if they are.
type Problem struct {
	Reason string
	// Resources names the resources whose pools could not be written. A pool is the set of slices for one resource.
	Resources []string
}

// Publisher keeps the slices of one node. It makes no request, and watches nothing, while the node does not use DRA.
type Publisher struct {
	log      *slog.Logger
	node     string
	objects  dynamic.ResourceInterface
	metadata metadata.ResourceInterface

	desired          latest.Value[*Desired]
	problem          latest.Value[Problem]
	writes, failures atomic.Uint64

	// generation is the last generation that any pool was given.
	generation int64
	// writtenVersion is the resource version of the last write by [Publisher.sync], until the watch has shown that write.
	writtenVersion string
}

// NewPublisher returns a Publisher, which does nothing until it is run.
func NewPublisher(log *slog.Logger, objects dynamic.Interface, objectMetadata metadata.Interface, node string) *Publisher {
	return &Publisher{log: log, node: node, objects: objects.Resource(Resource), metadata: objectMetadata.Resource(Resource)}
}

// Set sets what the slices should contain. If desired is nil, the slices are left alone.
func (p *Publisher) Set(desired *Desired) { p.desired.Set(desired) }

// Problem returns why the slices cannot be written, and a channel that is closed when that changes.
func (p *Publisher) Problem() (Problem, <-chan struct{}) { return p.problem.Get() }

// Writes returns how many write requests have succeeded, and how many have failed.
func (p *Publisher) Writes() (succeeded, failed uint64) { return p.writes.Load(), p.failures.Load() }

// Run publishes until ctx ends. It does not delete the slices when it returns.
func (p *Publisher) Run(ctx context.Context) {
	// A node with no DRA resource may still have old slices: from before the companion started, or brought back by a restore of etcd.
	// Desired.Lists grows at both events, so look for them once for each of its values. That is needed only while the driver runs, since
	// the kubelet itself deletes the slices of a driver that does not.
	listsAtLastCleanup := 0
	for ctx.Err() == nil {
		desired, changed := p.desired.Get()
		if desired != nil {
			mayHaveLeftovers := desired.HasDriver && desired.Lists != listsAtLastCleanup
			if len(desired.Resources) > 0 || mayHaveLeftovers {
				p.publish(ctx)
				listsAtLastCleanup = desired.Lists
				continue
			}
		}
		select {
		case <-ctx.Done():
		case <-changed:
		}
	}
}

// publish watches the node's slices and keeps them as desired. It returns when no resource is desired and the old slices are deleted.
func (p *Publisher) publish(ctx context.Context) {
	ctx, stop := context.WithCancel(ctx)
	var watch sync.WaitGroup
	defer watch.Wait()
	defer stop()
	slicesMirror := mirror.New("ResourceSlice", &metav1.PartialObjectMetadata{}, p.metadata, fields.AndSelectors(
		fields.OneTermEqualSelector("spec.nodeName", p.node), fields.OneTermEqualSelector("spec.driver", deviceid.Driver)))
	watch.Go(func() { slicesMirror.Run(ctx) })

	backoff := retryBackoff
	for ctx.Err() == nil {
		desired, desiredChanged := p.desired.Get()
		snapshot, storedChanged := slicesMirror.Get()
		if desired != nil && snapshot != nil { // The snapshot is nil until the slices have been listed.
			if !p.syncAndReport(ctx, desired, snapshot.ByName) {
				select {
				case <-ctx.Done():
				case <-time.After(backoff.Step()):
				}
				continue
			}
			backoff = retryBackoff
			if len(desired.Resources) == 0 {
				return
			}
			// Wait until the watch shows the last write: a pool that looks half written would be written again.
			slicesMirror.AwaitVersion(ctx, p.writtenVersion, watchDelay)
			p.writtenVersion = ""
		}
		select {
		case <-ctx.Done():
		case <-desiredChanged:
		case <-storedChanged:
		}
	}
}

// syncAndReport writes the slices once, and updates [Publisher.Problem] with the outcome. have is the slices' metadata, by name.
func (p *Publisher) syncAndReport(ctx context.Context, desired *Desired, have stored) (succeeded bool) {
	syncCtx, cancel := context.WithTimeout(ctx, syncTimeout)
	defer cancel()
	unwritten, err := p.sync(syncCtx, desired, have)
	watchIsBehind := apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err)
	if ctx.Err() != nil || watchIsBehind { // Neither is worth reporting: a watch that is behind catches up.
		return false
	}
	var problem Problem
	if err != nil {
		problem = Problem{err.Error(), unwritten}
		p.log.Warn("cannot write the ResourceSlices, will retry", "error", err)
	}
	if reported, _ := p.problem.Get(); reported.Reason != problem.Reason || !slices.Equal(reported.Resources, problem.Resources) {
		p.problem.Set(problem)
	}
	return err == nil
}

// countWrite adds the outcome of a write request to the metrics, and returns it.
func (p *Publisher) countWrite(err error) error {
	if err == nil {
		p.writes.Add(1)
	} else {
		p.failures.Add(1)
	}
	return err
}
