package companion

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"net"
	"path/filepath"
	"sync/atomic"

	"github.com/go-logr/logr"
	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"

	"github.com/nodefit/nodefit/api/v1alpha1"
	"github.com/nodefit/nodefit/controller/companion/internal/claim"
	"github.com/nodefit/nodefit/controller/companion/internal/pluginlink"
	"github.com/nodefit/nodefit/controller/companion/internal/preview"
	"github.com/nodefit/nodefit/controller/companion/internal/report"
	"github.com/nodefit/nodefit/controller/companion/internal/slice"
	"github.com/nodefit/nodefit/controller/internal/endpoints"
	"github.com/nodefit/nodefit/controller/internal/mirror"
	"github.com/nodefit/nodefit/internal/latest"
	"github.com/nodefit/nodefit/internal/version"
)

const pluginSocket = "plugin.sock"

var (
	nodes          = schema.GroupVersionResource{Version: "v1", Resource: "nodes"}
	devicePolicies = v1alpha1.GroupVersion.WithResource("devicepolicies")
)

// companion holds the program's components. Each one either keeps a value up to date (a watcher) or acts on
// a value (a writer). The relay methods pass values from watchers to writers.
type companion struct {
	log      *slog.Logger
	nodeName string
	// nfdLabel says whether the NodeFeature gets the label by which Node Feature Discovery's nfd-master finds it.
	nfdLabel bool

	// nodes and policies cache this node's Node and all DevicePolicies.
	nodes    *mirror.Mirror[*metav1.PartialObjectMetadata]
	policies *mirror.Mirror[*unstructured.Unstructured]
	plugin   *pluginlink.Link
	// devices writes the NodeDevices.
	devices *report.Publisher
	// setup connects nodefit-setup to the API server.
	setup *setupParts
	// slices writes the ResourceSlices.
	slices    *slice.Publisher
	draClient dynamic.Interface
	// draEnabled is the flag --dra. draSupported turns true once the API server is known to serve DRA.
	draEnabled   bool
	draSupported atomic.Bool
	// previews watches the questions of `kubectl nodefit plan`, and answers has the plugin's replies to them.
	previews *preview.Watcher
	answers  latest.Value[[]report.Answer]
	// features writes the NodeFeature. It is nil with --features=false.
	features *report.Publisher
	// topology is nil with --topology=false.
	topology *topologyParts
}

// Run runs nodefit-companion. Once started, it returns only when ctx ends or the state directory is removed,
// even if the API server, the kubelet or the plugin fails.
func Run(ctx context.Context, args []string, stdout, stderr io.Writer) error {
	o, err := parse(args, stdout)
	if err != nil {
		return err
	}
	log := o.flags.Logger(stderr)
	c, err := newCompanion(log, o)
	if err != nil {
		return err
	}

	// client-go logs to the logger in its context.
	group, ctx := errgroup.WithContext(logr.NewContextWithSlogLogger(ctx, log))
	if o.listen != "" {
		listener, err := new(net.ListenConfig).Listen(ctx, "tcp", o.listen)
		if err != nil {
			return fmt.Errorf("--listen: %w", err)
		}
		log.Info("listening", "address", listener.Addr().String())
		metrics := prometheus.NewRegistry()
		metrics.MustRegister(collector{c})
		group.Go(func() error { return endpoints.Serve(ctx, listener, endpoints.Handler(c.ready, metrics)) })
	}
	log.Info("started", "version", version.String(), "node", o.node)
	for _, run := range c.loops() {
		group.Go(func() error {
			run(ctx)
			return nil
		})
	}
	group.Go(func() error { return watchStateDir(ctx, o.stateDir) })
	return group.Wait()
}

func newCompanion(log *slog.Logger, o *options) (*companion, error) {
	server, err := restConfig(o.kubeconfig)
	if err != nil {
		return nil, fmt.Errorf("configure the API client: %w", err)
	}
	api, err := newClients(server)
	if err != nil {
		return nil, fmt.Errorf("configure the API client: %w", err)
	}
	c := &companion{
		log:        log,
		nodeName:   o.node,
		nfdLabel:   o.nfdLabel,
		nodes:      mirror.New("Node", &metav1.PartialObjectMetadata{}, api.metadata.Resource(nodes), mirror.Named(o.node)),
		policies:   mirror.New("DevicePolicy", &unstructured.Unstructured{}, api.objects.Resource(devicePolicies), fields.Everything()),
		plugin:     pluginlink.New(log, filepath.Join(o.stateDir, pluginSocket), claim.Reader{Client: api.claims, Node: o.node}.Allocation),
		slices:     slice.NewPublisher(log, api.slices, api.metadata, o.node),
		draClient:  api.slices,
		draEnabled: o.dra,
		devices:    report.NewPublisher(log, api.objects.Resource(report.NodeDevices.Resource), report.NodeDevices, o.node),
	}
	c.setup = &setupParts{client: api.objects.Resource(hostSetups), stateDir: o.stateDir}
	c.previews = &preview.Watcher{Log: log, Client: api.objects.Resource(previews), Node: c.node}
	if o.features {
		client := api.objects.Resource(report.NodeFeature.Resource).Namespace(o.namespace)
		c.features = report.NewPublisher(log, client, report.NodeFeature, o.node)
	}
	if o.topology.enabled {
		err = c.addTopology(o, server, api.objects)
	}
	return c, err
}

// loops returns the functions that run, each on its own goroutine, for as long as the program does.
func (c *companion) loops() []func(context.Context) {
	loops := []func(context.Context){
		c.nodes.Run, c.policies.Run, c.plugin.Run, c.devices.Run,
		c.relayPolicies, c.relayDevices, c.previews.Run, c.relayPreviews, c.relaySetups, c.releaseMemory,
	}
	if c.draEnabled {
		loops = append(loops, c.slices.Run, c.relaySlices)
	}
	if c.features != nil {
		loops = append(loops, c.features.Run, c.relayFeatures)
	}
	if t := c.topology; t != nil {
		loops = append(loops, t.socket.Run, t.watchPods, t.settings.Run, t.publisher.Run, c.relayKubelet, c.relayTopology)
	}
	return loops
}

// publishers returns the publishers that readiness depends on. The topology's publisher is left out,
// because a node without the pod-resources API or NUMA never has a topology.
func (c *companion) publishers() []*report.Publisher {
	if c.features == nil {
		return []*report.Publisher{c.devices}
	}
	return []*report.Publisher{c.devices, c.features}
}
