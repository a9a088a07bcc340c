package soak

import (
	"math/rand/v2"
	"slices"
	"time"

	"github.com/nodefit/nodefit/internal/testing/testenv"
	"github.com/nodefit/nodefit/test/internal/cluster"
)

// A fault is one kind of step. An error from it means "not now", and it is tried again with the same random seed.
type fault struct {
	name   string
	inject func(*soak, *rand.Rand) error
	weight int // how many times it occurs in each shuffled batch
	// killsNodefit faults end one of nodefit's processes. Killing the API server counts, since the leader then exits.
	killsNodefit bool
	// rare faults are in every other batch. No pod starts during them, and on a busy machine they last a minute.
	rare bool
}

var faults = []*fault{
	{name: "make a pod", inject: (*soak).makePod, weight: 6},
	{name: "delete a pod", inject: (*soak).deletePod, weight: 1},
	{name: "force-delete a pod", inject: (*soak).forcePod, weight: 2},
	{name: "kill containers", inject: kill("witness"), weight: 3},
	{name: "plug a stick", inject: (*soak).plugStick, weight: 1},
	{name: "pull a stick", inject: (*soak).pullStick, weight: 1},
	{name: "swap two sticks", inject: (*soak).swapSticks, weight: 2},
	{name: "move a stick between policies", inject: (*soak).moveStick, weight: 2},
	{name: "respell a policy", inject: (*soak).respellPool, weight: 1},
	{name: "rename a resource", inject: (*soak).renamePool, weight: 1},
	{name: "change a policy's shares", inject: (*soak).changeShares, weight: 1},
	{name: "change a policy's API", inject: (*soak).changeAPI, weight: 2},
	{name: "delete a policy", inject: (*soak).deletePool, weight: 1},
	{name: "replace a policy", inject: (*soak).replaceShared, weight: 1},
	{name: "edit a rule", inject: (*soak).editRule, weight: 1},
	{name: "edit the NodeAgent", inject: (*soak).editAgent, weight: 1},
	{name: "fill the state directory", inject: (*soak).fillState, weight: 1},
	{name: "corrupt the state directory", inject: (*soak).corruptState, weight: 1, killsNodefit: true},
	{name: "lose the kubelet's checkpoint", inject: (*soak).loseCheckpoint, weight: 1, rare: true},
	{name: "lose all state", inject: (*soak).loseAllState, weight: 1, killsNodefit: true, rare: true},
	{name: "kill the kubelet", inject: crash(cluster.Kubelet), weight: 1, rare: true},
	{name: "kill containerd", inject: crash(cluster.Containerd), weight: 1, rare: true},
	{name: "kill the API server", inject: crash(cluster.APIServer), weight: 1, killsNodefit: true, rare: true},
	{name: "kill the plugin", inject: kill(pluginProgram), weight: 2, killsNodefit: true},
	{name: "kill the companion", inject: kill("nodefit-companion"), weight: 1, killsNodefit: true},
	{name: "kill the controller", inject: kill("nodefit-controller"), weight: 1, killsNodefit: true},
	{name: "delete the node pod", inject: (*soak).deleteNodePod, weight: 1, killsNodefit: true, rare: true},
}

// A step is a fault, and the seed of its random choices.
type step struct {
	*fault
	seed uint64
}

// planSteps returns n steps. They come from shuffled batches, so that even the first 40 have every fault.
func planSteps(r *rand.Rand, n int, killsNodefit bool) []step {
	var steps []step
	for rare := true; len(steps) < n; rare = !rare {
		var batch []step
		for _, f := range faults {
			for range f.weight {
				if (killsNodefit || !f.killsNodefit) && (rare || !f.rare) {
					batch = append(batch, step{f, r.Uint64()})
				}
			}
		}
		r.Shuffle(len(batch), func(i, j int) { batch[i], batch[j] = batch[j], batch[i] })
		steps = append(steps, batch...)
	}
	return steps[:n]
}

// play takes a step at each tick, and returns once all have been taken and all outages are over.
func (s *soak) play(r *rand.Rand, steps []step, pace time.Duration) {
	var due []step
	var last error
	attempt := func() error {
		tried := map[*fault]bool{} // Retry one step of each kind at a time, so that a backlog does not run in a burst.
		due = slices.DeleteFunc(due, func(next step) bool {
			if tried[next.fault] {
				return false
			}
			tried[next.fault] = true
			err := s.inject(next.fault, rand.New(rand.NewPCG(next.seed, 0)))
			if err != nil {
				last = err
			}
			return err == nil
		})
		if len(due) == 0 {
			return nil
		}
		return last
	}
	began := time.Now()
	for i, next := range steps {
		time.Sleep(time.Until(began.Add(time.Duration(i+1) * pace)))
		due = append(due, next)
		_ = attempt()
		if s.t.Failed() {
			s.t.FailNow()
		}
	}
	s.plug(r, hubStick) // So that there will be a container to kill, and a Deployment that must recover.
	testenv.Eventually(s.t, waitTimeout, throttled(attempt))
	testenv.Eventually(s.t, waitTimeout, s.allBack)
}

func (s *soak) inject(f *fault, r *rand.Rand) error {
	err := f.inject(s, r)
	if err == nil {
		s.injected[f.name]++
		s.note("done: %s", f.name)
	}
	return err
}

// throttled slows retries down, since ten a second would overload a busy machine.
func throttled(check func() error) func() error {
	return func() error {
		err := check()
		if err != nil {
			time.Sleep(time.Second)
		}
		return err
	}
}
