package daemon

import (
	"context"
	"errors"
	"io/fs"
	"net"
	"os"
	"path/filepath"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/nodefit/nodefit/api/policy"
	"github.com/nodefit/nodefit/internal/fswatch"
	"github.com/nodefit/nodefit/internal/latest"
	"github.com/nodefit/nodefit/internal/unixgrpc"
	"github.com/nodefit/nodefit/plugin/internal/catalog"
	"github.com/nodefit/nodefit/plugin/internal/state"
	nodefitv1 "github.com/nodefit/nodefit/proto/nodefit/v1"
)

const maxRequestSize = 16 << 20

// api is the plugin's own gRPC service, on a Unix socket in the state directory. The companion calls it to set the cluster's policies, and
// to watch what the plugin finds.
type api struct {
	nodefitv1.UnimplementedPluginServiceServer
	daemon   *daemon
	listener latest.Value[net.Listener]

	// These have the newest message of each Watch stream.
	features latest.Value[*nodefitv1.WatchFeaturesResponse]
	devices  latest.Value[*nodefitv1.WatchDevicesResponse]
	layout   latest.Value[*nodefitv1.WatchLayoutResponse]
	counters latest.Value[*nodefitv1.WatchCountersResponse]
	kubelet  latest.Value[*nodefitv1.WatchKubeletResponse]
}

// listen makes the socket, unless ours is still there. Only its owner may connect, since whoever can set policies can hand out any device.
func (a *api) listen() error {
	socket := state.Socket(a.daemon.options.StateDir)
	if old, _ := a.listener.Get(); old != nil {
		if info, err := os.Lstat(socket); err == nil && info.Mode().Type() == fs.ModeSocket {
			return nil
		}
		_ = old.Close() // Closing a listener leaves its connections open.
	}
	// This process has locked the state directory, so any socket there was left by a process that has ended.
	if err := os.RemoveAll(socket); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: socket})
	if err != nil {
		return err
	}
	if err := os.Chmod(socket, 0o600); err != nil {
		return errors.Join(err, listener.Close())
	}
	a.listener.Set(listener)
	return nil
}

// socketWatch fires when the socket is removed, as by somebody who empties the directory.
func (a *api) socketWatch() fswatch.Dir {
	socket := state.Socket(a.daemon.options.StateDir)
	return fswatch.Dir{Path: filepath.Dir(socket), Names: []string{filepath.Base(socket)}}
}

// serve answers calls until ctx ends. When listen replaces the socket, it moves to the new one.
func (a *api) serve(ctx context.Context) {
	server := unixgrpc.NewServer(grpc.MaxRecvMsgSize(maxRequestSize), grpc.UnknownServiceHandler(ignoreCall))
	nodefitv1.RegisterPluginServiceServer(server, a)
	nodefitv1.RegisterClaimServiceServer(server, a.daemon.driver.ClaimService())
	nodefitv1.RegisterPreviewServiceServer(server, previewer{daemon: a.daemon})
	defer server.Stop()
	context.AfterFunc(ctx, server.Stop)
	for {
		listener, replaced := a.listener.Get()
		if err := server.Serve(listener); err != nil && ctx.Err() == nil && !errors.Is(err, net.ErrClosed) {
			// The stopped listener removes its socket, so the next sync makes a new one.
			a.daemon.options.Log.Error("the plugin's API has stopped", "error", err)
		}
		select {
		case <-ctx.Done():
			return
		case <-replaced:
		}
	}
}

// ignoreCall answers a call that only another release knows. A companion of that release then stays connected, so
// devices are still served, and the node's report says which program to upgrade.
func ignoreCall(_ any, stream grpc.ServerStream) error { return stream.SendMsg(&emptypb.Empty{}) }

// close closes the newest listener, which removes its socket. It is needed because listen may make one after serve has returned.
func (a *api) close() {
	listener, _ := a.listener.Get()
	_ = listener.Close()
}

func (a *api) SetPolicies(ctx context.Context, request *nodefitv1.SetPoliciesRequest) (*nodefitv1.SetPoliciesResponse, error) {
	inputs := make([]catalog.Input, len(request.GetPolicies()))
	for i, p := range request.GetPolicies() {
		if p.GetName() == "" {
			return nil, status.Errorf(codes.InvalidArgument, "policies[%d] has no name", i)
		}
		inputs[i] = catalog.FromCluster(p.GetName(), p.GetGeneration(), p.GetSpec(), p.GetProblem())
		inputs[i].Created = p.GetCreated()
	}
	err := a.daemon.call(ctx, func() { a.daemon.setPolicies(inputs, request) }) // call runs it on the main loop, and waits.
	return &nodefitv1.SetPoliciesResponse{}, err
}

// setPolicies applies the three parts of a SetPolicies request: the cluster's policies, which are decoded in inputs, their namespace
// restrictions, and the node's cordons.
func (d *daemon) setPolicies(inputs []catalog.Input, request *nodefitv1.SetPoliciesRequest) {
	d.fromCluster = inputs
	d.restrictions = restrictionsOf(request.GetRestrictions())
	cordons, err := d.cordons.update(request.GetCordons()) // With an error, these are the last good cordons.
	d.cordons = cordons
	d.setProblem("cordons", err)
	d.noteRevision(request.GetRevision())
	d.sync(0) // 0 means that no part of the host needs to be read again.
}

// noteRevision reports a problem if the companion is of an earlier release, since that companion cannot detect the skew itself.
func (d *daemon) noteRevision(companion int32) {
	var err error
	if companion < nodefitv1.Revision {
		err = errors.New(nodefitv1.Skew(nodefitv1.Revision, companion))
	}
	d.setProblem(policy.ReleaseSource, err)
}

func (a *api) GetHealth(ctx context.Context, _ *nodefitv1.GetHealthRequest) (*nodefitv1.GetHealthResponse, error) {
	var health nodefitv1.GetHealthResponse
	err := a.daemon.call(ctx, func() {
		a.daemon.publishDevices()
		report, _ := a.devices.Get()
		for _, resource := range report.GetResources() {
			if !resource.GetRegistered() {
				health.Unregistered = append(health.Unregistered, resource.GetName())
			}
		}
	})
	return &health, err
}

func (a *api) WatchFeatures(_ *nodefitv1.WatchFeaturesRequest, stream grpc.ServerStreamingServer[nodefitv1.WatchFeaturesResponse]) error {
	return follow(&a.features, stream)
}

func (a *api) WatchDevices(_ *nodefitv1.WatchDevicesRequest, stream grpc.ServerStreamingServer[nodefitv1.WatchDevicesResponse]) error {
	return follow(&a.devices, stream)
}

func (a *api) WatchLayout(_ *nodefitv1.WatchLayoutRequest, stream grpc.ServerStreamingServer[nodefitv1.WatchLayoutResponse]) error {
	return follow(&a.layout, stream)
}

func (a *api) WatchCounters(_ *nodefitv1.WatchCountersRequest, stream grpc.ServerStreamingServer[nodefitv1.WatchCountersResponse]) error {
	return follow(&a.counters, stream)
}

func (a *api) WatchKubelet(_ *nodefitv1.WatchKubeletRequest, stream grpc.ServerStreamingServer[nodefitv1.WatchKubeletResponse]) error {
	return follow(&a.kubelet, stream)
}

// follow sends a value, and each later one, until the client leaves.
func follow[T any](value *latest.Value[*T], stream grpc.ServerStreamingServer[T]) error {
	for {
		message, replaced := value.Get()
		if message != nil { // It is nil until the first is published, which for features never happens under core.noPublish.
			if err := stream.Send(message); err != nil {
				return err
			}
		}
		select {
		case <-replaced:
		case <-stream.Context().Done():
			return nil
		}
	}
}

// publish sends a message to the value's watchers, unless it equals the last one.
func publish[T proto.Message](value *latest.Value[T], message T) {
	if last, _ := value.Get(); !proto.Equal(last, message) {
		value.Set(message)
	}
}
