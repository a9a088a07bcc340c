package stubkubelet

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	deviceplugin "k8s.io/kubelet/pkg/apis/deviceplugin/v1beta1"

	"github.com/nodefit/nodefit/internal/kubename"
)

const dialTimeout = 10 * time.Second

// client is the kubelet's connection to one plugin.
type client struct {
	deviceplugin.DevicePluginClient
	conn     *grpc.ClientConn
	endpoint string
	options  *deviceplugin.DevicePluginOptions
}

func (c *client) close() { _ = c.conn.Close() }

// Register is the call with which a plugin announces a resource. The kubelet connects to the plugin's socket before it answers, and then
// opens the ListAndWatch stream in the background. A process is one run of the stub kubelet, from its start to its stop.
func (p *process) Register(ctx context.Context, request *deviceplugin.RegisterRequest) (*deviceplugin.Empty, error) {
	name := request.GetResourceName()
	if request.GetVersion() != deviceplugin.Version {
		return nil, fmt.Errorf("the API version %q is not supported", request.GetVersion())
	}
	if !kubename.IsResourceName(name) {
		return nil, fmt.Errorf("%q is not an extended resource name", name)
	}
	conn, err := grpc.NewClient("unix:"+filepath.Join(p.kubelet.dir, request.GetEndpoint()),
		grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithAuthority("localhost"))
	if err != nil {
		return nil, err
	}
	c := &client{DevicePluginClient: deviceplugin.NewDevicePluginClient(conn), conn: conn, endpoint: request.GetEndpoint()}
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	c.options, err = c.GetDevicePluginOptions(ctx, &deviceplugin.Empty{})
	if err == nil {
		p.kubelet.update(func() { err = p.admit(name, c) }) // update holds the kubelet's mutex around the function.
	}
	if err != nil {
		c.close()
		return nil, err
	}
	return &deviceplugin.Empty{}, nil
}

// admit makes c the connection for a resource, and starts to watch its device list. The caller holds the kubelet's mutex.
func (p *process) admit(name string, c *client) error {
	if p.stopped {
		return errors.New("the kubelet is stopping")
	}
	for other := range p.open {
		if other.endpoint == c.endpoint {
			return errors.New("device plugin already connected")
		}
	}
	if p.resources[name] == nil {
		p.resources[name] = &Resource{}
	}
	p.clients[name], p.open[c] = c, true
	p.running.Go(func() { p.watch(name, c) })
	return nil
}

// watch follows a plugin's device list until the stream ends. It then closes the newest connection for the resource, even if that is not c.
// Kubelets before 1.37 do the same, since they know a plugin only by its resource's name.
func (p *process) watch(name string, c *client) {
	gotList := p.receiveLists(name, c)
	c.close()
	p.kubelet.update(func() {
		if gotList {
			p.resources[name].Streams--
		}
		delete(p.open, c)
		if newest := p.clients[name]; newest != nil {
			newest.close()
			delete(p.clients, name)
		}
	})
}

// receiveLists records each list that a plugin sends, and reports whether there was any. The stream counts as open from the first list.
func (p *process) receiveLists(name string, c *client) (gotList bool) {
	stream, err := c.ListAndWatch(context.Background(), &deviceplugin.Empty{})
	if err != nil {
		return false
	}
	for {
		list, err := stream.Recv()
		if err != nil {
			return gotList
		}
		p.kubelet.update(func() {
			r := p.resources[name]
			r.Devices = list.GetDevices()
			r.Lists++
			if !gotList {
				r.Streams++
			}
		})
		gotList = true
	}
}

func (k *Kubelet) client(name string) (*client, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.process == nil || k.process.clients[name] == nil {
		return nil, fmt.Errorf("no plugin is connected for %s", name)
	}
	return k.process.clients[name], nil
}

// Allocate asks a resource's plugin to give devices to one container.
func (k *Kubelet) Allocate(ctx context.Context, name string, ids ...string) (*deviceplugin.ContainerAllocateResponse, error) {
	c, err := k.client(name)
	if err != nil {
		return nil, err
	}
	reply, err := c.Allocate(ctx, &deviceplugin.AllocateRequest{ContainerRequests: []*deviceplugin.ContainerAllocateRequest{{DevicesIds: ids}}})
	if err != nil {
		return nil, err
	}
	if len(reply.GetContainerResponses()) == 0 {
		return nil, errors.New("the reply has no container")
	}
	return reply.GetContainerResponses()[0], nil
}

// PreStart does what the kubelet does before each start of a container with some devices. It reports whether the plugin wanted the call.
func (k *Kubelet) PreStart(ctx context.Context, name string, ids ...string) (called bool, err error) {
	c, err := k.client(name)
	if err != nil || !c.options.GetPreStartRequired() {
		return false, err
	}
	_, err = c.PreStartContainer(ctx, &deviceplugin.PreStartContainerRequest{DevicesIds: ids})
	return true, err
}

// Prefer asks a resource's plugin which devices one container should get. It
// returns none if the plugin does not implement GetPreferredAllocation.
func (k *Kubelet) Prefer(ctx context.Context, name string, request *deviceplugin.ContainerPreferredAllocationRequest) ([]string, error) {
	c, err := k.client(name)
	if err != nil || !c.options.GetGetPreferredAllocationAvailable() {
		return nil, err
	}
	reply, err := c.GetPreferredAllocation(ctx, &deviceplugin.PreferredAllocationRequest{
		ContainerRequests: []*deviceplugin.ContainerPreferredAllocationRequest{request},
	})
	if len(reply.GetContainerResponses()) == 0 {
		return nil, err
	}
	return reply.GetContainerResponses()[0].GetDeviceIDs(), nil
}
