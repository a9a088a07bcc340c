package cri

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"go.uber.org/goleak"
	runtimev1 "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/nodefit/nodefit/internal/testing/testenv"
	"github.com/nodefit/nodefit/mocks/stubruntime"
	"github.com/nodefit/nodefit/plugin/internal/host"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// patience is below idlePause, so that the slow timer cannot have caused what a test sees.
const patience = time.Minute

var pod = stubruntime.Pod{UID: "uid", Namespace: "default", Name: "pod"}

// newRuntime returns a runtime that has started, and a watcher of it that has not.
func newRuntime(t *testing.T, product stubruntime.Product) (*stubruntime.Runtime, *Watcher) {
	t.Helper()
	dir, err := os.MkdirTemp("", "cri") //nolint:usetesting // t.TempDir is too long for a socket's path.
	testenv.Require(t, err)
	runtime := stubruntime.New(filepath.Join(dir, "runtime.sock"), product)
	t.Cleanup(func() {
		runtime.Stop()
		testenv.Require(t, os.RemoveAll(dir))
	})
	testenv.Require(t, runtime.Start())
	return runtime, NewWatcher(Options{Root: dir, Sockets: []string{"/absent.sock", "/runtime.sock"}})
}

func start(t *testing.T, w *Watcher) {
	var running sync.WaitGroup
	running.Go(func() { w.Run(t.Context()) })
	t.Cleanup(running.Wait)
}

func await(t *testing.T, w *Watcher, done func(*Snapshot) bool) *Snapshot {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	for {
		snapshot := w.Snapshot()
		if done(snapshot) {
			return snapshot
		}
		select {
		case <-w.Changed():
		case <-ctx.Done():
			t.Fatalf("the snapshot is still %+v", snapshot)
		}
	}
}

func isCurrent(s *Snapshot) bool { return s.Current }

func hasPod(s *Snapshot) bool { return s.Pods[pod.UID] != nil && len(s.Pods[pod.UID].Containers) > 0 }

func TestFollowsEachRuntime(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		product stubruntime.Product
		cdi     Support
		events  bool
	}{
		"containerd 1.7": {stubruntime.Containerd1(), Off, false},
		"containerd 2":   {stubruntime.Containerd2(), On, true},
		"CRI-O":          {stubruntime.CRIO(), On, false},
		"another":        {stubruntime.Product{Name: "another"}, Unknown, false},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			runtime, w := newRuntime(t, c.product)
			start(t, w)
			if got := await(t, w, isCurrent).CDI; got != c.cdi {
				t.Errorf("CDI is %q, want %q", got, c.cdi)
			}
			if c.events {
				awaitCalls(t, runtime, "GetContainerEvents", 1)
			}
			w.Hint() // A container's mounts come before the runtime lists it.
			runtime.Run(stubruntime.Container{Pod: pod, Name: "main"})
			await(t, w, hasPod)
			w.Hint()
			runtime.StopPod(pod)
			await(t, w, func(s *Snapshot) bool { return !s.Pods[pod.UID].Alive })
			if !c.events && runtime.Calls("GetContainerEvents") > 0 {
				t.Error("it has asked for events, which the kubelet might then miss")
			}
		})
	}
}

func awaitCalls(t *testing.T, runtime *stubruntime.Runtime, method string, n int) {
	t.Helper()
	testenv.Eventually(t, patience, func() error {
		if got := runtime.Calls(method); got < n {
			return fmt.Errorf("%s has been called %d times, want %d", method, got, n)
		}
		return nil
	})
}

func TestASnapshotHasTheLastRunOfEachContainer(t *testing.T) {
	t.Parallel()
	runtime, w := newRuntime(t, stubruntime.Containerd2())
	devices := []stubruntime.Device{{Path: "/dev/stick", Type: "c", Major: 188, Minor: 1}}
	runtime.Exit(runtime.Run(stubruntime.Container{Pod: pod, Name: "main"}))
	runtime.Create(stubruntime.Container{Pod: pod, Name: "main", Devices: devices})
	main := runtime.Run(stubruntime.Container{
		Pod: pod, Name: "main", Devices: devices, Mounts: []string{"/state/claims/a.json", "proc"},
		Env:         []string{"SECRET=x", "NODEFIT_HOLDER_B=x", "NODEFIT_HOLDER_A=own", "NODEFIT_HOLDER_A=last"},
		Annotations: map[string]string{"nodefit.io/a": "b", "other.io/a": "c"},
	})
	admin := runtime.Run(stubruntime.Container{Pod: pod, Name: "admin", Devices: devices, Privileged: true})
	start(t, w)
	want := &Pod{UID: "uid", Namespace: "default", Name: "pod", Alive: true, Containers: []*Container{
		{ID: admin, Name: "admin", State: Running, Spec: &Spec{Privileged: true}},
		{ID: main, Name: "main", State: Running, Annotations: map[string]string{"nodefit.io/a": "b"}, Spec: &Spec{
			Devices: []Device{{"/dev/stick", host.Number{Type: host.Char, Major: 188, Minor: 1}}},
			Mounts:  []string{"/state/claims/a.json"}, Env: map[string]string{"NODEFIT_HOLDER_A": "last"},
		}},
	}}
	if diff := cmp.Diff(want, await(t, w, isCurrent).Pods[pod.UID], cmpopts.IgnoreFields(Container{}, "Created")); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}

	runtime.StopPod(pod)
	w.Ask()
	await(t, w, func(s *Snapshot) bool { return !s.Pods[pod.UID].Alive })
	if got := runtime.Calls("ContainerStatus"); got != 2 {
		t.Errorf("two containers were inspected %d times", got)
	}
}

func TestAContainerWhoseStartWasCutShortCountsAsExited(t *testing.T) {
	t.Parallel()
	for age, want := range map[time.Duration]State{0: Created, startTimeout: Exited} {
		listed := &runtimev1.Container{State: runtimev1.ContainerState_CONTAINER_CREATED, CreatedAt: time.Now().Add(-age).UnixNano()}
		if got := containerOf(listed).State; got != want {
			t.Errorf("after %v its state is %d, want %d", age, got, want)
		}
	}
}

func TestARuntimeThatStopsLeavesItsLastAnswer(t *testing.T) {
	t.Parallel()
	for _, product := range []stubruntime.Product{stubruntime.Containerd1(), stubruntime.Containerd2()} {
		runtime, w := newRuntime(t, product)
		runtime.Run(stubruntime.Container{Pod: pod, Name: "main"})
		start(t, w)
		await(t, w, hasPod)
		runtime.Stop()
		stale := await(t, w, func(s *Snapshot) bool { return strings.Contains(s.Problem, "--runtime-socket") })
		if stale.Current || !hasPod(stale) {
			t.Errorf("%s: the snapshot is %+v", product.Version, stale)
		}
		runtime.RemovePod(pod)
		testenv.Require(t, runtime.Start())
		if fresh := await(t, w, isCurrent); fresh.Problem != "" || len(fresh.Pods) > 0 {
			t.Errorf("%s: the snapshot is %+v", product.Version, fresh)
		}
	}
}

func TestAContainerThatCannotBeInspectedHidesNoOther(t *testing.T) {
	t.Parallel()
	runtime, w := newRuntime(t, stubruntime.Containerd2())
	devices := []stubruntime.Device{{Path: "/dev/stick", Type: "c", Major: 188}}
	good := runtime.Run(stubruntime.Container{Pod: pod, Name: "good", Devices: devices})
	bad := runtime.Run(stubruntime.Container{Pod: pod, Name: "bad", Devices: devices})
	runtime.FailInspection(bad)
	start(t, w)
	got := await(t, w, isCurrent)
	if fmt.Sprint(got.Unread()) != "inspect container bad of pod default/pod: its record is damaged" || len(got.Pods[pod.UID].container(good).Devices) != 1 {
		t.Errorf("the pod is %+v, and the error %v", got.Pods[pod.UID], got.Unread())
	}
	runtime.FailInspection("")
	got = await(t, w, func(s *Snapshot) bool { return s.Unread() == nil })
	if c := got.Pods[pod.UID].container(bad); len(c.Devices) != 1 {
		t.Errorf("the container has %+v", c.Spec)
	}
}

func TestASlowRuntimeWithManyContainersIsListed(t *testing.T) {
	t.Parallel()
	const containers = 50
	runtime, w := newRuntime(t, stubruntime.Containerd2())
	for i := range containers {
		runtime.Run(stubruntime.Container{Pod: pod, Name: fmt.Sprint(i)})
	}
	runtime.SetDelay(callTimeout / containers)
	start(t, w)
	if got := len(await(t, w, isCurrent).Pods[pod.UID].Containers); got != containers {
		t.Errorf("it has %d containers", got)
	}
}

func TestARuntimeThatRefusesEventsIsFollowedByHints(t *testing.T) {
	t.Parallel()
	runtime, w := newRuntime(t, stubruntime.Product{Name: "containerd", Version: "a build with no number", Config: "{}"})
	start(t, w)
	awaitCalls(t, runtime, "GetContainerEvents", 1)
	runtime.Run(stubruntime.Container{Pod: pod, Name: "main"})
	w.Hint()
	await(t, w, hasPod)
	awaitCalls(t, runtime, "ListContainers", 5)
	if got := runtime.Calls("Version"); got != 1 {
		t.Errorf("it has connected %d times", got)
	}
}

func TestAnIdleRuntimeIsCalledAtMostOnceAMinute(t *testing.T) {
	t.Parallel()
	const callsInAList = 2
	for _, hasEvents := range []bool{false, true} {
		if pause := pauseAfter(followTime+time.Second, hasEvents); pause < callsInAList*time.Minute {
			t.Errorf("the pause between two lists is %v", pause)
		}
	}

	runtime, w := newRuntime(t, stubruntime.Containerd2())
	runtime.Run(stubruntime.Container{Pod: pod, Name: "main"})
	start(t, w)
	await(t, w, hasPod)
	before := runtime.Calls("ListPodSandbox", "ListContainers", "ContainerStatus")
	err := testenv.Poll(t.Context(), 3*time.Second, func() error {
		w.Hint()
		// One more list follows the first, in case an event was lost.
		if runtime.Calls("ListPodSandbox", "ListContainers", "ContainerStatus") <= before+callsInAList {
			return errors.New("the runtime is left alone")
		}
		return nil
	})
	if err == nil {
		t.Error("the runtime is asked again and again")
	}
}
