package lease_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodefit/nodefit/controller/manager/internal/lease"
)

// server keeps a Lease as an API server does.
type server struct {
	mu      sync.Mutex
	lease   *coordinationv1.Lease
	version int
}

// link is one replica's way to it. While it is cut, a request arrives or not, and no reply comes.
type link struct {
	*server
	cut, arrives atomic.Bool
}

func (l *link) call(ctx context.Context, handle func() error) (*coordinationv1.Lease, error) {
	err := ctx.Err()
	if err != nil {
		return nil, err
	}
	l.mu.Lock()
	if !l.cut.Load() || l.arrives.Load() {
		err = handle()
	}
	reply := l.lease.DeepCopy()
	l.mu.Unlock()
	if l.cut.Load() {
		<-ctx.Done()
		return nil, ctx.Err()
	}
	return reply, err
}

func (l *link) Get(ctx context.Context) (*coordinationv1.Lease, error) {
	return l.call(ctx, func() error {
		if l.lease == nil {
			return apierrors.NewNotFound(coordinationv1.Resource("leases"), "")
		}
		return nil
	})
}

func (l *link) Put(ctx context.Context, next *coordinationv1.Lease) (*coordinationv1.Lease, error) {
	return l.call(ctx, func() error {
		current := ""
		if l.lease != nil {
			current = l.lease.ResourceVersion
		}
		if next.ResourceVersion != current {
			return apierrors.NewConflict(coordinationv1.Resource("leases"), "", errors.New("it has changed"))
		}
		l.version++
		l.lease = next.DeepCopy()
		l.lease.ResourceVersion = fmt.Sprint(l.version)
		return nil
	})
}

func candidate(store lease.Store, name string) *lease.Candidate {
	return &lease.Candidate{
		Store: store, Identity: name, Duration: 15 * time.Second, RenewDeadline: 10 * time.Second, RetryPeriod: 2 * time.Second,
		Log: slog.New(slog.DiscardHandler),
	}
}

func TestThereIsNeverASecondLeaderAndInTheEndThereIsOne(t *testing.T) {
	for seed := range uint64(20) {
		synctest.Test(t, func(t *testing.T) {
			ctx, stop := context.WithCancel(t.Context())
			var leaders, terms atomic.Int32
			var replicas sync.WaitGroup
			shared := new(server)
			links := []*link{{server: shared}, {server: shared}, {server: shared}}
			for i, l := range links {
				replicas.Go(func() {
					for run := 0; ctx.Err() == nil; run++ {
						_ = candidate(l, fmt.Sprint(i, "-", run)).WhileLeader(ctx, func(term context.Context) {
							if terms.Add(1); leaders.Add(1) > 1 {
								t.Errorf("seed %d: there are two leaders", seed)
							}
							<-term.Done()
							leaders.Add(-1)
						})
					}
				})
			}
			random := rand.New(rand.NewPCG(seed, 0))
			for range 200 {
				l := links[random.IntN(len(links))]
				l.cut.Store(random.IntN(2) == 0)
				l.arrives.Store(random.IntN(2) == 0)
				time.Sleep(time.Duration(random.IntN(10000)) * time.Millisecond)
			}
			for _, l := range links {
				l.cut.Store(false)
			}
			time.Sleep(30 * time.Second)
			if leaders.Load() != 1 || terms.Load() < 3 {
				t.Errorf("seed %d: there are %d leaders, after %d terms", seed, leaders.Load(), terms.Load())
			}
			stop()
			replicas.Wait()
		})
	}
}

func TestALeaderHandsOnTheLeaseOnceItHasStoppedWriting(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := &link{server: new(server)}
		first, resign := context.WithCancel(t.Context())
		const windDown = 21 * time.Second
		ended := make(chan error)
		go func() {
			ended <- candidate(store, "first").WhileLeader(first, func(term context.Context) {
				<-term.Done()
				time.Sleep(windDown)
			})
		}()
		synctest.Wait()
		resign()
		start := time.Now()
		err := candidate(store, "second").WhileLeader(t.Context(), func(context.Context) {
			if waited := time.Since(start); waited < windDown || waited > windDown+2*time.Second {
				t.Errorf("the second leads after %v", waited)
			}
		})
		if firstErr := <-ended; firstErr != nil || !errors.Is(err, lease.ErrLost) {
			t.Errorf("they end with %v and %v", firstErr, err)
		}
	})
}

// start runs a replica until it is told to resign, or the test ends. leads says whether it is the leader now.
func start(t *testing.T, store lease.Store, name string) (leads *atomic.Bool, resign func()) {
	t.Helper()
	ctx, resign := context.WithCancel(t.Context())
	leads = new(atomic.Bool)
	var running sync.WaitGroup
	running.Go(func() {
		_ = candidate(store, name).WhileLeader(ctx, func(term context.Context) {
			leads.Store(true)
			<-term.Done()
			leads.Store(false)
		})
	})
	t.Cleanup(running.Wait)
	synctest.Wait()
	return leads, resign
}

// slowLink answers each write after a delay.
type slowLink struct {
	*link
	delay time.Duration
}

func (l slowLink) Put(ctx context.Context, next *coordinationv1.Lease) (*coordinationv1.Lease, error) {
	time.Sleep(l.delay)
	return l.link.Put(ctx, next)
}

func TestALeaderOutlastsASlowAPIServer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		leads, _ := start(t, slowLink{&link{server: new(server)}, 4500 * time.Millisecond}, "only")
		time.Sleep(time.Minute)
		if !leads.Load() {
			t.Error("it has given up, though every renewal succeeded")
		}
	})
}

func TestALeaseIsHandedOnAfterARenewalWithNoAnswer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		first := &link{server: new(server)}
		_, resign := start(t, first, "first")
		secondLeads, _ := start(t, &link{server: first.server}, "second")
		first.arrives.Store(true)
		first.cut.Store(true)
		time.Sleep(3 * time.Second)
		resign()
		time.Sleep(3 * time.Second)
		first.cut.Store(false)
		time.Sleep(3 * time.Second)
		if !secondLeads.Load() {
			t.Error("the second waits for the lease to run out")
		}
	})
}

func TestDeletingTheLeaseMakesNoSecondLeader(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		first := &link{server: new(server)}
		firstLeads, _ := start(t, first, "first")
		secondLeads, _ := start(t, &link{server: first.server}, "second")
		first.cut.Store(true)
		first.mu.Lock()
		first.lease = nil
		first.mu.Unlock()
		for range 20 {
			time.Sleep(time.Second)
			if synctest.Wait(); firstLeads.Load() && secondLeads.Load() {
				t.Fatal("there are two leaders")
			}
		}
		if !secondLeads.Load() {
			t.Error("nobody has taken over")
		}
	})
}

// The leases are as client-go's leaderelection writes them, which release 0.2.0 used.
func TestTheHoldersClockDoesNotCount(t *testing.T) {
	for name, c := range map[string]struct {
		holder     string
		skew, wait time.Duration
	}{
		"behind":    {"old", -time.Hour, 30 * time.Second},
		"ahead":     {"old", time.Hour, 30 * time.Second},
		"handed on": {"", time.Hour, 0},
	} {
		synctest.Test(t, func(t *testing.T) {
			began, stamp := time.Now(), metav1.NewMicroTime(time.Now().Add(c.skew))
			store := &link{server: &server{lease: &coordinationv1.Lease{
				ObjectMeta: metav1.ObjectMeta{ResourceVersion: "earlier"},
				Spec:       coordinationv1.LeaseSpec{HolderIdentity: &c.holder, LeaseDurationSeconds: new(int32(30)), AcquireTime: &stamp, RenewTime: &stamp},
			}}}
			_ = candidate(store, "new").WhileLeader(t.Context(), func(context.Context) {
				if waited := time.Since(began); waited != c.wait {
					t.Errorf("%s: it leads after %v, not %v", name, waited, c.wait)
				}
			})
		})
	}
}

func TestALeaderEndsSoonAlthoughTheAPIServerHangs(t *testing.T) {
	for range 20 { // A select picks at random among the cases that are ready.
		synctest.Test(t, func(t *testing.T) {
			store := &link{server: new(server)}
			ctx, stop := context.WithCancel(t.Context())
			start := time.Now()
			_ = candidate(store, "only").WhileLeader(ctx, func(context.Context) {
				store.cut.Store(true)
				time.Sleep(3 * time.Second)
				stop()
			})
			if took := time.Since(start); took > 12*time.Second { // One renewal, and the release.
				t.Errorf("it has ended after %v", took)
			}
		})
	}
}

func TestALeaderThatEndsLeavesADeletedLeaseDeleted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := &link{server: new(server)}
		_ = candidate(store, "only").WhileLeader(t.Context(), func(context.Context) {
			store.mu.Lock()
			defer store.mu.Unlock()
			store.lease = nil
		})
		if store.lease != nil {
			t.Errorf("there is %v", store.lease)
		}
	})
}
