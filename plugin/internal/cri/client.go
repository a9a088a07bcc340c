package cri

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	runtimev1 "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/nodefit/nodefit/api/policy"
	"github.com/nodefit/nodefit/internal/unixgrpc"
)

const (
	callTimeout = 5 * time.Second
	// maxReply is the kubelet's own limit.
	maxReply = 16 << 20

	podUIDLabel    = "io.kubernetes.pod.uid"
	podNameLabel   = "io.kubernetes.pod.name"
	namespaceLabel = "io.kubernetes.pod.namespace"
)

// UsualSockets returns where the usual distributions have the runtime's socket. Distributions with their own runtime come
// first, since the host may also run a second runtime.
func UsualSockets() []string {
	return []string{
		"/run/k3s/containerd/containerd.sock", "/run/k0s/containerd.sock", "/var/snap/microk8s/common/run/containerd.sock",
		"/run/crio/crio.sock", "/run/cri-dockerd.sock", "/run/containerd/containerd.sock",
	}
}

// client talks to one runtime process.
type client struct {
	runtimev1.RuntimeServiceClient
	conn *grpc.ClientConn

	cdi Support
	// broadcasts is true if each of the runtime's events goes to all its clients. Otherwise we must not subscribe: we would take events
	// away from the kubelet.
	broadcasts atomic.Bool
	// retry says when to try again the containers that could not be inspected.
	retry backoff
}

// connect returns a client of the first socket on which CRI is served. If none answers, the error is that of the first socket that
// exists.
func connect(ctx context.Context, root string, sockets []string) (*client, error) {
	var failure error
	for _, socket := range sockets {
		c, err := dial(ctx, filepath.Join(root, socket))
		if err == nil {
			return c, nil
		}
		if failure == nil && !errors.Is(err, fs.ErrNotExist) {
			failure = fmt.Errorf("%s: %w", socket, err)
		}
	}
	if failure != nil {
		return nil, failure
	}
	return nil, fmt.Errorf("there is no socket at %s: see --runtime-socket", strings.Join(sockets, ", "))
}

func dial(ctx context.Context, socket string) (*client, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	raw, err := new(net.Dialer).DialContext(ctx, "unix", socket)
	if err != nil {
		return nil, err
	}
	conn, err := unixgrpc.ClientOn(raw, errors.New("the runtime has closed the connection"),
		grpc.WithIdleTimeout(0), grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(maxReply)))
	if err != nil {
		return nil, errors.Join(err, raw.Close())
	}
	c := &client{RuntimeServiceClient: runtimev1.NewRuntimeServiceClient(conn), conn: conn}
	if err := c.identify(ctx); err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	return c, nil
}

// identify finds out what the runtime can do.
func (c *client) identify(ctx context.Context) error {
	version, err := c.Version(ctx, &runtimev1.VersionRequest{})
	if err != nil {
		return err
	}
	switch version.GetRuntimeName() {
	case "cri-o":
		c.cdi = On
	case "docker":
		c.cdi = Off
	case "containerd":
		isVersion1 := strings.HasPrefix(strings.TrimPrefix(version.GetRuntimeVersion(), "v"), "1.")
		c.broadcasts.Store(!isVersion1)
		state, err := c.Status(ctx, &runtimev1.StatusRequest{Verbose: true})
		if err != nil {
			return err
		}
		c.cdi = containerdCDI(state.GetInfo()["config"], !isVersion1)
	}
	return nil
}

// containerdCDI reads containerd's settings. CDI is on by default from version 2.
func containerdCDI(settings string, byDefault bool) Support {
	config := struct {
		EnableCDI bool `json:"enableCDI"`
	}{byDefault}
	if json.Unmarshal([]byte(settings), &config) != nil {
		return Unknown
	}
	if config.EnableCDI {
		return On
	}
	return Off
}

// list returns the pods. It inspects only the containers that are new or have changed state since the last list. A container that
// cannot be inspected is still listed, so that one failure does not hide the others.
func (c *client) list(ctx context.Context, last map[string]*Pod) (map[string]*Pod, error) {
	listing, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	sandboxes, err := c.ListPodSandbox(listing, &runtimev1.ListPodSandboxRequest{})
	if err != nil {
		return nil, fmt.Errorf("list pods: %w", err)
	}
	containers, err := c.ListContainers(listing, &runtimev1.ListContainersRequest{})
	if err != nil {
		return nil, fmt.Errorf("list containers: %w", err)
	}
	pods := map[string]*Pod{}
	handlers := map[string]string{} // This maps a sandbox's ID to its RuntimeClass handler.
	for _, sandbox := range sandboxes.GetItems() {
		meta := sandbox.GetMetadata()
		pod := podIn(pods, meta.GetUid(), meta.GetNamespace(), meta.GetName())
		if sandbox.GetState() == runtimev1.PodSandboxState_SANDBOX_READY {
			pod.Alive = true
		}
		handlers[sandbox.GetId()] = sandbox.GetRuntimeHandler()
	}
	retrying, anyUnread := c.retry.isDue(), false
	for _, listed := range slices.SortedFunc(slices.Values(containers.GetContainers()), newestFirst) {
		labels, container := listed.GetLabels(), containerOf(listed)
		pod := podIn(pods, labels[podUIDLabel], labels[namespaceLabel], labels[podNameLabel])
		// Skip an older run of a container unless it is running. A run whose start was cut short stays listed as created, but the kubelet
		// never starts it.
		if container.State != Running && pod.hasContainer(container.Name) {
			continue
		}
		known := last[pod.UID].container(container.ID)
		if known != nil {
			container.Spec = known.Spec
		}
		if container.needsInspection(known, retrying) {
			err := c.inspect(ctx, container, handlers[listed.GetPodSandboxId()])
			if status.Code(err) == codes.NotFound {
				continue
			}
			if err != nil {
				return nil, fmt.Errorf("inspect container %s of pod %s/%s: %w", container.Name, pod.Namespace, pod.Name, err)
			}
		}
		pod.Containers = append(pod.Containers, container)
		if container.State == Running {
			pod.Alive = true
		}
		if container.isUnread() {
			anyUnread = true
		}
	}
	c.retry.update(anyUnread, retrying)
	return pods, nil
}

func newestFirst(a, b *runtimev1.Container) int {
	return cmp.Or(cmp.Compare(b.GetCreatedAt(), a.GetCreatedAt()), cmp.Compare(a.GetId(), b.GetId()))
}

// needsInspection reports whether to ask the runtime for the container's Spec, given the container as it was in the last list, or nil.
func (c *Container) needsInspection(last *Container, retrying bool) bool {
	switch {
	case last == nil:
		return true
	case c.State == Exited:
		return false
	case c.State != last.State:
		return true
	}
	return retrying && last.Unread != ""
}

// podIn returns the pod with a UID, and adds the pod to the map if it is new.
func podIn(pods map[string]*Pod, uid, namespace, name string) *Pod {
	if pods[uid] == nil {
		pods[uid] = &Pod{UID: uid, Namespace: namespace, Name: name}
	}
	return pods[uid]
}

func (p *Pod) hasContainer(name string) bool {
	return slices.ContainsFunc(p.Containers, func(c *Container) bool { return c.Name == name })
}

// container returns the container with an ID, or nil. The pod may be nil.
func (p *Pod) container(id string) *Container {
	if p == nil {
		return nil
	}
	for _, c := range p.Containers {
		if c.ID == id {
			return c
		}
	}
	return nil
}

// startTime is how long the kubelet waits for a start by default. A container that is still only created after that counts as exited.
const startTime = 2 * time.Minute

func containerOf(listed *runtimev1.Container) *Container {
	c := &Container{ID: listed.GetId(), Name: listed.GetMetadata().GetName(), Created: time.Unix(0, listed.GetCreatedAt())}
	switch listed.GetState() {
	case runtimev1.ContainerState_CONTAINER_CREATED:
		if time.Since(c.Created) < startTime {
			c.State = Created
		}
	case runtimev1.ContainerState_CONTAINER_EXITED:
		c.State = Exited
	default: // A container in an unknown state may be running.
		c.State = Running
	}
	for key, value := range listed.GetAnnotations() {
		if strings.HasPrefix(key, policy.Domain+"/") {
			if c.Annotations == nil {
				c.Annotations = map[string]string{}
			}
			c.Annotations[key] = value
		}
	}
	return c
}

// inspect sets a container's Spec. It fails only if the container or the runtime has gone. It has a time limit of its
// own, since the first list inspects every container.
func (c *client) inspect(ctx context.Context, container *Container, handler string) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	reply, err := c.ContainerStatus(ctx, &runtimev1.ContainerStatusRequest{ContainerId: container.ID, Verbose: true})
	switch status.Code(err) {
	case codes.OK:
		container.Spec = parseSpec(reply.GetInfo()["info"], handler)
	case codes.NotFound, codes.Unavailable, codes.Canceled:
		return err
	default:
		// Keep the last Spec, and note why it could not be renewed.
		var last Spec
		if container.Spec != nil {
			last = *container.Spec
		}
		last.Unread = status.Convert(err).Message()
		container.Spec = &last
	}
	return nil
}
