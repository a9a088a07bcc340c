package dra

import (
	"context"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	drav1 "k8s.io/kubelet/pkg/apis/dra/v1"

	"github.com/nodefit/nodefit/internal/latest"
	"github.com/nodefit/nodefit/plugin/internal/checkpoint"
	"github.com/nodefit/nodefit/plugin/internal/cri"
	"github.com/nodefit/nodefit/plugin/internal/ledger"
	nodefitv1 "github.com/nodefit/nodefit/proto/nodefit/v1"
)

// elsewhere stands for a device of another driver.
const elsewhere = "elsewhere"

// cluster plays the ledger, and a companion that reads one claim.
type cluster struct {
	mu sync.Mutex
	// device is the claim's. If it is empty, the claim cannot be read.
	device   string
	prepared []string
	released []string
	lookups  int
}

func (c *cluster) Prepare(_ context.Context, a *ledger.Allocation) ([]*ledger.Holder, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.prepared = append(c.prepared, a.Devices[0].Name)
	return nil, nil
}

func (*cluster) Sync() {}

func (c *cluster) Release(_ context.Context, uids []string) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.released = append(c.released, uids...)
	return nil
}

func (c *cluster) allocate(device string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.device = device
}

func (c *cluster) answer() *nodefitv1.ClaimAnswer {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.lookups++
	if c.device == "" {
		return &nodefitv1.ClaimAnswer{Error: "too many requests"}
	}
	if c.device == elsewhere {
		return &nodefitv1.ClaimAnswer{Allocation: &nodefitv1.Allocation{Uid: "uid"}}
	}
	return &nodefitv1.ClaimAnswer{Allocation: &nodefitv1.Allocation{Uid: "uid", Results: []*nodefitv1.AllocationResult{{Request: "r", Device: c.device}}}}
}

// expect lets some time pass, and checks what has been asked for so far.
func (c *cluster) expect(t *testing.T, after time.Duration, lookups int, prepared ...string) {
	t.Helper()
	time.Sleep(after)
	synctest.Wait()
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.lookups != lookups || !slices.Equal(c.prepared, prepared) {
		t.Fatalf("%d lookups have prepared %q, want %d and %q", c.lookups, c.prepared, lookups, prepared)
	}
}

// startDriver runs a driver with no socket. It must be called in a bubble.
func startDriver(t *testing.T) (*Driver, *cluster) {
	c := &cluster{}
	d := New(Options{Books: c, Log: slog.New(slog.DiscardHandler)})
	go d.Run(t.Context())
	go func() {
		for {
			select {
			case asked := <-d.lookups.queue:
				asked.answer <- c.answer()
			case <-t.Context().Done():
				return
			}
		}
	}()
	return d, c
}

func usedBy(prepared bool, pods ...string) Snapshot {
	return Snapshot{KubeletClaims: map[string]checkpoint.Claim{"uid": {Namespace: "default", Name: "claim", PodUIDs: pods, Prepared: prepared}}}
}

func TestAClaimIsPreparedAgainOnceForEachFurtherPod(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d, c := startDriver(t)
		c.allocate("a")
		d.Serve(usedBy(false, "first"))
		c.expect(t, time.Hour, 0)

		d.Serve(usedBy(true, "first"))
		c.expect(t, 0, 1, "a")
		d.Serve(usedBy(true, "first"))
		c.expect(t, time.Hour, 1, "a")

		c.allocate("b")
		d.Serve(usedBy(true, "first", "second"))
		c.expect(t, 0, 2, "a", "b")
		d.Serve(usedBy(true, "second"))
		c.expect(t, time.Hour, 2, "a", "b")
	})
}

func TestAClaimThatCannotBeReadIsTriedAgainWhileTheKubeletHasIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d, c := startDriver(t)
		d.Serve(usedBy(true, "first"))
		c.expect(t, 2*reconcilePause, 3)
		c.allocate("a")
		c.expect(t, time.Hour, 4, "a")

		c.allocate("")
		d.Serve(usedBy(true, "second"))
		c.expect(t, 0, 5, "a")
		d.Serve(Snapshot{})
		c.expect(t, time.Hour, 5, "a")
	})
}

func TestPrepareAnswersBeforeTheKubeletGivesUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &service{driver: New(Options{Log: slog.New(slog.DiscardHandler)})}
		for _, limit := range []time.Duration{3 * time.Second, 45 * time.Second} {
			ctx, cancel := context.WithTimeout(t.Context(), limit)
			reply, err := s.NodePrepareResources(ctx, &drav1.NodePrepareResourcesRequest{Claims: []*drav1.Claim{{Uid: "uid"}}})
			if err != nil || ctx.Err() != nil || !strings.Contains(reply.GetClaims()["uid"].GetError(), "no companion answers") {
				t.Errorf("with %v to answer, it gave %v, %v, and the call has %v", limit, reply, err, ctx.Err())
			}
			cancel()
		}
	})
}

// fakeRuntime has the pod "first", which is alive until the test ends it.
type fakeRuntime struct{ latest.Value[*cri.Snapshot] }

func (r *fakeRuntime) Latest() (*cri.Snapshot, <-chan struct{}) { return r.Get() }

func (*fakeRuntime) Ask() {}

func (r *fakeRuntime) setAlive(alive bool) {
	r.Set(&cri.Snapshot{Pods: map[string]*cri.Pod{"first": {Namespace: "default", Name: "first", Alive: alive}}})
}

func TestUnprepareIsRefusedWhileAPodNeedsTheClaim(t *testing.T) {
	for name, tc := range map[string]struct {
		listed, listedLater []string
		aliveLater          bool
		wantError           string
	}{
		"the pod ends":           {[]string{"first"}, []string{"first"}, false, ""},
		"the pod goes on":        {[]string{"first"}, []string{"first"}, true, "pod default/first still has it"},
		"it ends, and one joins": {[]string{"first"}, []string{"first", "new"}, false, "the kubelet has just given it to another pod"},
		// The kubelet writes that a pod has left a claim only once all of that pod's claims are unprepared.
		"an ended pod is still listed": {[]string{"ended", "first"}, []string{"ended", "first"}, false, ""},
	} {
		synctest.Test(t, func(t *testing.T) {
			c, runtime := &cluster{}, &fakeRuntime{}
			d := New(Options{Books: c, Runtime: runtime, Log: slog.New(slog.DiscardHandler)})
			d.Serve(usedBy(true, tc.listed...))
			runtime.setAlive(true)
			time.AfterFunc(endingTime/2, func() {
				d.Serve(usedBy(true, tc.listedLater...))
				runtime.setAlive(tc.aliveLater)
			})
			request := &drav1.NodeUnprepareResourcesRequest{Claims: []*drav1.Claim{{Uid: "uid"}, {Uid: "other"}}}
			reply, err := (&service{driver: d}).NodeUnprepareResources(t.Context(), request)
			wantReleased := []string{"uid", "other"}
			if tc.wantError != "" {
				wantReleased = []string{"other"}
			}
			if err != nil || reply.GetClaims()["uid"].GetError() != tc.wantError || !slices.Equal(c.released, wantReleased) {
				t.Errorf("%s: it gave %v, %v, and released %q", name, reply, err, c.released)
			}
		})
	}
}

func TestAPodStaysUncheckedWhileItsClaimHasNoDeviceHere(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d, c := startDriver(t)
		c.allocate(elsewhere)
		snapshot := usedBy(true, "first")
		d.Serve(snapshot)
		c.expect(t, reconcilePause, 2)
		if unchecked := d.UncheckedPods(snapshot.KubeletClaims); !slices.Equal(unchecked["uid"], []string{"first"}) {
			t.Errorf("the unchecked pods are %v", unchecked)
		}
	})
}
