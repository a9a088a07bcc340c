package handover

import (
	"slices"

	specs "tags.cncf.io/container-device-interface/specs-go"

	"github.com/nodefit/nodefit/plugin/internal/ledger"
)

// A named claim can get other devices while the kubelet has it prepared: its pod is force-deleted, and the scheduler allocates it anew
// for the next pod. The kubelet then starts that pod from the old CDI spec, and does not call the plugin. So the plugin withdraws the spec
// until it has read the claim again. A plugin that has crashed could not do that, so the spec works only while the plugin's process exists.

// awaitsCheck reports whether a named claim has an unchecked pod. A pod that has started with the devices has the right ones.
func (in *Input) awaitsCheck(h *ledger.Holder) bool {
	return h.Claim != nil && h.Claim.IsNamed() && slices.ContainsFunc(h.Pods, func(pod ledger.Pod) bool {
		return !pod.Started && slices.Contains(in.UncheckedPods[h.Claim.UID], pod.UID)
	})
}

// tieToProcess makes the runtime look up each device file by way of the plugin's directory in /proc, which goes with the process.
func (w *Writer) tieToProcess(nodes []*specs.DeviceNode) {
	if w.PID == "" {
		return
	}
	for _, node := range nodes {
		node.HostPath = "/proc/" + w.PID + "/../.." + node.HostPath
	}
}

// Leave lets the containers of named claims restart after this process has ended. The DRA driver's socket must have gone: from then on,
// the kubelet gives no claim to a new pod.
func (w *Writer) Leave(in Input) error {
	w.PID = ""
	for name, spec := range w.specsOf(slices.DeleteFunc(in.startable(), func(d ledger.Delivery) bool { return d.Holder.Claim == nil })) {
		if err := w.writeSpec(name, spec); err != nil {
			return err
		}
	}
	return nil
}
