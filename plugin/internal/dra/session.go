package dra

import (
	"context"
	"crypto/rand"
	"errors"
	"net"
	"os"
	"path/filepath"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/stats"
	healthv1 "k8s.io/kubelet/pkg/apis/dra-health/v1"
	healthv1alpha1 "k8s.io/kubelet/pkg/apis/dra-health/v1alpha1"
	drav1 "k8s.io/kubelet/pkg/apis/dra/v1"
	registration "k8s.io/kubelet/pkg/apis/pluginregistration/v1"

	"github.com/nodefit/nodefit/internal/deviceid"
	"github.com/nodefit/nodefit/internal/fswatch"
	"github.com/nodefit/nodefit/internal/unixgrpc"
)

const (
	socketGlob = deviceid.Driver + "-*.sock"
	// retryDelay is how soon to try again after listening has failed.
	retryDelay = time.Second
	// reconnectTime is ample for a kubelet that has dropped an idle connection to make a new one. It also limits a graceful stop.
	reconnectTime = time.Second
)

// session serves the kubelet's registration, DRA and health APIs on one new socket, until that socket is removed or ctx ends. The kubelet
// finds the socket in its plugins_registry, and connects again by itself after either side has restarted. If session cannot listen, it
// pauses and returns, and [Driver.Run] starts another.
func (d *Driver) session(ctx context.Context) {
	// Use a fresh name, or the kubelet would mistake the new socket for the last one.
	socket := filepath.Join(d.Dir, deviceid.Driver+"-"+rand.Text()[:8]+".sock")
	listener, err := listen(socket)
	if err != nil {
		d.record(func(s *Status) { s.Problem = err.Error() })
		select {
		case <-ctx.Done():
		case <-time.After(retryDelay):
		}
		return
	}
	reg := &registrar{driver: d}
	server := unixgrpc.NewServer(grpc.StatsHandler(reg))
	ctx, stop := context.WithCancel(ctx)
	health := &healthService{driver: d, stopped: ctx.Done()}
	registration.RegisterRegistrationServer(server, reg)
	drav1.RegisterDRAPluginServer(server, &service{driver: d})
	healthv1.RegisterDRAResourceHealthServer(server, health)
	healthv1alpha1.RegisterDRAResourceHealthServer(server, healthv1.V1ServerWrapper{Server: health})

	var running sync.WaitGroup
	watcher := fswatch.New(fswatch.Options{Log: d.Log}, fswatch.Dir{Path: d.Dir, Names: []string{socketGlob}})
	running.Go(func() { watcher.Run(ctx) })
	running.Go(func() { _ = server.Serve(listener) }) // If Serve fails, it removes the socket, which ends the session.
	awaitRemoval(ctx, socket, watcher)

	stop()
	// Let the calls under way finish, since the reply to the last Unprepare may be among them. Cut them off if they take too long.
	forceStop := time.AfterFunc(reconnectTime, server.Stop)
	server.GracefulStop()
	forceStop.Stop()
	running.Wait()
	reg.update(func() { reg.accepted = false }) // The registration ends with the socket.
}

func listen(socket string) (net.Listener, error) {
	unixgrpc.RemoveDead(filepath.Dir(socket), socketGlob)
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: socket})
	if err != nil {
		return nil, err
	}
	if err := os.Chmod(socket, 0o600); err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	return listener, nil
}

func awaitRemoval(ctx context.Context, socket string, watcher *fswatch.Watcher) {
	for {
		if _, err := os.Lstat(socket); err != nil {
			return
		}
		select {
		case <-ctx.Done():
			return
		case <-watcher.Changed():
		}
	}
}

// registrar is the kubelet's plugin registration service, for one session. The driver is registered while two things hold: the kubelet has
// accepted it, and the kubelet is connected. A kubelet that stops sends no notice, so only its lost connections show that it has gone.
// To count connections, registrar is also the gRPC server's stats.Handler.
type registrar struct {
	registration.UnimplementedRegistrationServer
	driver *Driver

	// These are guarded by driver.mu. accepted is the kubelet's last answer, and is false once the session has ended.
	accepted    bool
	connections int
}

// update runs change under the driver's lock, and then works out whether the driver is registered.
func (r *registrar) update(change func()) {
	r.driver.record(func(s *Status) {
		change()
		s.Registered = r.accepted && r.connections > 0
	})
}

// GetInfo is the first call of each registration, so it drops the kubelet's earlier answer. The reply leaves Endpoint empty, which tells
// the kubelet that the DRA and health APIs are on this same socket.
func (r *registrar) GetInfo(context.Context, *registration.InfoRequest) (*registration.PluginInfo, error) {
	r.update(func() { r.accepted = false })
	return &registration.PluginInfo{
		Type: registration.DRAPlugin, Name: deviceid.Driver,
		SupportedVersions: []string{drav1.DRAPluginService, healthv1.DRAResourceHealthService, healthv1alpha1.DRAResourceHealthService},
	}, nil
}

func (r *registrar) NotifyRegistrationStatus(_ context.Context, status *registration.RegistrationStatus) (*registration.RegistrationStatusResponse, error) {
	r.update(func() {
		r.accepted = status.GetPluginRegistered()
		r.driver.status.Problem = status.GetError()
		if r.accepted {
			r.driver.status.Registrations++
		}
	})
	r.driver.Log.Info("the kubelet has answered the DRA driver", "registered", status.GetPluginRegistered(), "error", status.GetError())
	return &registration.RegistrationStatusResponse{}, nil
}

// HandleConn counts the connections. One that has ended still counts for reconnectTime, so that the driver stays registered while the
// kubelet replaces an idle connection.
func (r *registrar) HandleConn(_ context.Context, event stats.ConnStats) {
	if _, begins := event.(*stats.ConnBegin); begins {
		r.update(func() { r.connections++ })
		return
	}
	time.AfterFunc(reconnectTime, r.dropConnection)
}

// dropConnection stops counting a connection. Its timer may outlast the session, and update would then overwrite the next session's
// Registered. So dropConnection tests accepted first, which is false after the session.
func (r *registrar) dropConnection() {
	r.driver.record(func(s *Status) {
		r.connections--
		if r.accepted && r.connections == 0 {
			s.Registered = false
		}
	})
}

// The rest of gRPC's stats.Handler is not needed.

func (*registrar) HandleRPC(context.Context, stats.RPCStats)                         {}
func (*registrar) TagRPC(ctx context.Context, _ *stats.RPCTagInfo) context.Context   { return ctx }
func (*registrar) TagConn(ctx context.Context, _ *stats.ConnTagInfo) context.Context { return ctx }
