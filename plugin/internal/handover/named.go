package handover

import (
	"slices"

	specs "tags.cncf.io/container-device-interface/specs-go"

	"github.com/nodefit/nodefit/plugin/internal/ledger"
)

// A named claim is a ResourceClaim that pods refer to by its name, so it outlives each of them. It can get other devices while the kubelet
// has it prepared: its pod is force-deleted, and the scheduler allocates it anew for the next pod. The kubelet then starts that pod from
// the old CDI spec, and does not call the plugin. So the plugin removes the spec until it has read the claim again. A plugin that has
// crashed could not do that, so the spec is written to work only while the plugin's process exists.

// awaitsCheck reports whether a named claim has a pod for which the plugin has yet to read the claim again. UncheckedPods lists the pods
// that the kubelet has given each claim to since the plugin last read it. A pod that has already started with the devices does not count,
// since it has the right ones.
func (in *Input) awaitsCheck(h *ledger.Holder) bool {
	return h.Claim != nil && h.Claim.IsNamed() && slices.ContainsFunc(h.Pods, func(pod ledger.Pod) bool {
		return !pod.Started && slices.Contains(in.UncheckedPods[h.Claim.UID], pod.UID)
	})
}

// tieToProcess makes the paths in a CDI spec stop resolving when the plugin's process ends: /dev/ttyUSB0 becomes
// /proc/1234/../../dev/ttyUSB0.
func (w *Writer) tieToProcess(nodes []*specs.DeviceNode) {
	if w.PID == "" { // The plugin does not know its process ID on the host, or Leave has cleared it.
		return
	}
	for _, node := range nodes {
		node.HostPath = "/proc/" + w.PID + "/../.." + node.HostPath
	}
}

// Leave rewrites the claims' CDI specs without the tie to this process, so that their containers can restart after a clean shutdown. Call
// it only once the DRA driver's socket has gone: from then on, the kubelet gives no claim to a new pod.
func (w *Writer) Leave(in Input) error {
	w.PID = ""
	// Of the holders whose containers may start, and which so may have a spec, take only the claims.
	for name, spec := range w.specsOf(slices.DeleteFunc(in.startable(), func(d ledger.Delivery) bool { return d.Holder.Claim == nil })) {
		if err := w.writeSpec(name, spec); err != nil {
			return err
		}
	}
	return nil
}
