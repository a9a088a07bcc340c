// Package stubkubelet is the device manager of a kubelet, on real sockets.
//
// Where versions differ it takes the behaviour that is harder on a plugin. Like
// kubelets before 1.37 it keys plugins by resource name, so the end of an old
// stream disconnects its successor; like 1.37 it refuses a socket that is already
// connected. It never redials, and takes messages of up to 4 MiB.
package stubkubelet

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"sync"

	"google.golang.org/grpc"
	deviceplugin "k8s.io/kubelet/pkg/apis/deviceplugin/v1beta1"

	"github.com/nodefit/nodefit/internal/latest"
)

// Kubelet is a stub kubelet. Its methods are safe for concurrent use, but Start
// and Stop must alternate.
type Kubelet struct {
	dir     string
	changed latest.Value[struct{}] // wakes Await after each update

	mu      sync.Mutex
	process *process // nil while the kubelet is stopped
}

// process is one run of the kubelet, from Start to Stop.
type process struct {
	deviceplugin.UnimplementedRegistrationServer
	kubelet *Kubelet
	server  *grpc.Server
	running sync.WaitGroup

	// Guarded by kubelet.mu.
	stopped   bool
	resources map[string]*Resource
	clients   map[string]*client // the newest connection for each resource
	open      map[*client]bool   // every connection that is being watched
}

// Resource is what the running kubelet knows of one resource.
type Resource struct {
	// Devices is the last list that the plugin sent through ListAndWatch. It is not cleared when the stream ends.
	Devices []*deviceplugin.Device
	// Lists counts the lists that have come, and Streams counts the open streams.
	Lists, Streams int
}

// Healthy returns the IDs that could be allocated.
func (r Resource) Healthy() []string {
	var ids []string
	for _, d := range r.Devices {
		if r.Streams > 0 && d.GetHealth() == deviceplugin.Healthy {
			ids = append(ids, d.GetID())
		}
	}
	return ids
}

// New returns a stopped kubelet whose device-plugin directory is dir.
func New(dir string) *Kubelet { return &Kubelet{dir: dir} }

// Start makes the directory, removes every socket in it, and then listens.
func (k *Kubelet) Start() error {
	if err := os.MkdirAll(k.dir, 0o750); err != nil {
		return err
	}
	entries, err := os.ReadDir(k.dir)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if entry.Type()&fs.ModeSocket != 0 {
			if err := os.Remove(filepath.Join(k.dir, entry.Name())); err != nil && !errors.Is(err, fs.ErrNotExist) {
				return err
			}
		}
	}
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: filepath.Join(k.dir, "kubelet.sock")})
	if err != nil {
		return err
	}
	listener.SetUnlinkOnClose(false)
	p := &process{
		kubelet: k, server: grpc.NewServer(grpc.WaitForHandlers(true)),
		resources: map[string]*Resource{}, clients: map[string]*client{}, open: map[*client]bool{},
	}
	deviceplugin.RegisterRegistrationServer(p.server, p)
	k.update(func() { k.process = p })
	p.running.Go(func() { _ = p.server.Serve(listener) })
	return nil
}

// Stop ends the kubelet as a kill would: its socket file stays. It does nothing
// if the kubelet is not running.
func (k *Kubelet) Stop() {
	var p *process
	k.update(func() {
		p, k.process = k.process, nil
		if p != nil {
			p.stopped = true
			for c := range p.open {
				c.close()
			}
		}
	})
	if p != nil {
		p.server.Stop()
		p.running.Wait()
	}
}

// Restart is Stop, then Start.
func (k *Kubelet) Restart() error {
	k.Stop()
	return k.Start()
}

func (k *Kubelet) update(change func()) {
	k.mu.Lock()
	defer k.mu.Unlock()
	change()
	k.changed.Set(struct{}{})
}

// Resource returns what the kubelet has learnt of a resource since it started.
func (k *Kubelet) Resource(name string) Resource {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.process == nil || k.process.resources[name] == nil {
		return Resource{}
	}
	return *k.process.resources[name]
}

// Await waits until a resource satisfies done, or ctx ends.
func (k *Kubelet) Await(ctx context.Context, name string, done func(Resource) bool) (Resource, error) {
	for {
		_, changed := k.changed.Get()
		r := k.Resource(name)
		if done(r) {
			return r, nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			shown := r.Devices[:min(len(r.Devices), 20)]
			return r, fmt.Errorf("%s has %d streams and, after %d lists, the devices %v: %w", name, r.Streams, r.Lists, shown, ctx.Err())
		}
	}
}

// Disconnect drops the connection to a resource's plugin, and touches no file.
func (k *Kubelet) Disconnect(name string) error {
	c, err := k.client(name)
	if err == nil {
		c.close()
	}
	return err
}
