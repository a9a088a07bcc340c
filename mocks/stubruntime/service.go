package stubruntime

import (
	"context"
	"encoding/json"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	runtimev1 "k8s.io/cri-api/pkg/apis/runtime/v1"
)

// service is the part of CRI that only reads.
type service struct {
	runtimev1.UnimplementedRuntimeServiceServer
	runtime *Runtime
}

func (s *service) Version(context.Context, *runtimev1.VersionRequest) (*runtimev1.VersionResponse, error) {
	product := s.runtime.product
	return &runtimev1.VersionResponse{RuntimeName: product.Name, RuntimeVersion: product.Version, RuntimeApiVersion: "v1"}, nil
}

func (s *service) Status(_ context.Context, request *runtimev1.StatusRequest) (*runtimev1.StatusResponse, error) {
	reply := &runtimev1.StatusResponse{}
	if request.GetVerbose() {
		reply.Info = map[string]string{"config": s.runtime.product.Config}
	}
	return reply, nil
}

func (s *service) ListPodSandbox(context.Context, *runtimev1.ListPodSandboxRequest) (*runtimev1.ListPodSandboxResponse, error) {
	s.runtime.mu.Lock()
	defer s.runtime.mu.Unlock()
	reply := &runtimev1.ListPodSandboxResponse{}
	for pod, state := range s.runtime.sandboxes {
		reply.Items = append(reply.Items, &runtimev1.PodSandbox{
			Id: pod.sandboxID(), State: state, Metadata: &runtimev1.PodSandboxMetadata{Uid: pod.UID, Namespace: pod.Namespace, Name: pod.Name},
		})
	}
	return reply, nil
}

func (p Pod) sandboxID() string { return "sandbox-" + p.UID }

func (s *service) ListContainers(context.Context, *runtimev1.ListContainersRequest) (*runtimev1.ListContainersResponse, error) {
	s.runtime.mu.Lock()
	defer s.runtime.mu.Unlock()
	reply := &runtimev1.ListContainersResponse{}
	for _, c := range s.runtime.instances {
		reply.Containers = append(reply.Containers, &runtimev1.Container{
			Id: c.id, PodSandboxId: c.Pod.sandboxID(), Metadata: &runtimev1.ContainerMetadata{Name: c.Name},
			State: c.state, CreatedAt: c.created.UnixNano(), Annotations: c.Annotations,
			Labels: map[string]string{
				"io.kubernetes.pod.uid": c.Pod.UID, "io.kubernetes.pod.namespace": c.Pod.Namespace, "io.kubernetes.pod.name": c.Pod.Name,
			},
		})
	}
	return reply, nil
}

func (s *service) ContainerStatus(_ context.Context, request *runtimev1.ContainerStatusRequest) (*runtimev1.ContainerStatusResponse, error) {
	s.runtime.mu.Lock()
	defer s.runtime.mu.Unlock()
	for _, c := range s.runtime.instances {
		if c.id != request.GetContainerId() {
			continue
		}
		if c.id == s.runtime.unreadable { // The test has asked for this container's status to fail.
			return nil, status.Error(codes.Unknown, "its record is damaged")
		}
		reply := &runtimev1.ContainerStatusResponse{Status: &runtimev1.ContainerStatus{Id: c.id, State: c.state}}
		if request.GetVerbose() {
			reply.Info = map[string]string{"info": c.info()}
		}
		return reply, nil
	}
	return nil, status.Errorf(codes.NotFound, "there is no container %s", request.GetContainerId())
}

// info returns the JSON of a verbose ContainerStatus, which holds the container's OCI spec. It names no process and no cgroup, so that no
// real process or cgroup is mistaken for the container's.
func (c *instance) info() string {
	type object = map[string]any
	var mounts []object
	for _, source := range c.Mounts {
		mounts = append(mounts, object{"source": source, "type": "bind"})
	}
	// These are the rules of the device cgroup. The first covers all devices, and the others are exceptions to it.
	rules := []object{{"allow": c.Privileged, "access": "rwm"}}
	for _, d := range c.Devices {
		rules = append(rules, object{"allow": true, "type": d.Type, "major": d.Major, "minor": d.Minor, "access": "rw"})
	}
	content, _ := json.Marshal(object{"runtimeSpec": object{ // Plain data cannot fail.
		"process": object{"env": c.Env},
		"mounts":  mounts,
		"linux":   object{"devices": c.Devices, "resources": object{"devices": rules}},
	}})
	return string(content)
}

// GetContainerEvents sends one event for all the changes since the last event. The event says only that something has changed.
func (s *service) GetContainerEvents(_ *runtimev1.GetEventsRequest, stream grpc.ServerStreamingServer[runtimev1.ContainerEventResponse]) error {
	// changed is closed by the next change. Get it before the call is counted, since a test may wait for the count and then make a change.
	_, changed := s.runtime.events.Get()
	s.runtime.count("GetContainerEvents")
	if !s.runtime.product.Events {
		return status.Error(codes.Unimplemented, "this runtime has no events")
	}
	for {
		select {
		case <-stream.Context().Done():
			return nil
		case <-changed:
		}
		_, changed = s.runtime.events.Get()
		if err := stream.Send(&runtimev1.ContainerEventResponse{ContainerId: "any"}); err != nil {
			return err
		}
	}
}
