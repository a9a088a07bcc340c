package soak

import (
	"bytes"
	"encoding/json"
	"maps"
	"os"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodefit/nodefit/test/internal/cluster"
)

// A tally is what a watch has seen.
type tally struct {
	starts map[verdict]int
	// followed counts the times that a running container got another number. lag is the longest that a running plugin kept one waiting.
	followed int
	lag      time.Duration
}

// A watch checks containers and crashes while the faults are injected.
type watch struct {
	*soak
	tally
	read int // bytes of the journal
	// allocated has the last that the scheduler gave to each pod, by UID.
	allocated map[string]allocation
	// numbers has the last that each pod's present container had a file with, by UID.
	numbers map[string]number
	// attendants are the processes of the plugin and the runtime, which have been the same since attended.
	attendants []string
	attended   time.Time
	// ended has the containers whose exits have been checked.
	ended map[string]bool
}

// watch keeps checking until the returned function is called.
func (s *soak) watch() (stop func() tally) {
	w := &watch{
		soak: s, tally: tally{starts: map[verdict]int{}}, allocated: map[string]allocation{}, numbers: map[string]number{}, ended: map[string]bool{},
	}
	quit, done := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(done)
		for tick := time.Tick(time.Second); ; {
			select {
			case <-quit:
				w.readJournal()
				return
			case <-tick:
				w.readJournal()
				w.findCrashes()
				if !s.runs(cluster.Kubelet) { // It also exits if containerd goes in its first seconds.
					_ = s.restart(cluster.Kubelet, 0) // This does nothing during a deliberate outage.
				}
			}
		}
	}()
	return func() tally {
		close(quit)
		<-done
		return w.tally
	}
}

func (w *watch) readJournal() {
	content, err := os.ReadFile(w.journal)
	if err != nil {
		w.t.Error(err)
		return
	}
	// These are read after the journal, so that they are no older than any sighting.
	allocated, _ := w.allocations() // The API server may be down.
	maps.Copy(w.allocated, allocated)
	w.findAttendants()
	for line := range bytes.Lines(content[w.read : bytes.LastIndexByte(content, '\n')+1]) {
		w.read += len(line)
		var seen sighting
		if err := json.Unmarshal(line, &seen); err != nil {
			w.t.Errorf("the journal has %q: %v", line, err)
			continue
		}
		w.check(seen)
	}
}

func (w *watch) findAttendants() {
	plugins, _ := w.processes(pluginProgram) // An error leaves none.
	runtimes, _ := w.processes(string(cluster.Containerd))
	_, starting := w.down.Load(string(cluster.Containerd))
	now := slices.Concat(plugins, runtimes)
	if len(plugins) == 0 || starting || !slices.Equal(now, w.attendants) {
		w.attendants, w.attended = now, time.Now()
	}
}

func (w *watch) check(seen sighting) {
	w.addAllocation(&seen.holder)
	for i := range seen.Rivals {
		w.addAllocation(&seen.Rivals[i])
	}
	v := w.history.judge(seen, w.attended)
	if v.fails() {
		w.t.Errorf("%s: %v", v, seen)
	}
	if seen.Start {
		w.starts[v]++
		w.note("%s: %v", v, seen)
		delete(w.numbers, seen.UID)
	} else if !v.fails() {
		w.lag = max(w.lag, w.history.lag(seen, w.attended))
	}
	if seen.File != nil {
		if last, had := w.numbers[seen.UID]; had && last != *seen.File {
			w.followed++
		}
		w.numbers[seen.UID] = *seen.File
	}
	if seen.Told.stick() != noStick {
		w.sighted.Store(seen.Pod, &seen)
	}
}

func (w *watch) addAllocation(h *holder) {
	if h.byClaim() {
		h.Grant = w.allocated[h.UID].grant
	}
}

// runningWitness returns the last sighting from a pod, or nil if its container has fallen silent.
func (s *soak) runningWitness(pod string) *sighting {
	if last, found := s.sighted.Load(pod); found && time.Since(last.(*sighting).To) < 4*heartbeat {
		return last.(*sighting)
	}
	return nil
}

// findCrashes finds the panics and the kills for lack of memory, which a restart would hide among our own kills.
func (w *watch) findCrashes() {
	pods, _ := w.pods(cluster.Namespace)
	for _, pod := range pods {
		for _, status := range pod.Status.ContainerStatuses {
			for _, end := range []*corev1.ContainerStateTerminated{status.LastTerminationState.Terminated, status.State.Terminated} {
				if end == nil || w.ended[end.ContainerID] {
					continue
				}
				w.ended[end.ContainerID] = true
				w.note("the %s ended at %s with %d, and %d bytes of last words", status.Name, end.FinishedAt.Format(clock), end.ExitCode, len(end.Message))
				// A Go program that is PID 1 also exits with 2 if SIGTERM comes before main, but then it has written nothing.
				panicked := end.ExitCode == 2 && end.Message != ""
				if _, asked := w.dumped.Load(end.ContainerID); panicked && !asked || end.Reason == "OOMKilled" {
					w.t.Errorf("the %s crashed (%s):\n%s", status.Name, end.Reason, end.Message)
				}
			}
		}
	}
}
