package agent

import (
	"encoding/json"
	"time"

	"github.com/nodefit/nodefit/controller/internal/node"
)

// After a node reboots, the status of an agent's pod still shows Ready for a while, and does not say which boot it describes. Trusting it
// would let workloads start before the agent. So the controller records on the Node which container it last saw ready, and in which boot.
// Once the node's boot ID has changed, that container no longer counts as ready.

const (
	// bootPrefix, followed by an agent's name, is the key of the annotation that stores a [bootRecord].
	bootPrefix = "boot.nodefit.io/"
	// maxStaleStatus is how long after a reboot the recorded container is distrusted. Usually a new container ends the wait sooner. The
	// limit matters only if the controller saw the restarted container before the new boot ID, and so recorded it as the previous boot's.
	maxStaleStatus = 5 * time.Minute
)

// bootRecord identifies the agent's container that was last seen ready on a node.
type bootRecord struct {
	// ID is the node's boot ID.
	ID string `json:"id"`
	// Started is the container's start time, which identifies the container.
	Started time.Time `json:"started"`
	// Rebooted is when the boot ID was seen to change. It is cleared when the agent is ready again.
	Rebooted time.Time `json:"rebooted,omitzero"`
	// Unready is when the agent was first seen to be not ready. It is set only with onNotReady: Withdraw.
	Unready time.Time `json:"unready,omitzero"`
}

// bootRecordOf reads the agent's record from a Node. If the node's boot ID has changed since, the result has the new ID, and Rebooted is
// now. It returns the zero record if the Node has none.
func (a *Agent) bootRecordOf(state *node.State, now time.Time) (b bootRecord) {
	if json.Unmarshal([]byte(state.Annotations.Get(bootPrefix+a.Name)), &b) != nil || b.Started.IsZero() {
		return bootRecord{}
	}
	if b.ID != state.BootID {
		return bootRecord{ID: state.BootID, Started: b.Started, Rebooted: now.UTC().Truncate(time.Second)}
	}
	return b
}

// current returns the pod that is ready in the current boot, or nil. While it distrusts a pod's status after a reboot, it also returns
// when to check again.
func (b *bootRecord) current(state *node.State, pods []*Pod, now time.Time) (*Pod, time.Time) {
	pod := readyPod(pods)
	// Without a reboot, Rebooted is zero, and so trustAgainAt is long past.
	switch trustAgainAt := b.Rebooted.Add(maxStaleStatus); {
	case pod == nil || state.Offline: // An offline node's kubelet has stopped reporting, so its pods' status cannot be trusted.
		return nil, time.Time{}
	case pod.Started.Equal(b.Started) && now.Before(trustAgainAt): // The status still shows the container from before the reboot.
		return nil, trustAgainAt
	}
	return pod, time.Time{}
}

func (b *bootRecord) String() string {
	data, _ := json.Marshal(b) // Plain data cannot fail.
	return string(data)
}
