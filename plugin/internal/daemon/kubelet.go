package daemon

import (
	"github.com/nodefit/nodefit/plugin/internal/cri"
	nodefitv1 "github.com/nodefit/nodefit/proto/nodefit/v1"
)

// kubeletNews tells the companion when the CPUs, memory and devices of the node's pods may have changed. The companion needs those for the
// NodeResourceTopology, and the kubelet's pod-resources API has no watch, so it asks again whenever one of these counters grows.
type kubeletNews struct {
	// allocations counts the changes to the kubelet's state files, and endings counts the pods that have ended.
	allocations, endings uint64
	// alive is the set of the UIDs of the pods that the runtime last ran.
	alive map[string]bool
}

// countEndings counts the pods that have ended since the previous call, and reports whether there were any.
func (n *kubeletNews) countEndings(runtime *cri.Snapshot) bool {
	before := n.endings
	alive := map[string]bool{}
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

// publishKubelet sends the news and the kubelet's settings to the companion. Reading the settings here is enough: they change only when the
// kubelet starts, and a starting kubelet rewrites its state files, which leads to this call.
func (d *daemon) publishKubelet() {
	message := &nodefitv1.WatchKubeletResponse{Allocations: d.kubeletNews.allocations, Endings: d.kubeletNews.endings}
	if d.options.Kubelet.RootDir == "" {
		message.SettingsProblem = "the plugin does not read the kubelet's root directory"
	} else if settings, err := d.kubeletProcess.Settings(); err != nil {
		message.SettingsProblem = err.Error()
	} else {
		message.TopologyPolicy, message.TopologyScope = settings.Policy, settings.Scope
	}
	publish(&d.api.kubelet, message)
}
