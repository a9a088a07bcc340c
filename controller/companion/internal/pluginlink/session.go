package pluginlink

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/nodefit/nodefit/internal/latest"
	"github.com/nodefit/nodefit/internal/unixgrpc"
	nodefitv1 "github.com/nodefit/nodefit/proto/nodefit/v1"
)

const (
	callTimeout = 30 * time.Second
	maxMessage  = 64 << 20
)

var errDisconnected = errors.New("the plugin closed the connection")

// session talks to one plugin process until the connection fails, and returns the cause.
func (l *Link) session(ctx context.Context) error {
	socket, err := new(net.Dialer).DialContext(ctx, "unix", l.socket)
	if err != nil {
		return err
	}
	defer socket.Close()
	// gRPC must not reconnect by itself: it could send the policies to one plugin process and then watch the next one. So it gets only this
	// one connection, and an idle timeout of 0 keeps it from closing that.
	conn, err := unixgrpc.ClientOn(socket, errDisconnected,
		grpc.WithIdleTimeout(0), grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(maxMessage)))
	if err != nil {
		return err
	}
	defer conn.Close()
	client := nodefitv1.NewPluginServiceClient(conn)
	if err := l.noteInherited(ctx, client); err != nil {
		return fmt.Errorf("list resources: %w", err)
	}

	group, ctx := errgroup.WithContext(ctx)
	// Watch only after the policies are sent. Until then, a plugin that lost its state would report no devices.
	startWatches := sync.OnceFunc(func() {
		l.log.Info("connected to the plugin")
		l.previewer.Set(nodefitv1.NewPreviewServiceClient(conn)) // [Link.Preview] can call the plugin from now on.
		group.Go(func() error { return follow(ctx, "features", client.WatchFeatures, &l.features) })
		group.Go(func() error { return follow(ctx, "devices", client.WatchDevices, &l.devices) })
		group.Go(func() error { return follow(ctx, "layout", client.WatchLayout, &l.layout) })
		group.Go(func() error { return follow(ctx, "counters", client.WatchCounters, &l.counters) })
		group.Go(func() error { return l.followKubelet(ctx, client) })
		group.Go(func() error { return l.answerLookups(ctx, nodefitv1.NewClaimServiceClient(conn)) })
	})
	group.Go(func() error { return l.sendPolicies(ctx, client, startWatches) })
	return group.Wait()
}

// noteInherited records which resources the plugin serves before it is given its policies, for [Link.Inherited].
func (l *Link) noteInherited(ctx context.Context, client nodefitv1.PluginServiceClient) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	// The counters name each resource that is served, so the stream's first message is enough.
	stream, err := client.WatchCounters(ctx, &nodefitv1.WatchCountersRequest{})
	if err != nil {
		return err
	}
	counters, err := stream.Recv()
	if err != nil {
		return err
	}
	var names []string
	for _, resource := range counters.GetResources() {
		// Skip DRA resources: the kubelet puts no key for them on the Node.
		if !resource.GetDra() {
			names = append(names, resource.GetResource())
		}
	}
	l.inherited.Set(names)
	return nil
}

// sendPolicies sends the policies once they are known, and again after each change. It calls onAccepted each time that the plugin has taken
// them.
func (l *Link) sendPolicies(ctx context.Context, client nodefitv1.PluginServiceClient, onAccepted func()) error {
	for {
		policies, changed := l.policies.Get()
		if policies != nil {
			if err := setPolicies(ctx, client, policies); err != nil {
				return fmt.Errorf("set policies: %w", err)
			}
			l.log.Info("gave the plugin its policies", "count", len(policies.GetPolicies()))
			onAccepted()
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-changed:
		}
	}
}

func setPolicies(ctx context.Context, client nodefitv1.PluginServiceClient, request *nodefitv1.SetPoliciesRequest) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	_, err := client.SetPolicies(ctx, request)
	return err
}

// followKubelet follows WatchKubelet. A plugin before 0.3.0 lacks that call, which is reported as a problem and does not end the session.
func (l *Link) followKubelet(ctx context.Context, client nodefitv1.PluginServiceClient) error {
	err := follow(ctx, "the kubelet", client.WatchKubelet, &l.kubelet)
	if status.Code(err) != codes.Unimplemented {
		return err
	}
	// Such a plugin has revision 0 of the API. Skew compares that with ours, and returns the advice to upgrade the plugin.
	l.kubelet.Set(&nodefitv1.WatchKubeletResponse{SettingsProblem: nodefitv1.Skew(0, nodefitv1.Revision)})
	return nil
}

// method is a method of a gRPC client.
type method[Request, Reply any] = func(context.Context, *Request, ...grpc.CallOption) (Reply, error)

// follow opens a stream, and stores each message in into, until the stream fails. what names the stream in errors.
func follow[Request, Reply any](
	ctx context.Context, what string, open method[Request, grpc.ServerStreamingClient[Reply]], into *latest.Value[*Reply],
) error {
	stream, err := open(ctx, new(Request))
	if err != nil {
		return fmt.Errorf("watch %s: %w", what, err)
	}
	for {
		reply, err := stream.Recv()
		if err != nil {
			return fmt.Errorf("watch %s: %w", what, err)
		}
		into.Set(reply)
	}
}
