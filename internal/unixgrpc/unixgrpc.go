// Package unixgrpc makes gRPC clients and servers for Unix sockets. It uses its own dialer, since gRPC would read a path as a URL.
package unixgrpc

import (
	"context"
	"errors"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"sync/atomic"
	"syscall"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
)

const (
	// Messages are small and rare; gRPC's 32 KiB buffers would be most of a connection's memory.
	bufferSize = 4 << 10
	// window is HTTP/2's flow-control window. With a fixed window, gRPC does not send the pings with which it would size one.
	window = 1 << 20
)

// NewServer returns a server whose Stop waits for its handlers.
func NewServer(options ...grpc.ServerOption) *grpc.Server {
	return grpc.NewServer(append(options, grpc.ReadBufferSize(bufferSize), grpc.WriteBufferSize(bufferSize), grpc.WaitForHandlers(true),
		grpc.StaticStreamWindowSize(window), grpc.StaticConnWindowSize(window))...)
}

// Client returns a client of the socket at path, which need not exist yet.
func Client(path string, options ...grpc.DialOption) (*grpc.ClientConn, error) {
	return client(func(ctx context.Context, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", path)
	}, options)
}

// ClientOn returns a client that uses conn and never dials again, so that all its calls reach one process. Once conn has closed, each call
// fails with an error that has the text of errLost.
func ClientOn(conn net.Conn, errLost error, options ...grpc.DialOption) (*grpc.ClientConn, error) {
	var used atomic.Bool
	return client(func(context.Context, string) (net.Conn, error) {
		if used.Swap(true) {
			return nil, errLost
		}
		return conn, nil
	}, options)
}

func client(dial func(context.Context, string) (net.Conn, error), options []grpc.DialOption) (*grpc.ClientConn, error) {
	return grpc.NewClient("passthrough:///localhost", append(options,
		grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithContextDialer(dial),
		grpc.WithReadBufferSize(bufferSize), grpc.WithWriteBufferSize(bufferSize),
		grpc.WithStaticStreamWindowSize(window), grpc.WithStaticConnWindowSize(window))...)
}

// RemoveDead removes the sockets in a directory that match a glob and that nobody listens on. A killed program leaves such sockets behind.
func RemoveDead(dir, glob string) {
	names, _ := fs.Glob(os.DirFS(dir), glob)
	for _, name := range names {
		socket := filepath.Join(dir, name)
		conn, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: socket})
		if err == nil {
			_ = conn.Close()
		} else if errors.Is(err, syscall.ECONNREFUSED) {
			_ = os.Remove(socket)
		}
	}
}
