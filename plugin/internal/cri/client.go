package cri

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	runtimev1 "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/nodefit/nodefit/internal/unixgrpc"
)

const (
	callTimeout = 5 * time.Second
	// maxReply is the most that the kubelet itself accepts in one reply of the runtime.
	maxReply = 16 << 20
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

	// cdi says whether the runtime reads CDI specs.
	cdi Support
	// broadcasts is true if each of the runtime's events goes to all its clients. Otherwise the plugin must not subscribe, since it would
	// take events away from the kubelet.
	broadcasts atomic.Bool
	// retry says when to try again the containers that could not be inspected.
	retry backoff
}

// connect returns a client of the first socket on which CRI is served. The sockets' paths are the host's, whose files are under root. If
// none answers, the error is that of the first socket that exists.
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
	// The client never dials again, so an idle timeout of 0 keeps gRPC from closing its one connection.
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

// identify asks which runtime this is, and sets c.cdi and c.broadcasts accordingly. Only containerd from version 2 is known to broadcast.
// For any other runtime than those below, c.cdi stays Unknown.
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
		c.cdi = containerdCDI(state.GetInfo()["config"], !isVersion1 /* onByDefault */)
	}
	return nil
}

// containerdCDI says whether containerd's settings, in JSON, turn CDI on. From version 2, CDI is on unless they say otherwise.
func containerdCDI(settings string, onByDefault bool) Support {
	config := struct {
		EnableCDI bool `json:"enableCDI"`
	}{EnableCDI: onByDefault}
	if json.Unmarshal([]byte(settings), &config) != nil {
		return Unknown
	}
	if config.EnableCDI {
		return On
	}
	return Off
}
