package daemon

import (
	"cmp"
	"errors"
	"maps"
	"reflect"
	"time"

	"golang.org/x/sys/unix"

	"github.com/nodefit/nodefit/api/policy"
	"github.com/nodefit/nodefit/plugin/internal/checkpoint"
	"github.com/nodefit/nodefit/plugin/internal/cri"
	"github.com/nodefit/nodefit/plugin/internal/device"
	"github.com/nodefit/nodefit/plugin/internal/ledger"
)

// unknownBoot stands for a boot ID that cannot be read. An empty ID will not do: to the ledger, it means that a pod has never run.
const unknownBoot = "unknown"

// evidence is what the kubelet and the runtime said at the last call of updateHolders.
type evidence struct {
	kubelet checkpoint.State
	runtime *cri.Snapshot
	read    time.Time // when both were read
}

// updateHolders brings the ledger's holders, which are the pods that have a device, up to date
// with the kubelet and the runtime.
func (d *daemon) updateHolders() {
	// The kubelet writes its checkpoint only after Allocate has replied, so a new holder may not be in there yet. Allocate therefore keeps
	// its own list. Take that first, so that the checkpoint which is read is no older than those calls.
	allocated := d.devicePlugins.TakeAllocated()
	if len(allocated) > 0 {
		d.writer.Forget() // A container is about to start through the device symlinks, so the next sync must check even unchanged ones.
	}
	kubelet, err := d.options.Kubelet.Read()
	d.setProblem("kubelet checkpoint", err)
	runtime := d.runtime.Snapshot()
	now := time.Now()
	d.setProblem(policy.RuntimeSource, problemOf(runtime))
	d.setProblem("containers", runtime.Unread())
	// Until an update has had the runtime's pods, the ledger also reads stopped containers, to recover what it may have lost. d.evidence is
	// still that of the previous update, and its Pods is nil if the runtime had never answered.
	noAnswerYet := d.evidence.runtime.Pods == nil
	d.ledger = d.ledger.Update(ledger.Evidence{
		Plugin: d.writer.Plugin, Kubelet: kubelet, Runtime: runtime, Allocated: allocated, Starting: noAnswerYet,
		Boot: cmp.Or(d.boot, unknownBoot), Booted: bootTime(), Now: now,
	})
	d.evidence = evidence{kubelet, runtime, now}
}

func problemOf(runtime *cri.Snapshot) error {
	if runtime.Problem == "" {
		return nil
	}
	return errors.New(runtime.Problem)
}

// bootTime returns when the host booted. It is worked out at each use, since the clock may have been set.
func bootTime() time.Time {
	var up unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_BOOTTIME, &up) // Linux has had that clock since 2.6.39.
	return time.Now().Add(-time.Duration(up.Nano()))
}

// blockUntilHoldersAreKnown offers no device while running containers might hold any of them unnoticed. Two things must both be so:
//
//   - A runtime seems to be there, but has not answered this process yet (Awaited).
//   - No runtime has answered an earlier process either, so the stored ledger cannot stand in for the answer.
func (d *daemon) blockUntilHoldersAreKnown(resources []device.Resource) {
	if d.evidence.runtime.Awaited && !d.runtimeHasEverAnswered() {
		for i := range resources {
			resources[i].Block("waits for the container runtime to say what runs")
		}
	}
}

// syncIfHoldersChanged updates the holders, and syncs if they or their containers have changed. That spares a sync when only pods with no
// devices have come or gone, or the kubelet has rewritten a file as it was.
func (d *daemon) syncIfHoldersChanged() {
	previousLedger, previousEvidence := d.ledger, d.evidence
	d.updateHolders()
	if reflect.DeepEqual(previousLedger, d.ledger) && d.evidence.isSameFor(previousLedger, previousEvidence) {
		d.publishDevices() // The report also has the problems that updateHolders has set, and those may have changed.
	} else {
		d.sync(0) // No part of the host needs to be read again.
	}
}

// isSameFor reports whether a sync would find the same in e as in other. A sync uses the runtime's health, the kubelet's claims, and the
// containers that have a device file or belong to one of l's holders. The kubelet's other records count only through the ledger.
func (e evidence) isSameFor(l ledger.Ledger, other evidence) bool {
	if e.runtime.Problem != other.runtime.Problem ||
		e.runtime.Current != other.runtime.Current { // Current is true if the runtime answered when it was last asked.
		return false
	}
	if !reflect.DeepEqual(e.kubelet.Claims, other.kubelet.Claims) {
		return false
	}
	return maps.Equal(relevantContainers(e.runtime, l), relevantContainers(other.runtime, l))
}

// containerState changes whenever the runtime says something new of a container, since each inspection makes a new Spec pointer.
type containerState struct {
	cri.State
	*cri.Spec
}

// relevantContainers returns the states of the containers that have a device file or belong to a holder, by ID.
func relevantContainers(runtime *cri.Snapshot, l ledger.Ledger) map[string]containerState {
	holderPods := map[string]bool{}
	for _, h := range l.Holders {
		for _, pod := range h.Pods {
			holderPods[pod.UID] = true
		}
	}
	states := map[string]containerState{}
	for _, pod := range runtime.Pods {
		for _, c := range pod.Containers {
			if holderPods[pod.UID] || len(c.Devices) > 0 {
				states[c.ID] = containerState{c.State, c.Spec}
			}
		}
	}
	return states
}
