package live

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/nodefit/nodefit/internal/latest"
)

const (
	// retryDelay is the time between attempts on a container that could not be changed.
	retryDelay = 5 * time.Second
	// patience is how long systemd, or a container's filesystem, may take before that counts as a failure.
	patience = 5 * time.Second
)

// Keeper keeps the devices of running containers as their targets say. A [Target] lists the device files that one container should have.
// Each container gets a worker goroutine of its own, so that a container which hangs delays no other.
type Keeper struct {
	options Options
	// changed fires when the results have changed.
	changed latest.Signal
	// newTargets and repairs wake [Keeper.Run].
	newTargets, repairs latest.Signal
	// idle fires when there may be nothing left for [Keeper.Wait] to wait for.
	idle latest.Signal

	mu sync.Mutex
	// targets maps a container's ID to its newest target.
	targets map[string]Target
	// results maps a container's ID to its last result. An entry lasts as long as the worker, which may briefly outlive its target.
	results map[string]Result
	// assigned is false until the workers have been given the newest targets.
	assigned bool
	// busy lists the containers whose workers have yet to make an attempt on their new target.
	busy map[string]bool
}

// New returns a Keeper with no targets.
func New(options Options) *Keeper {
	if options.Log == nil {
		options.Log = slog.New(slog.DiscardHandler)
	}
	return &Keeper{
		options: options, changed: latest.NewSignal(), newTargets: latest.NewSignal(), repairs: latest.NewSignal(), idle: latest.NewSignal(),
		results: map[string]Result{}, busy: map[string]bool{},
	}
}

// Set replaces the targets, which must not be changed afterwards. It never waits for a container.
func (k *Keeper) Set(targets []Target) {
	byID := make(map[string]Target, len(targets))
	for _, target := range targets {
		byID[target.Container.ID] = target
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	k.targets, k.assigned = byID, false
	k.newTargets.Fire()
}

// Wait returns when an attempt has been made on each new target, or when limit has passed. After a timeout it forgets which
// containers were busy, so that a container that hangs does not delay the next Wait too.
func (k *Keeper) Wait(limit time.Duration) {
	timeout := time.After(limit)
	for !k.isIdle() {
		select {
		case <-k.idle:
		case <-timeout:
			k.mu.Lock()
			clear(k.busy)
			k.mu.Unlock()
			return
		}
	}
}

func (k *Keeper) isIdle() bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.assigned && len(k.busy) == 0
}

func (k *Keeper) markBusy(id string) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.busy[id] = true
}

// Recheck takes from the containers each device file that has gone from the host, without waiting for the next [Keeper.Set].
// It makes Run assign the current targets again, and assign leaves such files out.
func (k *Keeper) Recheck() { k.newTargets.Fire() }

// Repair reapplies the cgroup's device rules of each container whose devices have changed since its start. Another program may have
// replaced those rules, and the kernel sends no event for that.
func (k *Keeper) Repair() { k.repairs.Fire() }

// Results returns the outcome of the last attempt on each target, by the container's ID.
func (k *Keeper) Results() map[string]Result {
	k.mu.Lock()
	defer k.mu.Unlock()
	results := make(map[string]Result, len(k.targets))
	for id := range k.targets {
		if result, ok := k.results[id]; ok {
			results[id] = result
		}
	}
	return results
}

// Changed fires when the results have changed.
func (k *Keeper) Changed() <-chan struct{} { return k.changed }

// Run works until ctx ends.
func (k *Keeper) Run(ctx context.Context) {
	workers := map[string]*worker{}
	for {
		select {
		case <-k.newTargets:
			k.assign(ctx, workers)
		case <-k.repairs:
			for _, w := range workers {
				w.repair()
			}
		case <-ctx.Done():
			for _, w := range workers {
				w.stop()
			}
			return
		}
	}
}

// assign gives each new target to its container's worker, and stops the workers that no longer have a target.
func (k *Keeper) assign(ctx context.Context, workers map[string]*worker) {
	k.mu.Lock()
	targets := k.targets
	k.mu.Unlock()
	for id, target := range targets {
		target = k.withoutLosses(target)
		if w := workers[id]; w == nil {
			k.markBusy(id)
			workers[id] = startWorker(ctx, k.options, target, k.report)
		} else if !w.has(target) {
			k.markBusy(id)
			w.target.Set(target)
		}
	}
	for id, w := range workers {
		if _, ok := targets[id]; !ok {
			w.stop()
			delete(workers, id)
			k.forget(id)
		}
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	k.assigned = len(k.newTargets) == 0 // A Signal is a channel. It is not empty if newer targets have come meanwhile.
	k.idle.Fire()
}

// withoutLosses returns a target without the files that have gone from the host since the target was made. A lost file that has a udev
// event moves to Departed, so that the container is told.
func (k *Keeper) withoutLosses(target Target) Target {
	files := target.Want
	target.Want = nil
	target.Departed = slices.Clone(target.Departed) // The caller's slice must not change.
	for _, file := range files {
		if k.options.Root.StillHas(file.Origin) {
			target.Want = append(target.Want, file)
		} else if len(file.Event) > 0 {
			target.Departed = append(target.Departed, file)
		}
	}
	return target
}

// report takes the result of a worker's attempt.
func (k *Keeper) report(id string, result Result) {
	k.mu.Lock()
	old, hadResult := k.results[id]
	k.results[id] = result
	delete(k.busy, id)
	if len(k.busy) == 0 {
		k.idle.Fire()
	}
	k.mu.Unlock()
	sameErr := fmt.Sprint(old.Err) == fmt.Sprint(result.Err)
	if result.Err != nil && !sameErr {
		k.options.Log.Warn("Cannot change a container's devices", "container", id, "error", result.Err)
	}
	// Numbers are the devices that the container may be able to open, and Usable those that it surely can.
	sameNumbers := slices.Equal(old.Numbers, result.Numbers) && slices.Equal(old.Usable, result.Usable)
	isRepeat := hadResult && sameErr && sameNumbers
	if !isRepeat {
		k.changed.Fire()
	}
}

func (k *Keeper) forget(id string) {
	k.mu.Lock()
	defer k.mu.Unlock()
	delete(k.results, id)
	delete(k.busy, id)
	k.changed.Fire()
}
