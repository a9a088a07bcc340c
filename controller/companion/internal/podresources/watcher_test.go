package podresources

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/golang/mock/gomock"
	"github.com/google/go-cmp/cmp"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	v1 "k8s.io/kubelet/pkg/apis/podresources/v1"

	"github.com/nodefit/nodefit/internal/latest"
	"github.com/nodefit/nodefit/mocks"
)

const gpu = "example.com/gpu"

var (
	errDown      = status.Error(codes.Unavailable, "connection refused")
	errThrottled = status.Error(codes.ResourceExhausted, "rejected by rate limit")
)

// rig is a Watcher of a mock kubelet, in a synctest bubble, where sleeping takes no time.
type rig struct {
	*Watcher
	t       *testing.T
	client  *mocks.MockPodResourcesListerClient
	changed latest.Signal
	ended   latest.Signal

	mu      sync.Mutex
	pods    []*v1.PodResources
	err     error
	started time.Time
	lists   int
}

func withRig(t *testing.T, test func(*testing.T, *rig)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		r := &rig{
			t: t, client: mocks.NewMockPodResourcesListerClient(gomock.NewController(t)),
			changed: latest.NewSignal(), ended: latest.NewSignal(), started: time.Now().Add(-time.Hour),
		}
		r.Watcher = NewWatcher(Options{
			Log: slog.New(slog.DiscardHandler), Client: r.client, Changed: r.changed, Ended: r.ended, Interval: time.Hour,
			Started: func() time.Time {
				r.mu.Lock()
				defer r.mu.Unlock()
				return r.started
			},
		})
		test(t, r)
	})
}

// start runs the watcher against a kubelet that lists pods until it is told otherwise.
func (r *rig) start(pods ...*v1.PodResources) {
	r.pods = pods
	r.client.EXPECT().List(gomock.Any(), gomock.Any()).AnyTimes().DoAndReturn(
		func(context.Context, *v1.ListPodResourcesRequest, ...grpc.CallOption) (*v1.ListPodResourcesResponse, error) {
			r.mu.Lock()
			defer r.mu.Unlock()
			r.lists++
			return &v1.ListPodResourcesResponse{PodResources: r.pods}, r.err
		})
	r.client.EXPECT().GetAllocatableResources(gomock.Any(), gomock.Any()).AnyTimes().Return(&v1.AllocatableResourcesResponse{}, nil)
	go r.Run(r.t.Context())
	synctest.Wait()
}

func (r *rig) answer(err error, pods ...*v1.PodResources) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.err, r.pods = err, pods
}

func (r *rig) restartKubelet(pods ...*v1.PodResources) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.started, r.pods = time.Now(), pods
	r.changed.Fire()
}

// advance lets d go by, and returns how many List calls were made meanwhile.
func (r *rig) advance(d time.Duration) int {
	count := func() int {
		r.mu.Lock()
		defer r.mu.Unlock()
		return r.lists
	}
	before := count()
	time.Sleep(d)
	synctest.Wait()
	return count() - before
}

func (r *rig) expect(state State, held ...string) {
	r.t.Helper()
	got, _ := r.Get()
	if got == nil {
		r.t.Fatal("there is no snapshot")
	}
	var ids []string
	for _, pod := range got.Pods {
		for _, device := range pod.Containers[0].Devices {
			ids = append(ids, device.ID)
		}
	}
	if got.State != state || !cmp.Equal(ids, held) {
		r.t.Fatalf("state %d with %v held, want %d with %v", got.State, ids, state, held)
	}
}

func onNUMA(ids ...int64) *v1.TopologyInfo {
	topology := &v1.TopologyInfo{}
	for _, id := range ids {
		topology.Nodes = append(topology.Nodes, &v1.NUMANode{ID: id})
	}
	return topology
}

func gpus(topology *v1.TopologyInfo, ids ...string) *v1.ContainerDevices {
	return &v1.ContainerDevices{ResourceName: gpu, DeviceIds: ids, Topology: topology}
}

func pod(name string, ids ...string) *v1.PodResources {
	return &v1.PodResources{Namespace: "default", Name: name, Containers: []*v1.ContainerResources{
		{Name: "main", Devices: []*v1.ContainerDevices{gpus(nil, ids...)}},
	}}
}

func TestSnapshotIsOrderedAndFreeOfRepetition(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.start(
			&v1.PodResources{Namespace: "b", Name: "finished", Containers: []*v1.ContainerResources{{Name: "main"}}},
			&v1.PodResources{Namespace: "a", Name: "static-pod-without-a-mirror", CpuIds: []int64{5, 4, 3}, Containers: []*v1.ContainerResources{
				{Name: "sidecar", Devices: []*v1.ContainerDevices{gpus(nil, "2")}},
				{
					Name:    "main",
					Devices: []*v1.ContainerDevices{gpus(onNUMA(8), "1"), gpus(onNUMA(0), "0"), gpus(onNUMA(0), "1")},
					CpuIds:  []int64{4, 3},
					Memory: []*v1.ContainerMemory{
						{MemoryType: "memory", Size: 2, Topology: onNUMA(8, 0)},
						{MemoryType: "hugepages-2Mi", Size: 1, Topology: onNUMA(0)},
					},
				},
			}},
		)
		want := &Snapshot{State: Current, Pods: []Pod{
			{Namespace: "a", Name: "static-pod-without-a-mirror", Resources: Resources{CPUs: []int64{3, 4, 5}}, Containers: []Container{
				{Name: "main", Resources: Resources{
					Devices: []Device{{Resource: gpu, ID: "0", NUMA: []int64{0}}, {Resource: gpu, ID: "1", NUMA: []int64{0, 8}}},
					CPUs:    []int64{3, 4},
					Memory:  []Memory{{"hugepages-2Mi", 1, []int64{0}}, {"memory", 2, []int64{0, 8}}},
				}},
				{Name: "sidecar", Resources: Resources{Devices: []Device{{Resource: gpu, ID: "2"}}}},
			}},
			{Namespace: "b", Name: "finished", Containers: []Container{{Name: "main"}}},
		}}
		got, _ := r.Get()
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("snapshot (-want +got):\n%s", diff)
		}
	})
}

func TestAnswerInAnotherOrderWakesNobody(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.start(pod("a", "0", "1"), pod("b", "2"))
		before, _ := r.Get()
		r.answer(nil, pod("b", "2"), pod("a", "1", "0"))
		polls := r.advance(time.Minute)
		if after, _ := r.Get(); polls == 0 || after != before {
			t.Errorf("after %d polls the snapshot was replaced: %t", polls, after != before)
		}
	})
}

func TestPausesDoubleUpToTheInterval(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.options.Interval = time.Minute
		r.start(pod("a", "0"))
		if n := r.advance(64 * time.Second); n != 7 {
			t.Errorf("%d polls after the first, want 7", n)
		}
		if n := r.advance(time.Hour); n != 60 {
			t.Errorf("%d polls in an idle hour with a holder, want 60", n)
		}
	})
}

func TestAnEndingCausesPollsOnlyWhileSomethingIsHeld(t *testing.T) {
	cpus := &v1.PodResources{Name: "a", Containers: []*v1.ContainerResources{{CpuIds: []int64{1}}}}
	for name, holder := range map[string]*v1.PodResources{"device": pod("a", "0"), "exclusive CPU": cpus} {
		t.Run(name, func(t *testing.T) {
			withRig(t, func(t *testing.T, r *rig) {
				r.start(holder)
				r.advance(10 * time.Minute)
				r.ended.Fire()
				r.advance(time.Second)
				r.answer(nil, pod("a")) // Kubelets before 1.34 go on listing a finished pod.
				if n := r.advance(time.Second); n != 1 {
					t.Errorf("%d polls in the second after the release, want 1", n)
				}
				r.expect(Current)

				r.advance(10 * time.Minute)
				r.ended.Fire()
				if n := r.advance(time.Minute); n != 0 {
					t.Errorf("%d polls after the end of a pod that held nothing", n)
				}
			})
		})
	}
}

func TestFileChangeIsFollowedOnceItHasSettled(t *testing.T) {
	withRig(t, func(_ *testing.T, r *rig) {
		r.start()
		r.advance(time.Minute)
		r.answer(nil, pod("a", "0"))
		r.changed.Fire()
		r.advance(settle - time.Millisecond)
		r.expect(Current)
		r.advance(time.Millisecond)
		r.expect(Current, "0")
	})
}

func TestPodListedOnlyAfterItsCheckpointIsSeen(t *testing.T) {
	withRig(t, func(_ *testing.T, r *rig) {
		r.start()
		r.advance(time.Minute)
		r.changed.Fire()
		r.advance(settle)
		r.answer(nil, pod("a", "0"))
		r.advance(time.Second)
		r.expect(Current, "0")
	})
}

func TestStormOfFileChangesStaysFarUnderTheRateLimit(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.start()
		polls := 0
		for range 1000 {
			r.changed.Fire()
			polls += r.advance(10 * time.Millisecond)
		}
		if polls < 4 || polls > 5 {
			t.Errorf("%d polls in 10 s, want 4 or 5", polls)
		}
	})
}

func TestErrorKeepsTheLastAnswerAndBacksOff(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.start(pod("a", "0"))
		r.answer(errDown)
		if n := r.advance(time.Minute); n > 12 {
			t.Errorf("%d polls in a minute of errors", n)
		}
		r.expect(Stale, "0")
		r.answer(nil, pod("b", "1"))
		r.advance(maxRetry)
		r.expect(Current, "1")
	})
}

func TestKubeletThatNeverAnsweredIsUnknown(t *testing.T) {
	withRig(t, func(_ *testing.T, r *rig) {
		r.err = errDown
		r.start()
		r.advance(time.Minute)
		r.expect(Unknown)
	})
}

func TestHungKubeletTimesOut(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.client.EXPECT().List(gomock.Any(), gomock.Any()).DoAndReturn(
			func(ctx context.Context, _ *v1.ListPodResourcesRequest, _ ...grpc.CallOption) (*v1.ListPodResourcesResponse, error) {
				<-ctx.Done()
				return nil, ctx.Err()
			})
		r.start(pod("a", "0"))
		if got, _ := r.Get(); got != nil {
			t.Errorf("snapshot %+v before the first result", got)
		}
		r.advance(callTimeout)
		r.expect(Unknown)
		r.advance(time.Second)
		r.expect(Current, "0")
	})
}

func TestRateLimitingMattersOnlyIfItLasts(t *testing.T) {
	withRig(t, func(_ *testing.T, r *rig) {
		r.start(pod("a", "0"))
		r.answer(errThrottled)
		r.advance(5 * time.Second)
		r.expect(Current, "0")
		r.advance(10 * time.Second)
		r.expect(Stale, "0")
	})
}

func TestJustStartedKubeletIsNotTrusted(t *testing.T) {
	for name, early := range map[string][]*v1.PodResources{
		"no pods":             nil,
		"static pods only":    {pod("etcd")},
		"pod without devices": {pod("a")},
	} {
		t.Run(name, func(t *testing.T) {
			withRig(t, func(_ *testing.T, r *rig) {
				r.start(pod("a", "0"))
				r.restartKubelet(early...)
				r.advance(warmUp - time.Second)
				r.expect(Stale, "0")
				r.advance(2 * time.Second)
				r.expect(Current)
			})
		})
	}
}

func TestKubeletIsNotTrustedHoweverLongItLacksOurOwnPod(t *testing.T) {
	own := &v1.PodResources{Namespace: "nodefit", Name: "nodefit-node", Containers: []*v1.ContainerResources{{Name: "companion"}}}
	for name, early := range map[string][]*v1.PodResources{"no pods": nil, "static pods only": {pod("etcd")}} {
		t.Run(name, func(t *testing.T) {
			withRig(t, func(_ *testing.T, r *rig) {
				r.options.Namespace = own.GetNamespace()
				r.start(own, pod("a", "0"))
				r.restartKubelet(early...)
				r.advance(10 * time.Minute)
				r.expect(Stale, "0")

				r.answer(nil, own) // The holder may be next.
				r.advance(warmUp - time.Second)
				r.expect(Stale, "0")
				r.advance(2 * time.Second)
				r.expect(Current)
			})
		})
	}
}

func TestKubeletThatHasCaughtUpIsTrustedAtOnce(t *testing.T) {
	withRig(t, func(_ *testing.T, r *rig) {
		r.started = time.Now()
		r.start()
		r.expect(Unknown)
		r.answer(nil, pod("a", "0"))
		r.advance(time.Second)
		r.expect(Current, "0")
		r.answer(nil)
		r.advance(2 * time.Second)
		r.expect(Current)
	})
}

func TestAllocatableIsReadAfresh(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		call := func() *gomock.Call { return r.client.EXPECT().GetAllocatableResources(gomock.Any(), gomock.Any()) }
		gomock.InOrder(
			call().Return(&v1.AllocatableResourcesResponse{CpuIds: []int64{1}}, nil),
			call().Return(nil, errDown),
			call().Return(&v1.AllocatableResourcesResponse{CpuIds: []int64{1}, Devices: []*v1.ContainerDevices{gpus(onNUMA(0), "late")}}, nil),
		)
		r.start()
		r.advance(63500 * time.Millisecond) // This is the first poll after allocatableTTL.
		r.expect(Stale)
		r.advance(time.Second)
		got, _ := r.Get()
		want := Resources{CPUs: []int64{1}, Devices: []Device{{Resource: gpu, ID: "late", NUMA: []int64{0}}}}
		if diff := cmp.Diff(want, got.Allocatable); diff != "" {
			t.Errorf("allocatable (-want +got):\n%s", diff)
		}
	})
}

func TestWaitingForAReleaseSeldomReadsAllocatable(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		var reads atomic.Int64
		r.client.EXPECT().GetAllocatableResources(gomock.Any(), gomock.Any()).AnyTimes().DoAndReturn(
			func(context.Context, *v1.AllocatableResourcesRequest, ...grpc.CallOption) (*v1.AllocatableResourcesResponse, error) {
				return &v1.AllocatableResourcesResponse{CpuIds: []int64{reads.Add(1)}}, nil
			})
		expectRead := func(want int64) {
			t.Helper()
			if got, _ := r.Get(); !cmp.Equal(got.Allocatable.CPUs, []int64{want}) {
				t.Errorf("the snapshot is of read %v, want %d", got.Allocatable.CPUs, want)
			}
		}
		r.start(pod("holder", "a"))
		r.advance(59 * time.Second)
		expectRead(1)
		r.advance(5 * time.Second)
		expectRead(2)
		r.changed.Fire()
		r.advance(settle)
		expectRead(3)
		r.advance(10 * time.Second)
		expectRead(4) // the follow-up
	})
}
