package deviceplugin

import (
	"context"
	"sync"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	deviceplugin "k8s.io/kubelet/pkg/apis/deviceplugin/v1beta1"
)

// service answers the kubelet's device-plugin calls for one resource. Each registration with the kubelet, called a session, gets a new one.
type service struct {
	deviceplugin.UnimplementedDevicePluginServer
	// server outlives the sessions. It has the resource's name and list of devices, and leads to the manager of all resources.
	server  *server
	options *deviceplugin.DevicePluginOptions

	// first picks out the first ListAndWatch call, which is taken to be the kubelet's.
	first sync.Once
	// opened is closed when the kubelet's ListAndWatch stream begins, and ended when that stream ends.
	opened, ended chan struct{}
}

// newService asks for PreStartContainer only if the resource is restricted to some namespaces, since that call keeps containers from
// starting while the plugin is down.
func newService(s *server, restricted bool) *service {
	return &service{
		server: s, opened: make(chan struct{}), ended: make(chan struct{}),
		options: &deviceplugin.DevicePluginOptions{GetPreferredAllocationAvailable: true, PreStartRequired: restricted},
	}
}

func (svc *service) GetDevicePluginOptions(context.Context, *deviceplugin.Empty) (*deviceplugin.DevicePluginOptions, error) {
	return svc.options, nil
}

// PreStartContainer refuses a pod of the wrong namespace. Allocate cannot, since the pod is known only once it has a sandbox.
// The kubelet puts the error in the pod's status, and tries again.
func (svc *service) PreStartContainer(
	ctx context.Context, request *deviceplugin.PreStartContainerRequest,
) (*deviceplugin.PreStartContainerResponse, error) {
	s := svc.server
	if err := s.manager.options.CheckStart(ctx, s.name, request.GetDevicesIds()); err != nil {
		s.log.Warn("refused a container's start", "error", err)
		return nil, status.Errorf(codes.PermissionDenied, "%s: %v", s.name, err)
	}
	return &deviceplugin.PreStartContainerResponse{}, nil
}

// ListAndWatch sends the list of devices, and sends it again at each change. It assumes that its first caller is the kubelet. Later ones,
// such as someone with grpcurl, are served without affecting the session.
func (svc *service) ListAndWatch(_ *deviceplugin.Empty, stream grpc.ServerStreamingServer[deviceplugin.ListAndWatchResponse]) error {
	s, isKubelet := svc.server, false
	svc.first.Do(func() { isKubelet = true })
	list, changed := s.list.Get()
	err := stream.Send(listResponse(list))
	if isKubelet {
		close(svc.opened)
		s.manager.record(s, func(status *Status) {
			status.Registered, status.Problem = true, ""
			status.Registrations++
		})
		s.log.Info("registered with the kubelet")
		defer close(svc.ended)
		defer s.manager.record(s, func(status *Status) { status.Registered = false })
	}
	for err == nil {
		select {
		case <-changed:
			list, changed = s.list.Get()
			err = stream.Send(listResponse(list))
		case <-s.retired: // The resource is no longer served.
			// Send an empty list, or the kubelet would show the old capacity for five more minutes.
			return stream.Send(listResponse(nil))
		case <-stream.Context().Done():
			return nil
		}
	}
	return err
}

// GetPreferredAllocation never fails, since that would fail the pod.
func (svc *service) GetPreferredAllocation(
	_ context.Context, request *deviceplugin.PreferredAllocationRequest,
) (*deviceplugin.PreferredAllocationResponse, error) {
	resource := svc.server.manager.resource(svc.server.name)
	var reply deviceplugin.PreferredAllocationResponse
	for _, c := range request.GetContainerRequests() {
		reply.ContainerResponses = append(reply.ContainerResponses, &deviceplugin.ContainerPreferredAllocationResponse{
			DeviceIDs: resource.Prefer(c.GetAvailableDeviceIDs(), c.GetMustIncludeDeviceIDs(), int(c.GetAllocationSize())),
		})
	}
	return &reply, nil
}

// Allocate trusts the kubelet that an ID is free, unless a running container has it. It also refuses a device whose hardware is held under
// another ID: the list that marks the device as unhealthy may not have reached the kubelet yet.
func (svc *service) Allocate(ctx context.Context, request *deviceplugin.AllocateRequest) (*deviceplugin.AllocateResponse, error) {
	s := svc.server
	var reply deviceplugin.AllocateResponse
	for _, c := range request.GetContainerRequests() {
		response, err := s.allocate(ctx, c.GetDevicesIds())
		if err != nil {
			s.log.Warn("refused an allocation", "error", err)
			s.manager.record(s, func(status *Status) { status.AllocationFailures++ })
			return nil, status.Errorf(codes.FailedPrecondition, "%s: %v", s.name, err)
		}
		reply.ContainerResponses = append(reply.ContainerResponses, response)
	}
	return &reply, nil
}

// allocate gives one container some shares, which are IDs in the kubelet's list.
func (s *server) allocate(ctx context.Context, shares []string) (*deviceplugin.ContainerAllocateResponse, error) {
	// Wait for any container that still has the shares: the kubelet frees a force-deleted pod's devices before it stops the containers.
	if err := s.manager.awaitExit(ctx, s.name, shares); err != nil {
		return nil, err
	}
	// delivery has the container's device files, and grant has the rest, such as its mounts and variables.
	delivery, grant, err := s.manager.allocate(s, shares)
	if err != nil {
		return nil, err
	}
	return s.containerResponse(&delivery, grant), nil
}
