package companion_test

import (
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	podresourcesv1 "k8s.io/kubelet/pkg/apis/podresources/v1"

	"github.com/nodefit/nodefit/internal/latest"
	nodefitv1 "github.com/nodefit/nodefit/proto/nodefit/v1"
)

func serve(t *testing.T, socket string, register func(*grpc.Server)) (stop func()) {
	t.Helper()
	must(t, os.MkdirAll(filepath.Dir(socket), 0o750))
	listener, err := new(net.ListenConfig).Listen(t.Context(), "unix", socket)
	must(t, err)
	server := grpc.NewServer(grpc.WaitForHandlers(true))
	register(server)
	var serving sync.WaitGroup
	serving.Go(func() { _ = server.Serve(listener) })
	stop = func() {
		server.Stop()
		serving.Wait()
	}
	t.Cleanup(stop)
	return stop
}

// plugin reports what a test sets, and records what it is told.
type plugin struct {
	nodefitv1.UnimplementedPluginServiceServer
	nodefitv1.UnimplementedClaimServiceServer
	stop func()

	features latest.Value[*nodefitv1.WatchFeaturesResponse]
	devices  latest.Value[*nodefitv1.WatchDevicesResponse]
	layout   latest.Value[*nodefitv1.WatchLayoutResponse]
	counters latest.Value[*nodefitv1.WatchCountersResponse]
	// kubelet is nil in a plugin of 0.2.0, which lacks the call.
	kubelet latest.Value[*nodefitv1.WatchKubeletResponse]
	request latest.Value[*nodefitv1.SetPoliciesRequest]
	lookups latest.Value[grpc.BidiStreamingServer[nodefitv1.ClaimAnswer, nodefitv1.ClaimLookup]]
	problem latest.Value[string] // the last that came with a policy

	t      *testing.T
	mu     sync.Mutex
	pushes []string
}

func (n *node) startPlugin() *plugin {
	p := &plugin{t: n.t}
	p.features.Set(someFeatures())
	p.devices.Set(someDevices())
	p.layout.Set(&nodefitv1.WatchLayoutResponse{Nodes: []*nodefitv1.NumaNode{{Id: 0, Cpus: []int32{0, 1}, MemoryBytes: 1 << 30}}})
	p.counters.Set(&nodefitv1.WatchCountersResponse{Resources: []*nodefitv1.ResourceCounters{
		{Resource: serial, Registrations: 1, Allocations: 5, AllocationFailures: 2},
	}})
	p.kubelet.Set(&nodefitv1.WatchKubeletResponse{})
	p.stop = serve(n.t, filepath.Join(n.dir, "plugin.sock"), func(s *grpc.Server) {
		nodefitv1.RegisterPluginServiceServer(s, p)
		nodefitv1.RegisterClaimServiceServer(s, p)
	})
	return p
}

// pushed returns a line for each SetPolicies call: name@generation, and ! for a problem.
func (p *plugin) pushed() []string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.pushes)
}

func (p *plugin) SetPolicies(_ context.Context, request *nodefitv1.SetPoliciesRequest) (*nodefitv1.SetPoliciesResponse, error) {
	p.request.Set(request)
	var words []string
	for _, policy := range request.GetPolicies() {
		word := fmt.Sprintf("%s@%d", policy.GetName(), policy.GetGeneration())
		if policy.GetProblem() != "" {
			word += "!"
			p.problem.Set(policy.GetProblem())
		}
		words = append(words, word)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.pushes = append(p.pushes, strings.Join(words, " "))
	return &nodefitv1.SetPoliciesResponse{}, nil
}

func (p *plugin) AnswerLookups(s grpc.BidiStreamingServer[nodefitv1.ClaimAnswer, nodefitv1.ClaimLookup]) error {
	p.lookups.Set(s)
	<-s.Context().Done()
	return nil
}

func (p *plugin) WatchFeatures(_ *nodefitv1.WatchFeaturesRequest, s grpc.ServerStreamingServer[nodefitv1.WatchFeaturesResponse]) error {
	return stream(p, &p.features, s)
}

func (p *plugin) WatchDevices(_ *nodefitv1.WatchDevicesRequest, s grpc.ServerStreamingServer[nodefitv1.WatchDevicesResponse]) error {
	return stream(p, &p.devices, s)
}

func (p *plugin) WatchLayout(_ *nodefitv1.WatchLayoutRequest, s grpc.ServerStreamingServer[nodefitv1.WatchLayoutResponse]) error {
	return stream(p, &p.layout, s)
}

func (p *plugin) WatchCounters(_ *nodefitv1.WatchCountersRequest, s grpc.ServerStreamingServer[nodefitv1.WatchCountersResponse]) error {
	return stream(p, &p.counters, s)
}

func (p *plugin) WatchKubelet(_ *nodefitv1.WatchKubeletRequest, s grpc.ServerStreamingServer[nodefitv1.WatchKubeletResponse]) error {
	if news, _ := p.kubelet.Get(); news == nil {
		return status.Error(codes.Unimplemented, "unknown method")
	}
	return stream(p, &p.kubelet, s)
}

func stream[T any](p *plugin, from *latest.Value[*T], to grpc.ServerStreamingServer[T]) error {
	// The counters are in no report, and tell which resources the policies are about to replace.
	if _, counters := any(from).(*latest.Value[*nodefitv1.WatchCountersResponse]); !counters && len(p.pushed()) == 0 {
		p.t.Error("the plugin was watched before it had its policies")
	}
	for {
		value, changed := from.Get()
		if err := to.Send(value); err != nil {
			return err
		}
		select {
		case <-to.Context().Done():
			return nil
		case <-changed:
		}
	}
}

// kubelet serves pod-resources.
type kubelet struct {
	podresourcesv1.UnimplementedPodResourcesListerServer
	stop  func()
	pods  latest.Value[[]*podresourcesv1.PodResources]
	lists atomic.Int64
	// allocatable has the healthy devices.
	allocatable latest.Value[[]*podresourcesv1.ContainerDevices]
}

// startKubelet starts a kubelet that seems to have run for an hour.
func (n *node) startKubelet(pods ...*podresourcesv1.PodResources) *kubelet {
	k := &kubelet{}
	k.pods.Set(pods)
	socket := filepath.Join(n.dir, "root", "pod-resources", "kubelet.sock")
	k.stop = serve(n.t, socket, func(s *grpc.Server) { podresourcesv1.RegisterPodResourcesListerServer(s, k) })
	must(n.t, os.Chtimes(socket, time.Time{}, time.Now().Add(-time.Hour)))
	return k
}

func (k *kubelet) List(context.Context, *podresourcesv1.ListPodResourcesRequest) (*podresourcesv1.ListPodResourcesResponse, error) {
	k.lists.Add(1)
	pods, _ := k.pods.Get()
	return &podresourcesv1.ListPodResourcesResponse{PodResources: pods}, nil
}

func (k *kubelet) GetAllocatableResources(context.Context, *podresourcesv1.AllocatableResourcesRequest) (*podresourcesv1.AllocatableResourcesResponse, error) {
	devices, _ := k.allocatable.Get()
	return &podresourcesv1.AllocatableResourcesResponse{Devices: devices, CpuIds: []int64{1}}, nil
}

// podHolding lists each share once for each of two NUMA nodes, as the kubelet does.
func podHolding(name string, shares ...string) *podresourcesv1.PodResources {
	container := &podresourcesv1.ContainerResources{Name: "main"}
	for numa := range int64(2) {
		container.Devices = append(container.Devices, &podresourcesv1.ContainerDevices{
			ResourceName: serial, DeviceIds: shares,
			Topology: &podresourcesv1.TopologyInfo{Nodes: []*podresourcesv1.NUMANode{{ID: numa}}},
		})
	}
	return &podresourcesv1.PodResources{Namespace: "default", Name: name, Containers: []*podresourcesv1.ContainerResources{container}}
}
