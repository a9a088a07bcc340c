package cri

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	runtimev1 "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/nodefit/nodefit/api/policy"
)

// The kubelet puts these labels on each container.
const (
	podUIDLabel    = "io.kubernetes.pod.uid"
	podNameLabel   = "io.kubernetes.pod.name"
	namespaceLabel = "io.kubernetes.pod.namespace"
)

// list returns the runtime's pods by UID. previous is the result of the list before.
//
// To inspect a container is to ask the runtime for its Spec, which takes one more call. So list inspects only the containers that are
// new or have changed state. A container that cannot be inspected is still listed, so that one failure does not hide the others.
func (c *client) list(ctx context.Context, previous map[string]*Pod) (map[string]*Pod, error) {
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
	pods, handlers := podsOf(sandboxes.GetItems())
	retryIsDue := c.retry.isDue() // A failed inspection is tried again only after a pause, which grows.
	anyInspectionFailed := false
	for _, listed := range slices.SortedFunc(slices.Values(containers.GetContainers()), newestFirst) {
		container := containerOf(listed)
		labels := listed.GetLabels()
		pod := findOrAddPod(pods, labels[podUIDLabel], labels[namespaceLabel], labels[podNameLabel])
		// The newest come first, so a name that the pod has already belongs to an older run. Skip that unless it is running. A run whose start
		// was cut short stays listed as created, but the kubelet never starts it.
		if container.State != Running && pod.hasContainer(container.Name) {
			continue
		}
		before := previous[pod.UID].container(container.ID)
		if before != nil {
			container.Spec = before.Spec
		}
		if container.needsInspection(before, retryIsDue) {
			err := c.inspect(ctx, container, handlers[listed.GetPodSandboxId()])
			if status.Code(err) == codes.NotFound { // The container has been removed since it was listed.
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
		if container.inspectionFailed() {
			anyInspectionFailed = true
		}
	}
	c.retry.update(anyInspectionFailed, retryIsDue)
	return pods, nil
}

// podsOf returns the pods of some sandboxes by UID, and the RuntimeClass handler of each sandbox by the sandbox's ID.
func podsOf(sandboxes []*runtimev1.PodSandbox) (pods map[string]*Pod, handlers map[string]string) {
	pods = map[string]*Pod{}
	handlers = map[string]string{}
	for _, sandbox := range sandboxes {
		meta := sandbox.GetMetadata()
		pod := findOrAddPod(pods, meta.GetUid(), meta.GetNamespace(), meta.GetName())
		if sandbox.GetState() == runtimev1.PodSandboxState_SANDBOX_READY {
			pod.Alive = true
		}
		handlers[sandbox.GetId()] = sandbox.GetRuntimeHandler()
	}
	return pods, handlers
}

func newestFirst(a, b *runtimev1.Container) int {
	return cmp.Or(cmp.Compare(b.GetCreatedAt(), a.GetCreatedAt()), cmp.Compare(a.GetId(), b.GetId()))
}

// needsInspection reports whether to ask the runtime for the container's Spec. before is the container in the previous list, or nil.
func (c *Container) needsInspection(before *Container, retryIsDue bool) bool {
	switch {
	case before == nil:
		return true
	case c.State == Exited:
		return false
	case c.State != before.State:
		return true
	}
	failedBefore := before.Unread != "" // Unread, a field of the embedded Spec, is the error of the last inspection.
	return failedBefore && retryIsDue
}

func findOrAddPod(pods map[string]*Pod, uid, namespace, name string) *Pod {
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

// startTimeout is how long the kubelet waits, by default, for a created container to start. After that, the container counts as exited.
const startTimeout = 2 * time.Minute

// containerOf converts an entry of the runtime's list. It keeps only nodefit's annotations, and leaves the Spec nil.
func containerOf(listed *runtimev1.Container) *Container {
	c := &Container{ID: listed.GetId(), Name: listed.GetMetadata().GetName(), Created: time.Unix(0, listed.GetCreatedAt())}
	switch listed.GetState() {
	case runtimev1.ContainerState_CONTAINER_CREATED:
		if time.Since(c.Created) < startTimeout {
			c.State = Created
		} else {
			c.State = Exited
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

// inspect sets a container's Spec. It returns an error only if the container or the runtime has gone, and notes any other failure
// in [Spec.Unread]. Each call has its own time limit, since the first list inspects every container.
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
		// Keep a copy of the previous Spec, and note why it could not be renewed.
		var stale Spec
		if container.Spec != nil {
			stale = *container.Spec
		}
		stale.Unread = status.Convert(err).Message()
		container.Spec = &stale
	}
	return nil
}
