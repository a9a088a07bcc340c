package testenv

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/rest"
)

// startTimeout is generous, since several test packages may be starting servers on a machine that is also compiling.
const startTimeout = 3 * time.Minute

// A Server is a running API server, as its administrator sees it.
type Server struct {
	Config     *rest.Config
	Kubeconfig string // path of a file with the same contents

	dir                     string
	etcdURL                 string
	etcdArgs, apiServerArgs []string
	stopEtcd, stopAPIServer func()
	// initial is set for a server that tests share. It maps each key that etcd had before the first test to the key's revision.
	initial map[string]string
}

// APIServer returns an etcd and kube-apiserver on loopback that are the test's alone, with RBAC, the chart's CRDs and
// nothing else. No controllers run: nothing collects garbage, and pods need no service account.
//
// The flags are for kube-apiserver. Without any, the server may be one that an earlier test has used: see [ShareServers].
func APIServer(tb testing.TB, flags ...string) *Server {
	tb.Helper()
	if shared != nil && len(flags) == 0 { // ShareServers has set up a pool.
		return shared.lend(tb)
	}
	server := newServer(tb, tb.TempDir(), flags)
	tb.Cleanup(server.stop)
	return server
}

func newServer(tb testing.TB, dir string, flags []string) *Server {
	tb.Helper()
	authority, err := NewAuthority(dir, net.IPv4(127, 0, 0, 1))
	Require(tb, err)
	ports := freePorts(tb, 3)
	etcdPort, etcdPeerPort, apiPort := ports[0], ports[1], ports[2]
	s := &Server{Kubeconfig: filepath.Join(dir, "kubeconfig"), dir: dir, etcdURL: "http://127.0.0.1:" + etcdPort}
	s.etcdArgs = append(EtcdFlags(dir),
		"--listen-client-urls="+s.etcdURL, "--advertise-client-urls="+s.etcdURL, "--listen-peer-urls=http://127.0.0.1:"+etcdPeerPort)
	s.apiServerArgs = append(slices.Concat(authority.APIServerFlags(), flags),
		"--etcd-servers="+s.etcdURL, "--bind-address=127.0.0.1", "--secure-port="+apiPort,
		"--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none", "--service-cluster-ip-range=10.96.0.0/24",
		"--disable-admission-plugins=ServiceAccount")
	s.Config, err = authority.WriteKubeconfig(s.Kubeconfig, "https://127.0.0.1:"+apiPort, Admin())
	Require(tb, err)
	s.start(tb)
	return s
}

// start starts etcd and the API server, and returns when they serve the CRDs.
func (s *Server) start(tb testing.TB) {
	tb.Helper()
	etcd, apiserver := Program(tb, "etcd"), Program(tb, "kube-apiserver")
	client, err := newRawClient(s.Config)
	Require(tb, err)
	defer utilnet.CloseIdleConnectionsFor(client.Client.Transport)
	// If either program exits, the wait below ends at once, with that program's log as the cause.
	ctx, exited := context.WithCancelCause(tb.Context())
	defer exited(nil)
	s.stopEtcd = startProcess(tb, s.dir, exited, etcd, s.etcdArgs)
	s.stopAPIServer = startProcess(tb, s.dir, exited, apiserver, s.apiServerArgs)
	err = Poll(ctx, startTimeout, func() error { return ready(ctx, client) })
	if err == nil {
		err = installCRDs(ctx, client)
	}
	if err != nil {
		s.stop()
		tb.Fatal(err)
	}
}

func (s *Server) stop() {
	s.stopAPIServer()
	s.stopEtcd()
}

// Backup copies etcd's data, and restore puts the copy back, so that resource versions go backwards as after a real restore. Both restart
// etcd and the API server.
func (s *Server) Backup(tb testing.TB) (restore func()) {
	tb.Helper()
	data, copied := filepath.Join(s.dir, "etcd"), tb.TempDir()
	s.stop()
	Require(tb, os.CopyFS(copied, os.DirFS(data)))
	s.start(tb)
	return func() {
		s.stop()
		Require(tb, os.RemoveAll(data))
		Require(tb, os.CopyFS(data, os.DirFS(copied)))
		s.start(tb)
	}
}

// EtcdFlags returns the flags of an etcd whose data, below dir, need not survive a power cut.
func EtcdFlags(dir string) []string {
	return []string{"--data-dir=" + filepath.Join(dir, "etcd"), "--logger=zap", "--unsafe-no-fsync"}
}

// FreeAddress returns a loopback address that was free a moment ago. It is for a server whose address must be known before it starts.
func FreeAddress(tb testing.TB) string {
	tb.Helper()
	return "127.0.0.1:" + freePorts(tb, 1)[0]
}

// freePorts returns distinct loopback ports that were free a moment ago.
func freePorts(tb testing.TB, n int) []string {
	tb.Helper()
	ports := make([]string, n)
	for i := range ports {
		l, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
		Require(tb, err)
		defer l.Close()
		ports[i] = strconv.Itoa(l.Addr().(*net.TCPAddr).Port)
	}
	return ports
}

// startProcess runs a program until stop is called or the test process dies, with its log in dir. When the program has ended, startProcess
// calls exited with an error that has the end of the log.
func startProcess(tb testing.TB, dir string, exited func(error), path string, args []string) (stop func()) {
	tb.Helper()
	log, err := os.Create(filepath.Join(dir, filepath.Base(path)+".log"))
	Require(tb, err)
	defer log.Close()

	// Do not use tb.Context: clean-up functions that the test registers later must still find the server running.
	ctx, kill := context.WithCancel(context.Background())
	cmd := exec.CommandContext(ctx, path, args...)
	cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = log, log, diesWithParent()
	// Raise GOGC, since collecting garbage is much of the work of a server that is starting.
	cmd.Env = append(os.Environ(), "ETCD_UNSUPPORTED_ARCH="+runtime.GOARCH, "GOGC=400")
	started, done := make(chan error), make(chan struct{})
	stop = func() {
		kill()
		<-done
	}
	go func() {
		defer close(done)
		// diesWithParent kills the program when the thread that forked it ends, so keep this thread until the program has exited.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		started <- cmd.Start()
		err := cmd.Wait()
		exited(fmt.Errorf("%s exited: %w\n%s", filepath.Base(path), err, Tail(log.Name(), 20)))
	}()
	Require(tb, <-started)
	return stop
}

// Controllers runs the scheduler and the named controllers of kube-controller-manager until the test ends. With no
// node life-cycle controller among them, made-up Nodes stay as the test leaves them.
func (s *Server) Controllers(tb testing.TB, names ...string) {
	tb.Helper()
	common := []string{"--kubeconfig=" + s.Kubeconfig, "--leader-elect=false", "--secure-port=0", "--kube-api-qps=200", "--kube-api-burst=400"}
	dir := tb.TempDir()
	tb.Cleanup(startProcess(tb, dir, func(error) {}, Program(tb, "kube-scheduler"), common))
	tb.Cleanup(startProcess(tb, dir, func(error) {}, Program(tb, "kube-controller-manager"), append(common, "--controllers="+strings.Join(names, ","))))
}
