package handover

import (
	"io/fs"
	"os"
	"slices"
	"strings"

	specs "tags.cncf.io/container-device-interface/specs-go"

	"github.com/nodefit/nodefit/plugin/internal/ledger"
)

// A named claim is a ResourceClaim that pods refer to by its name, so it outlives each of them. It can get other devices while the kubelet
// has it prepared: its pod is force-deleted, and the scheduler allocates it anew for the next pod. The kubelet then starts that pod from
// the old CDI spec, and does not call the plugin. So the plugin removes the spec until it has read the claim again. A plugin that has
// crashed could not do that, so the spec is written to work only while the plugin's process exists.

// mayBeOutdated reports whether a pod that has yet to start could get other devices than its named claim has now. A pod that has started
// has the right ones.
func (in *Input) mayBeOutdated(h *ledger.Holder) bool {
	if h.Claim == nil || !h.Claim.IsNamed() {
		return false
	}
	for _, pod := range h.Pods {
		isUnchecked := slices.Contains(in.UncheckedPods[h.Claim.UID], pod.UID)
		if !pod.Started && (isUnchecked || in.hasOldVendorNames(h.Claim.UID)) {
			return true
		}
	}
	return false
}

// hasOldVendorNames reports whether the kubelet would give a claim's pods a vendor's CDI device, such as nvidia.com/gpu=0, that the claim
// no longer has. The plugin can rewrite only its own specs. So such pods cannot start until the kubelet has unprepared the claim.
func (in *Input) hasOldVendorNames(claimUID string) bool {
	var current []string
	for _, d := range in.Deliveries {
		if c := d.Holder.Claim; c != nil && c.UID == claimUID && !d.Holder.Released {
			current = append(current, c.VendorCDI...)
		}
	}
	return slices.ContainsFunc(in.KubeletClaims[claimUID].CDINames, func(name string) bool {
		isOurs := strings.HasPrefix(name, claimKind+"=")
		return !isOurs && !slices.Contains(current, name)
	})
}

// tieToProcess makes a spec's device files stop resolving when the plugin's process ends: /dev/ttyUSB0 becomes
// /proc/1234/../../dev/ttyUSB0. A spec with no device file gets /dev/null for that purpose, which every container has anyway.
func (w *Writer) tieToProcess(nodes []*specs.DeviceNode) []*specs.DeviceNode {
	if w.PID == "" {
		return nodes
	}
	if len(nodes) == 0 {
		nodes = []*specs.DeviceNode{{Path: os.DevNull, HostPath: os.DevNull, FileMode: new(fs.FileMode(0o666))}}
	}
	for _, node := range nodes {
		node.HostPath = "/proc/" + w.PID + "/../.." + node.HostPath
	}
	return nodes
}

// Leave rewrites the claims' CDI specs without the tie to this process, so that their containers can restart after a clean shutdown. Call
// it only once the DRA driver's socket has gone: the kubelet notices that within a second or so, and then gives no claim to a new pod.
func (w *Writer) Leave(in Input) error {
	w.PID = ""
	claims := slices.DeleteFunc(in.startable(), func(d ledger.Delivery) bool { return d.Holder.Claim == nil })
	return w.writeSpecs(claims)
}
