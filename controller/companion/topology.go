package companion

import (
	"context"
	"fmt"

	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	podresourcesv1 "k8s.io/kubelet/pkg/apis/podresources/v1"

	"github.com/nodefit/nodefit/controller/companion/internal/podresources"
	"github.com/nodefit/nodefit/controller/companion/internal/report"
	"github.com/nodefit/nodefit/controller/companion/internal/settings"
	"github.com/nodefit/nodefit/controller/companion/internal/topology"
	"github.com/nodefit/nodefit/internal/fswatch"
	"github.com/nodefit/nodefit/internal/latest"
	nodefitv1 "github.com/nodefit/nodefit/proto/nodefit/v1"
)

// The NodeResourceTopology tells a NUMA-aware scheduler what is free on each NUMA node. It is built from three inputs: the machine's NUMA
// layout, from the plugin; what pods hold, from the kubelet's pod-resources API; and the settings of the kubelet's topology manager.
//
// The kubelet has no watch for the last two, so they must be asked for. relayKubelet prompts that when there is a sign of a change, and
// relayTopology combines the results.

// topologyParts are the components that only the NodeResourceTopology needs.
type topologyParts struct {
	exclude    []string         // the resources to leave out
	socket     *fswatch.Watcher // watches the pod-resources socket
	connection *podresources.Connection
	pods       *podresources.Watcher
	settings   *settings.Follower
	publisher  *report.Publisher

	// relayKubelet fires these signals. allocated and ended make pods ask the kubelet again, and reconfigured makes settings read again.
	allocated, ended, reconfigured latest.Signal
}

// addTopology makes the topologyParts, and sets c.topology. It starts nothing.
func (c *companion) addTopology(o *options, server *rest.Config, objects dynamic.Interface) error {
	source, err := o.topology.source(c.plugin.Kubelet, server)
	if err != nil {
		return fmt.Errorf("--kubelet-configz: %w", err)
	}
	t := &topologyParts{
		exclude:      append(o.topology.exclude["*"], o.topology.exclude[o.node]...), // those for every node, and those for this one
		socket:       fswatch.New(fswatch.Options{Log: c.log}, o.kubelet.Socket()),
		connection:   &podresources.Connection{Kubelet: o.kubelet},
		publisher:    report.NewPublisher(c.log, objects.Resource(report.NodeResourceTopology.Resource), report.NodeResourceTopology, o.node),
		allocated:    latest.NewSignal(),
		ended:        latest.NewSignal(),
		reconfigured: latest.NewSignal(),
	}
	t.settings = &settings.Follower{Log: c.log, Source: source, Changed: t.reconfigured}
	t.pods = podresources.NewWatcher(podresources.Options{
		Log: c.log, Client: podresourcesv1.NewPodResourcesListerClient(t.connection), Started: o.kubelet.Started,
		Namespace: o.namespace, Changed: t.allocated, Ended: t.ended, Interval: o.interval,
	})
	c.topology = t
	return nil
}

func (t *topologyParts) watchPods(ctx context.Context) {
	defer t.connection.Close()
	t.pods.Run(ctx)
}

// relayKubelet watches for two signs that the kubelet's allocations or settings have changed. One is a message from the plugin, which
// watches the kubelet's files. The other is a change of the kubelet's socket, which means that the kubelet has restarted.
func (c *companion) relayKubelet(ctx context.Context) {
	t := c.topology
	var previous *nodefitv1.WatchKubeletResponse
	for ctx.Err() == nil {
		current, currentChanged := c.plugin.Kubelet()
		if current != nil {
			t.notify(previous, current)
		}
		previous = current
		select {
		case <-ctx.Done():
		case <-currentChanged:
		case <-t.socket.Changed():
			t.allocated.Fire()
			t.reconfigured.Fire()
		}
	}
}

// notify fires the signals for what differs between two of the plugin's messages. Allocations and Endings are counters, which grow when the
// kubelet allocates something and when a pod ends.
//
// previous is nil for the first message after the plugin connects. Allocations may have been missed until then, so pods must ask again
// whatever the counters say. The other tests see a nil previous as zero values.
func (t *topologyParts) notify(previous, current *nodefitv1.WatchKubeletResponse) {
	if previous == nil || previous.GetAllocations() != current.GetAllocations() {
		t.allocated.Fire()
	}
	if previous.GetEndings() != current.GetEndings() {
		t.ended.Fire()
	}
	if previous.GetTopologyPolicy() != current.GetTopologyPolicy() || previous.GetTopologyScope() != current.GetTopologyScope() {
		t.reconfigured.Fire()
	}
}

// relayTopology builds the node's NodeResourceTopology whenever an input changes, and passes it to its publisher.
func (c *companion) relayTopology(ctx context.Context) {
	for ctx.Err() == nil {
		node, nodeChanged := c.node()
		layout, layoutChanged := c.plugin.Layout()
		pods, podsChanged := c.topology.pods.Get()
		configured, settingsChanged := c.topology.settings.Get()
		var desired *report.Report
		podsAreCurrent := pods != nil && pods.State == podresources.Current // An old answer could show held resources as free.
		inputsAreKnown := node != nil && podsAreCurrent && configured != nil
		// The layout is empty until the plugin sends it, and on a kernel without NUMA. A report with no zones would make the scheduler find no
		// room on the node, so publish none.
		if inputsAreKnown && len(layout.GetNodes()) > 0 {
			in := topology.Inputs{Layout: layout.GetNodes(), Pods: pods, Settings: *configured, Exclude: c.topology.exclude}
			var err error
			desired, err = report.Topology(node, topology.Build(in))
			if err != nil {
				c.log.Error("cannot build the report", "error", err)
			}
		}
		c.topology.publisher.Set(desired) // nil leaves the stored report as it is.
		select {
		case <-ctx.Done():
		case <-nodeChanged:
		case <-layoutChanged:
		case <-podsChanged:
		case <-settingsChanged:
		}
	}
}
