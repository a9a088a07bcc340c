package agent

import (
	"encoding/json"
	"time"

	"github.com/nodefit/nodefit/controller/internal/node"
)

const (
	// bootPrefix, followed by an agent's name, is the key of the annotation that stores a [bootRecord].
	bootPrefix = "boot.nodefit.io/"
	// staleStatus is how long after a reboot a pod's status may still describe the previous boot. The limit matters only if the
	// controller saw the restarted container before the new boot ID, and so recorded it as the previous boot's.
	staleStatus = 5 * time.Minute
)

// bootRecord identifies the agent's container that was last seen ready on a node. A pod's status does not
// say which boot it describes, and still shows Ready for a while after a reboot. So once the node's boot
// ID has changed, the recorded container no longer counts as ready.
type bootRecord struct {
	ID      string    `json:"id"`
	Started time.Time `json:"started"`
	// Rebooted is when the boot ID was seen to change. It is cleared when the agent is ready again.
	Rebooted time.Time `json:"rebooted,omitzero"`
	// Unready is when the agent was first seen to be not ready. It is set only with onNotReady: Withdraw.
	Unready time.Time `json:"unready,omitzero"`
}

// bootRecordOf reads the agent's record from a Node, and marks it if the node has rebooted since. It
// returns the zero record if there is none.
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
	switch due := b.Rebooted.Add(staleStatus); {
	case pod == nil || state.Offline:
		return nil, time.Time{}
	case pod.Started.Equal(b.Started) && now.Before(due):
		return nil, due
	}
	return pod, time.Time{}
}

func (b *bootRecord) String() string {
	data, _ := json.Marshal(b) // Plain data cannot fail.
	return string(data)
}
