// Package stubruntime is a container runtime that speaks CRI on a real socket, and runs nothing.
//
// Its pods outlive Stop, as those of containerd and CRI-O do.
package stubruntime

import (
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc"
	runtimev1 "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/nodefit/nodefit/internal/latest"
)

// Product is a runtime and its settings.
type Product struct {
	Name, Version string
	// Config is what containerd's verbose status says of its settings.
	Config string
	// Events is true if it serves GetContainerEvents.
	Events bool
}

// Containerd1 is containerd 1.7 with its default settings. Each of its events goes to only one client.
func Containerd1() Product {
	return Product{Name: "containerd", Version: "v1.7.27", Config: `{"enableCDI": false}`, Events: true}
}

// Containerd2 is containerd 2 with its default settings.
func Containerd2() Product {
	return Product{Name: "containerd", Version: "v2.1.3", Config: `{"enableCDI": true}`, Events: true}
}

// CRIO is CRI-O with its default settings.
func CRIO() Product { return Product{Name: "cri-o", Version: "1.33.0"} }

// Pod names a pod.
type Pod struct{ UID, Namespace, Name string }

// Container is what a container is made with.
type Container struct {
	Pod         Pod
	Name        string
	Annotations map[string]string
	Devices     []Device
	// Env has NAME=value, and Mounts the host paths of bind mounts.
	Env, Mounts []string
	Privileged  bool
}

// Device is a device file in a container. Its type is c or b.
type Device struct {
	Path  string `json:"path"`
	Type  string `json:"type"`
	Major uint32 `json:"major"`
	Minor uint32 `json:"minor"`
}

// An instance is a container that the runtime has made.
type instance struct {
	Container
	id      string
	created time.Time
	state   runtimev1.ContainerState
}

// Runtime is a stub runtime. Its methods are safe for concurrent use, except Start and Stop.
type Runtime struct {
	socket  string
	product Product
	server  *grpc.Server
	serving sync.WaitGroup
	events  latest.Value[struct{}] // wakes GetContainerEvents after each update

	mu        sync.Mutex
	sandboxes map[Pod]runtimev1.PodSandboxState
	instances []*instance
	made      int // counts the containers ever made, to give each a new ID
	delay     time.Duration
	calls     map[string]int // by method, such as ListContainers
	// unreadable is the ID of a container whose inspection fails.
	unreadable string
}

// New returns a stopped runtime with no pods.
func New(socket string, product Product) *Runtime {
	return &Runtime{socket: socket, product: product, sandboxes: map[Pod]runtimev1.PodSandboxState{}, calls: map[string]int{}}
}

// Start makes the socket's directory, and listens.
func (r *Runtime) Start() error {
	if err := os.MkdirAll(filepath.Dir(r.socket), 0o750); err != nil {
		return err
	}
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: r.socket})
	if err != nil {
		return err
	}
	server := grpc.NewServer(grpc.WaitForHandlers(true), grpc.UnaryInterceptor(r.intercept))
	runtimev1.RegisterRuntimeServiceServer(server, &service{runtime: r})
	r.server = server
	r.serving.Go(func() { _ = server.Serve(listener) })
	return nil
}

// Stop drops all connections and removes the socket. It does nothing if the runtime is not running.
func (r *Runtime) Stop() {
	if r.server != nil {
		r.server.Stop()
		r.serving.Wait()
		r.server = nil
	}
}

// SetDelay makes each later call take the given time.
func (r *Runtime) SetDelay(delay time.Duration) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.delay = delay
}

// FailInspection makes each later inspection of one container fail. An empty id ends the failures.
func (r *Runtime) FailInspection(id string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.unreadable = id
}

// Calls returns how often some methods have been called. With no arguments, it counts all methods.
func (r *Runtime) Calls(methods ...string) (count int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for method, n := range r.calls {
		if len(methods) == 0 || slices.Contains(methods, method) {
			count += n
		}
	}
	return count
}

// count records a call, and returns how long it should take.
func (r *Runtime) count(method string) time.Duration {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.calls[method]++
	return r.delay
}

// intercept counts each unary call, and delays it as SetDelay has asked.
func (r *Runtime) intercept(ctx context.Context, request any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
	delay := r.count(filepath.Base(info.FullMethod))
	select {
	case <-time.After(delay):
		return handler(ctx, request)
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (r *Runtime) update(change func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change()
	r.events.Set(struct{}{})
}

// Run starts a container, and its pod's sandbox if need be. It returns the container's ID.
func (r *Runtime) Run(c Container) (id string) {
	return r.add(c, runtimev1.ContainerState_CONTAINER_RUNNING)
}

// Create is [Runtime.Run] for a container that is not started.
func (r *Runtime) Create(c Container) (id string) {
	return r.add(c, runtimev1.ContainerState_CONTAINER_CREATED)
}

func (r *Runtime) add(c Container, state runtimev1.ContainerState) (id string) {
	r.update(func() {
		r.made++
		id = fmt.Sprintf("%064x", r.made)
		r.sandboxes[c.Pod] = runtimev1.PodSandboxState_SANDBOX_READY
		r.instances = append(r.instances, &instance{Container: c, id: id, created: time.Now(), state: state})
	})
	return id
}

// Exit ends a container. Its pod's sandbox stays ready.
func (r *Runtime) Exit(id string) {
	r.update(func() {
		for _, c := range r.instances {
			if c.id == id {
				c.state = runtimev1.ContainerState_CONTAINER_EXITED
			}
		}
	})
}

// StopPod ends a pod's containers and its sandbox. They stay listed.
func (r *Runtime) StopPod(pod Pod) {
	r.update(func() {
		r.sandboxes[pod] = runtimev1.PodSandboxState_SANDBOX_NOTREADY
		for _, c := range r.instances {
			if c.Pod == pod {
				c.state = runtimev1.ContainerState_CONTAINER_EXITED
			}
		}
	})
}

// RemovePod leaves no trace of a pod.
func (r *Runtime) RemovePod(pod Pod) {
	r.update(func() {
		delete(r.sandboxes, pod)
		r.instances = slices.DeleteFunc(r.instances, func(c *instance) bool { return c.Pod == pod })
	})
}
