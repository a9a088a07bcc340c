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
	nodefitv1 "github.com/nodefit/nodefit/proto/nodefit/v1"
)

// unknownBoot stands for a boot ID that cannot be read. To the ledger, an empty one is that of a pod which has never run.
const unknownBoot = "unknown"

// evidence is what the kubelet and the runtime said at the last sync.
type evidence struct {
	kubelet checkpoint.State
	runtime *cri.Snapshot
	read    time.Time
}

// updateHolders brings the ledger's holders up to date with the kubelet and the runtime.
func (d *daemon) updateHolders() {
	allocated := d.kubelet.TakeAllocated() // Before the checkpoint is read, so that no allocation is in neither.
	if len(allocated) > 0 {
		d.writer.Forget() // A container is about to start through its links.
	}
	kubelet, err := d.Kubelet.Read()
	d.setProblem("kubelet checkpoint", err)
	runtime, now := d.runtime.Snapshot(), time.Now()
	d.setProblem(policy.RuntimeSource, problemOf(runtime))
	d.setProblem("containers", runtime.Unread())
	d.ledger = d.ledger.Update(ledger.Evidence{
		Plugin: d.writer.Plugin, Kubelet: kubelet, Runtime: runtime, Allocated: allocated, Starting: d.evidence.runtime.Pods == nil,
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

// bootTime is worked out at each use, since the clock may have been set.
func bootTime() time.Time {
	var up unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_BOOTTIME, &up) // Linux has had that clock since 2.6.39.
	return time.Now().Add(-time.Duration(up.Nano()))
}

// blockUntilHoldersAreKnown offers nothing while neither a ledger nor the runtime says what containers have.
func (d *daemon) blockUntilHoldersAreKnown(resources []device.Resource) {
	if d.evidence.runtime.Awaited && d.ledger.CDI == cri.Unknown {
		for i := range resources {
			resources[i].Block("waits for the container runtime to say what runs")
		}
	}
}

// syncIfHoldersChanged spares a sync when only pods with no devices have come or gone, or the kubelet has rewritten a file as it was.
func (d *daemon) syncIfHoldersChanged() {
	ledger, was := d.ledger, d.evidence
	d.updateHolders()
	same := reflect.DeepEqual(ledger, d.ledger) && reflect.DeepEqual(was.kubelet.Claims, d.evidence.kubelet.Claims) &&
		was.runtime.Problem == d.evidence.runtime.Problem && was.runtime.Current == d.evidence.runtime.Current &&
		maps.Equal(relevantContainers(was.runtime, ledger), relevantContainers(d.evidence.runtime, ledger))
	if same {
		d.publishDevices()
	} else {
		d.sync(0)
	}
}

// containerState changes whenever the runtime says something new of a container.
type containerState struct {
	cri.State
	*cri.Spec
}

// relevantContainers returns the states of the containers that have a device file or belong to a holder, by ID.
func relevantContainers(runtime *cri.Snapshot, l ledger.Ledger) map[string]containerState {
	holders, states := map[string]bool{}, map[string]containerState{}
	for _, h := range l.Holders {
		for _, pod := range h.Pods {
			holders[pod.UID] = true
		}
	}
	for _, pod := range runtime.Pods {
		for _, c := range pod.Containers {
			if holders[pod.UID] || len(c.Devices) > 0 {
				states[c.ID] = containerState{c.State, c.Spec}
			}
		}
	}
	return states
}

// kubeletNews is what the companion is told, so that it knows when to ask the kubelet for the topology.
type kubeletNews struct {
	allocations, endings uint64
	// alive has the UIDs of the pods that the runtime last ran.
	alive map[string]bool
}

// countEndings reports whether a pod has ended since the last call.
func (n *kubeletNews) countEndings(runtime *cri.Snapshot) bool {
	before, alive := n.endings, map[string]bool{}
	for uid, pod := range runtime.Pods {
		if pod.Alive {
			alive[uid] = true
		}
	}
	for uid := range n.alive {
		if !alive[uid] {
			n.endings++
		}
	}
	n.alive = alive
	return n.endings != before
}

// publishKubelet also reads the kubelet's settings. Those change only when it starts, and it then rewrites its state files.
func (d *daemon) publishKubelet() {
	message := &nodefitv1.WatchKubeletResponse{Allocations: d.news.allocations, Endings: d.news.endings}
	if d.Kubelet.RootDir == "" {
		message.SettingsProblem = "the plugin does not read the kubelet's root directory"
	} else if settings, err := d.kubeletProcess.Settings(); err != nil {
		message.SettingsProblem = err.Error()
	} else {
		message.TopologyPolicy, message.TopologyScope = settings.Policy, settings.Scope
	}
	publish(&d.api.kubelet, message)
}
