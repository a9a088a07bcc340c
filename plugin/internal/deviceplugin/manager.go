package deviceplugin

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/nodefit/nodefit/internal/fswatch"
	"github.com/nodefit/nodefit/internal/latest"
	"github.com/nodefit/nodefit/internal/unixgrpc"
	"github.com/nodefit/nodefit/plugin/internal/device"
	"github.com/nodefit/nodefit/plugin/internal/handover"
	"github.com/nodefit/nodefit/plugin/internal/ledger"
)

const (
	kubeletSocket = "kubelet.sock"
	socketGlob    = "nodefit-*.sock"
)

// Options configure a Manager.
type Options struct {
	// Dir is the kubelet's device-plugin directory. It need not exist yet.
	Dir    string
	Writer *handover.Writer
	// AskRuntime schedules another query of the container runtime.
	AskRuntime func()
	// CheckStart refuses a container whose namespace may not use a restricted resource. The container is known only by its shares.
	CheckStart func(ctx context.Context, resource string, shares []string) error
	Log        *slog.Logger
}

// Manager serves the kubelet's device-plugin API. That API has one socket for each resource, so the Manager runs a server for each.
type Manager struct {
	options Options
	// desired has the resources from the last call of Serve.
	desired latest.Value[[]device.Resource]
	// sockets is a broadcast, and carries no value. It wakes every server when a socket in the directory may have come or gone.
	sockets latest.Value[struct{}]
	// changed fires when a server's Status may have changed.
	changed latest.Signal

	mu      sync.Mutex
	servers map[string]*server
	// retiring maps each resource that has gone to a channel that is closed once its server has stopped.
	retiring map[string]<-chan struct{}
	// allocated lists the holders that no sync has seen yet.
	allocated []ledger.Holder
	// reportDue is when Changed will next fire for new allocations.
	reportDue time.Time
}

// Status is the state of one resource's registration with the kubelet.
type Status struct {
	Resource   string
	Registered bool
	// Problem is why the last attempt to register failed, if the kubelet was there.
	Problem string

	Registrations, Allocations, AllocationFailures uint64
}

// NewManager returns a Manager with no resources.
func NewManager(options Options) *Manager {
	return &Manager{options: options, changed: latest.NewSignal(), servers: map[string]*server{}, retiring: map[string]<-chan struct{}{}}
}

// Serve replaces the resources, which are ordered by name and must not be changed afterwards.
// Those whose device list is the same as before are not disturbed.
//
// A withdrawn resource, which has holders but no policy any more, stays registered with an empty list. Otherwise the kubelet
// would forget the resource after five minutes, and could no longer restart the containers that hold its devices.
//
// Serve does nothing and returns false if there has been an allocation since [Manager.TakeAllocated]. The resources were worked out
// without that holder, and could offer its hardware to another pod.
func (m *Manager) Serve(resources []device.Resource) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	if len(m.allocated) > 0 {
		return false
	}
	m.desired.Set(resources)
	return true
}

// resource returns the latest state of a resource. It has no devices if it is no longer served.
func (m *Manager) resource(name string) *device.Resource {
	resources, _ := m.desired.Get()
	if r := device.FindResource(resources, name); r != nil {
		return r
	}
	return &device.Resource{Name: name}
}

// Changed fires when Status may have changed, as it does soon after an allocation.
func (m *Manager) Changed() <-chan struct{} { return m.changed }

// Status describes the running servers, in order of resource.
func (m *Manager) Status() []Status {
	m.mu.Lock()
	defer m.mu.Unlock()
	all := make([]Status, 0, len(m.servers))
	for _, name := range slices.Sorted(maps.Keys(m.servers)) {
		all = append(all, m.servers[name].status)
	}
	return all
}

// record changes a server's status under the lock, and announces a difference.
func (m *Manager) record(s *server, change func(*Status)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	before := s.status
	change(&s.status)
	if s.status != before {
		m.changed.Fire()
	}
}

// Run serves until ctx ends, and leaves no socket behind.
func (m *Manager) Run(ctx context.Context) {
	var running sync.WaitGroup
	defer running.Wait()
	watcher := fswatch.New(fswatch.Options{Log: m.options.Log}, fswatch.Dir{Path: m.options.Dir, Names: []string{kubeletSocket, socketGlob}})
	running.Go(func() { watcher.Run(ctx) })
	unixgrpc.RemoveDead(m.options.Dir, socketGlob)

	for {
		resources, replaced := m.desired.Get() // replaced is closed at the next successful call of Serve.
		for _, s := range m.setServers(resources) {
			running.Go(func() { s.run(ctx) })
		}
		if !m.relaySockets(ctx, watcher, replaced) {
			return
		}
	}
}

// setServers gives each resource a server, and retires the others. It returns the new servers, which have yet to be run.
func (m *Manager) setServers(resources []device.Resource) (added []*server) {
	m.mu.Lock()
	defer m.mu.Unlock()
	unused := m.servers
	m.servers = make(map[string]*server, len(resources))
	for _, resource := range resources {
		s, exists := unused[resource.Name]
		if !exists {
			s = newServer(m, resource.Name, m.retiring[resource.Name]) // It waits until the resource's earlier server, if any, has stopped.
			added = append(added, s)
		}
		s.update(resource)
		m.servers[resource.Name] = s
		delete(unused, resource.Name)
	}
	maps.DeleteFunc(m.retiring, func(_ string, done <-chan struct{}) bool { return isClosed(done) })
	for name, s := range unused {
		close(s.retired)
		m.retiring[name] = s.done
	}
	m.changed.Fire()
	return added
}

// relaySockets tells the servers of changes in the directory. It returns true when until is closed, or false when ctx ends.
func (m *Manager) relaySockets(ctx context.Context, watcher *fswatch.Watcher, until <-chan struct{}) bool {
	for {
		select {
		case <-ctx.Done():
			return false
		case <-until:
			return true
		case <-watcher.Changed():
			m.sockets.Set(struct{}{})
		}
	}
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
