package deviceplugin

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"hash/crc32"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"sync"
	"time"

	"google.golang.org/grpc"
	deviceplugin "k8s.io/kubelet/pkg/apis/deviceplugin/v1beta1"

	"github.com/nodefit/nodefit/internal/latest"
	"github.com/nodefit/nodefit/internal/unixgrpc"
	"github.com/nodefit/nodefit/plugin/internal/device"
)

const (
	// A new kubelet.sock is seen between its bind and its listen, so the first retry is quick.
	firstRetry   = time.Millisecond
	longestRetry = 5 * time.Second
	// A session that lasted this long was not a failure, and resets the back-off.
	steadySession = time.Second
	// The kubelet allows itself 10 s to dial back.
	registerTimeout = 15 * time.Second
	// drainTimeout bounds the wait for a retired resource's last list to go out.
	drainTimeout = time.Second
	// maxSocketPath is what fits in a sockaddr_un.
	maxSocketPath = 107
)

var errNoKubelet = errors.New("the kubelet is not listening")

// A server keeps one resource registered with the kubelet. Each registration is a session: the server listens on a new socket, calls the
// kubelet's Register, and serves until the kubelet restarts or the connection ends.
type server struct {
	manager *Manager
	name    string // the resource's name
	log     *slog.Logger

	// list is what the kubelet is told of. The Get of a latest.Value returns the value, and a channel that is closed when it is replaced.
	list latest.Value[[]listedDevice]
	// restricted is true if only some namespaces may use the resource.
	restricted latest.Value[bool]
	// retired is closed when the resource's policy has gone, and done is closed when the server has stopped.
	retired, done chan struct{}
	// predecessor is the done channel of the resource's last server, or nil. That server must be gone before this one
	// registers: the kubelet would mistake the end of the old ListAndWatch stream for the end of the new one.
	predecessor <-chan struct{}

	status Status // guarded by manager.mu
}

func newServer(m *Manager, name string, predecessor <-chan struct{}) *server {
	return &server{
		manager: m, name: name, log: m.options.Log.With("resource", name),
		retired: make(chan struct{}), done: make(chan struct{}), predecessor: predecessor, status: Status{Resource: name},
	}
}

// update sets what the server offers. A withdrawn resource, which no policy serves any more, lists no devices.
func (s *server) update(resource device.Resource) {
	restricted := len(resource.Restrictions) > 0
	if was, _ := s.restricted.Get(); was != restricted {
		s.restricted.Set(restricted)
	}
	var list []listedDevice
	if !resource.Withdrawn {
		list = listOf(resource.Devices)
	}
	if last, _ := s.list.Get(); !sameList(last, list) {
		s.list.Set(list)
	}
}

// run runs one session after another. Each has a socket of its own, and ends before the next begins: that is the one way of registering
// again that is safe with every version of the kubelet.
func (s *server) run(ctx context.Context) {
	defer close(s.done)
	if s.predecessor != nil {
		<-s.predecessor
	}
	retry := firstRetry
	for {
		began, kubelet := time.Now(), s.kubeletIdentity()
		err := s.session(ctx, kubelet)
		if ctx.Err() != nil || isClosed(s.retired) {
			return
		}
		s.setProblem(err)
		if time.Since(began) > steadySession { // Register again at once.
			retry = firstRetry
			continue
		}
		if isNewKubelet := s.awaitRetry(ctx, kubelet, retry); isNewKubelet {
			retry = firstRetry
		} else {
			retry = min(2*retry, longestRetry)
		}
	}
}

// setProblem records why a session has failed, and logs a reason that is new. A kubelet that is not running counts as no problem.
func (s *server) setProblem(err error) {
	problem := ""
	if err != nil && !errors.Is(err, errNoKubelet) {
		problem = err.Error()
	}
	var changed bool
	s.manager.record(s, func(status *Status) {
		changed = status.Problem != problem
		status.Problem = problem
	})
	if changed && problem != "" {
		s.log.Warn("cannot register with the kubelet", "error", err)
	}
}

// awaitRetry waits for a delay to pass. It returns true at once if a new kubelet starts.
func (s *server) awaitRetry(ctx context.Context, tried socketIdentity, delay time.Duration) bool {
	timeout := time.After(delay)
	for {
		_, changed := s.manager.sockets.Get() // changed is closed when a socket in the directory may have come or gone.
		if s.kubeletIdentity().replaces(tried) {
			return true
		}
		select {
		case <-changed:
		case <-timeout:
			return false
		case <-s.retired:
			return false
		case <-ctx.Done():
			return false
		}
	}
}

// socketIdentity tells one socket file from the next at the same path, which often
// has the same inode. The zero value is a missing file.
type socketIdentity struct{ os.FileInfo }

func identifySocket(path string) socketIdentity {
	info, _ := os.Lstat(path)
	return socketIdentity{info}
}

func (i socketIdentity) exists() bool { return i.FileInfo != nil }

// replaces reports whether the socket exists, and is another file than old.
func (i socketIdentity) replaces(old socketIdentity) bool {
	if !i.exists() {
		return false
	}
	return !old.exists() || !os.SameFile(i.FileInfo, old.FileInfo) || !i.ModTime().Equal(old.ModTime())
}

func (s *server) kubeletPath() string             { return filepath.Join(s.manager.options.Dir, kubeletSocket) }
func (s *server) kubeletIdentity() socketIdentity { return identifySocket(s.kubeletPath()) }

// newSocketPath returns a path that no session has had. It uses a hash of the resource's name, since the name could be too long.
func (s *server) newSocketPath() string {
	name := fmt.Sprintf("nodefit-%08x-%.8s.sock", crc32.ChecksumIEEE([]byte(s.name)), rand.Text())
	return filepath.Join(s.manager.options.Dir, name)
}

// session serves on a fresh socket, and registers that with the kubelet. It returns nil when a good registration has ended, as when
// either socket is replaced, and an error if registering has failed.
func (s *server) session(ctx context.Context, kubelet socketIdentity) error {
	socket := s.newSocketPath()
	if len(socket) > maxSocketPath {
		return fmt.Errorf("a socket in %s would have a path of over %d bytes", s.manager.options.Dir, maxSocketPath)
	}
	conn, err := new(net.Dialer).DialContext(ctx, "unix", s.kubeletPath())
	if errors.Is(err, os.ErrPermission) {
		return err
	} else if err != nil {
		return errNoKubelet
	}
	defer func() { _ = conn.Close() }()
	listener, err := new(net.ListenConfig).Listen(ctx, "unix", socket)
	if err != nil {
		return err
	}

	restricted, restrictionChanged := s.restricted.Get()
	service := newService(s, restricted)
	grpcServer := unixgrpc.NewServer()
	deviceplugin.RegisterDevicePluginServer(grpcServer, service)
	var running sync.WaitGroup
	defer running.Wait()
	defer grpcServer.Stop()
	running.Go(func() { _ = grpcServer.Serve(listener) }) // It removes the socket when stopped.

	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	refused := make(chan error, 1)
	running.Go(func() {
		if err := register(ctx, conn, s.name, filepath.Base(socket), service.options); err != nil {
			refused <- err
		}
	})

	return s.awaitEnd(ctx, openSession{
		socket: socket, kubelet: kubelet, grpcServer: grpcServer, service: service, refused: refused, restrictionChanged: restrictionChanged,
	})
}

// An openSession is a socket that is being served, and offered to one kubelet.
type openSession struct {
	socket     string
	kubelet    socketIdentity
	grpcServer *grpc.Server
	service    *service
	// refused gives the error if registering fails.
	refused <-chan error
	// restrictionChanged is closed when the resource becomes restricted, or ceases to be.
	restrictionChanged <-chan struct{}
}

// awaitEnd waits until a session is over, and returns an error if registering has failed.
func (s *server) awaitEnd(ctx context.Context, session openSession) error {
	// The service closes opened when the kubelet's ListAndWatch stream begins, and ended when that stream ends.
	opened := session.service.opened
	timeout := time.After(registerTimeout)
	for {
		_, changed := s.manager.sockets.Get()
		if s.kubeletIdentity().replaces(session.kubelet) || !identifySocket(session.socket).exists() {
			return nil
		}
		select {
		case <-changed:
		case <-session.restrictionChanged: // The plugin's options depend on this, and the kubelet reads them only at registration.
			return nil
		case <-opened: // The kubelet has asked for the list in time.
			opened, timeout = nil, nil
		case err := <-session.refused:
			return err
		case <-timeout:
			return errors.New("the kubelet did not ask for the device list in time")
		case <-session.service.ended:
			if isClosed(s.retired) { // The stream has ended with an empty list, which must still go out.
				drain(session.grpcServer)
			}
			return nil
		case <-s.retired:
			drain(session.grpcServer)
			return nil
		case <-ctx.Done():
			return nil
		}
	}
}

// drain lets calls in progress finish, and their last messages go out.
func drain(grpcServer *grpc.Server) {
	forceStop := time.AfterFunc(drainTimeout, grpcServer.Stop)
	defer forceStop.Stop()
	grpcServer.GracefulStop()
}

// register calls the kubelet over conn, and over no other: a second connection
// could reach a later kubelet, which has already removed our socket.
func register(ctx context.Context, conn net.Conn, resource, endpoint string, options *deviceplugin.DevicePluginOptions) error {
	client, err := unixgrpc.ClientOn(conn, errNoKubelet)
	if err != nil {
		return err
	}
	defer func() { _ = client.Close() }()
	_, err = deviceplugin.NewRegistrationClient(client).Register(ctx, &deviceplugin.RegisterRequest{
		Version: deviceplugin.Version, Endpoint: endpoint, ResourceName: resource, Options: options,
	})
	return err
}
