package podresources

import (
	"context"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/nodefit/nodefit/internal/unixgrpc"
)

// maxReply bounds a reply from the kubelet. Multus uses the same limit.
const maxReply = 16 << 20

// Connection is a gRPC connection to the pod-resources socket, which need not exist yet. It is kept between calls, because
// connecting costs several times as much as a call. It is not safe for concurrent use.
type Connection struct {
	Kubelet Kubelet

	conn *grpc.ClientConn
	// started is the start time of the kubelet at the other end of conn.
	started time.Time
}

// Invoke makes a call. After a failure, or if the socket has been replaced, it connects afresh, so that each call reaches
// the current kubelet without waiting for gRPC's reconnection backoff.
func (c *Connection) Invoke(ctx context.Context, method string, request, reply any, options ...grpc.CallOption) error {
	if started := c.Kubelet.Started(); c.conn == nil || !started.Equal(c.started) {
		c.Close()
		conn, err := unixgrpc.Client(c.Kubelet.socket(), grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(maxReply)))
		if err != nil {
			return err
		}
		c.conn, c.started = conn, started
	}
	err := c.conn.Invoke(ctx, method, request, reply, options...)
	if err != nil {
		c.Close()
	}
	return err
}

// NewStream completes [grpc.ClientConnInterface]. It always fails.
func (*Connection) NewStream(context.Context, *grpc.StreamDesc, string, ...grpc.CallOption) (grpc.ClientStream, error) {
	return nil, status.Error(codes.Unimplemented, "the pod-resources API has no streams")
}

// Close drops the connection, if there is one.
func (c *Connection) Close() {
	if c.conn != nil {
		_ = c.conn.Close() // It fails only if it is closed already.
		c.conn = nil
	}
}
