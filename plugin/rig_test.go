package plugin_test

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	deviceplugin "k8s.io/kubelet/pkg/apis/deviceplugin/v1beta1"

	"github.com/nodefit/nodefit/mocks/fakehost"
	"github.com/nodefit/nodefit/mocks/stubkubelet"
	"github.com/nodefit/nodefit/mocks/stubruntime"
	"github.com/nodefit/nodefit/plugin"
	nodefitv1 "github.com/nodefit/nodefit/proto/nodefit/v1"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// patience bounds every wait. It is below the plugin's slow timer, so that only
// an event can have caused what a test sees.
const patience = 45 * time.Second

// rig is a plugin between a fake host and a stub kubelet.
type rig struct {
	*testing.T
	host    *fakehost.Host
	kubelet *stubkubelet.Kubelet
	// runtime is nil on a node that has none.
	runtime *stubruntime.Runtime
	log     *journal
	// allocations are those in the kubelet's checkpoint.
	allocations []stubkubelet.Allocation
	// created has, by name, the push that first had each of the cluster's policies.
	created map[string]int64
	pushes  int64

	dir, kubeletRoot, policies, sockets, registry, state string
	flags                                                []string
	stop                                                 func()
}

// journal keeps the plugin's log.
type journal struct {
	mu   sync.Mutex
	text strings.Builder
}

func (j *journal) Write(line []byte) (int, error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.text.Write(line)
}

func (j *journal) count(text string) int {
	j.mu.Lock()
	defer j.mu.Unlock()
	return strings.Count(j.text.String(), text)
}

// newRig starts neither the kubelet nor the plugin.
func newRig(t *testing.T) *rig {
	t.Helper()
	dir, err := os.MkdirTemp("", "rig") //nolint:usetesting // t.TempDir is too long for a socket's path.
	r := &rig{
		T: t, host: fakehost.New(t), log: &journal{},
		policies: filepath.Join(dir, "policies"), sockets: filepath.Join(dir, "kubelet", "plugins"), state: filepath.Join(dir, "state"),
		registry: filepath.Join(dir, "registry"), dir: dir, kubeletRoot: filepath.Join(dir, "kubelet"),
	}
	r.must(err)
	r.must(os.Mkdir(r.policies, 0o755))
	r.must(os.Mkdir(r.registry, 0o755))
	r.kubelet = stubkubelet.New(r.sockets)
	t.Cleanup(func() {
		r.kubelet.Stop()
		r.must(os.RemoveAll(dir))
	})
	return r
}

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) context() context.Context {
	ctx, cancel := context.WithTimeout(r.Context(), patience)
	r.Cleanup(cancel)
	return ctx
}

func (r *rig) args() []string {
	return append([]string{
		"--host-root", r.host.Root, "--policies", r.policies, "--device-plugin-dir", r.sockets, "--plugin-registry-dir", r.registry, "--state-dir", r.state,
		"--kubelet-root-dir", r.kubeletRoot, "--runtime-root", r.dir, "--live=false",
	}, r.flags...)
}

// start starts the kubelet and the plugin.
func (r *rig) start() {
	r.must(r.kubelet.Start())
	r.startPlugin()
}

func (r *rig) startPlugin() {
	ctx, cancel := context.WithCancel(context.Background())
	done, args := make(chan error, 1), r.args()
	go func() { done <- plugin.Run(ctx, args, io.Discard, io.MultiWriter(r.Output(), r.log)) }()
	r.stop = sync.OnceFunc(func() {
		cancel()
		if err := <-done; err != nil {
			r.Errorf("the plugin failed: %v", err)
		}
	})
	r.Cleanup(r.stop)
}

// reboot stops both, lets change happen, and starts the plugin before the kubelet.
func (r *rig) reboot(change func()) {
	r.stop()
	r.kubelet.Stop()
	change()
	r.startPlugin()
	r.must(r.kubelet.Start())
}

func manifest(name, spec string) string {
	return fmt.Sprintf("apiVersion: nodefit.io/v1alpha1\nkind: DevicePolicy\nmetadata: {name: %s}\nspec: %s\n", name, spec)
}

// policy writes the file of the policy for nodefit.io/<name>.
func (r *rig) policy(name, spec string) { r.write(name+".yaml", manifest(name, spec)) }

func (r *rig) write(file, content string) {
	r.must(os.WriteFile(filepath.Join(r.policies, file), []byte(content), 0o644))
}

func listed(resource stubkubelet.Resource) []string {
	ids := make([]string, len(resource.Devices))
	for i, d := range resource.Devices {
		ids[i] = d.GetID()
		if d.GetHealth() != deviceplugin.Healthy {
			ids[i] = "!" + ids[i]
		}
	}
	return ids
}

// expect waits until the kubelet has one stream of nodefit.io/<name>, with these
// IDs. An unhealthy one starts with "!".
func (r *rig) expect(name string, ids ...string) stubkubelet.Resource {
	r.Helper()
	return r.await(name, func(got stubkubelet.Resource) bool { return got.Streams == 1 && slices.Equal(listed(got), ids) })
}

func (r *rig) await(name string, done func(stubkubelet.Resource) bool) stubkubelet.Resource {
	r.Helper()
	resource, err := r.kubelet.Await(r.context(), "nodefit.io/"+name, done)
	r.must(err)
	return resource
}

func (r *rig) allocate(name string, ids ...string) *deviceplugin.ContainerAllocateResponse {
	r.Helper()
	reply, err := r.kubelet.Allocate(r.context(), "nodefit.io/"+name, ids...)
	r.must(err)
	return reply
}

// replay does what a runtime does with a stored reply, and returns "container
// path=host node" for each device.
func (r *rig) replay(reply *deviceplugin.ContainerAllocateResponse) []string {
	var nodes []string
	for _, d := range reply.GetDevices() {
		node := d.GetHostPath()
		if strings.HasPrefix(node, r.state+"/") {
			node, _ = os.Readlink(node)
		}
		nodes = append(nodes, d.GetContainerPath()+"="+node)
	}
	return nodes
}

func (r *rig) dial(socket string) *grpc.ClientConn {
	conn, err := grpc.NewClient("unix:"+socket,
		grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithDefaultCallOptions(grpc.WaitForReady(true)))
	r.must(err)
	r.Cleanup(func() { _ = conn.Close() })
	return conn
}

func (r *rig) api() nodefitv1.PluginServiceClient {
	return nodefitv1.NewPluginServiceClient(r.dial(filepath.Join(r.state, "plugin.sock")))
}

// push sets the cluster's policies, given as names and JSON specs in turn. Those that are new are younger than the rest.
func (r *rig) push(namesAndSpecs ...string) {
	r.Helper()
	r.pushes++
	request, created := nodefitv1.SetPoliciesRequest{Revision: nodefitv1.Revision}, map[string]int64{}
	for pair := range slices.Chunk(namesAndSpecs, 2) {
		name := pair[0]
		created[name] = cmp.Or(r.created[name], r.pushes)
		request.Policies = append(request.Policies, &nodefitv1.Policy{Name: name, Generation: 1, Spec: []byte(pair[1]), Created: created[name]})
	}
	r.created = created
	_, err := r.api().SetPolicies(r.context(), &request)
	r.must(err)
}

// settle returns once the plugin has read the host and the kubelet's files again, as it does before a preview.
func (r *rig) settle() {
	r.Helper()
	r.preview(&nodefitv1.PreviewRequest{})
}

// hold rewrites the checkpoint so that pods hold just these IDs of nodefit.io/<name>. They have no receipts, as if an earlier
// release had allocated them.
func (r *rig) hold(name string, ids ...string) {
	r.Helper()
	resource := "nodefit.io/" + name
	r.allocations = slices.DeleteFunc(r.allocations, func(a stubkubelet.Allocation) bool { return a.Resource == resource })
	for _, id := range ids {
		r.allocations = append(r.allocations, stubkubelet.Allocation{PodUID: "holder-of-" + id, Container: "main", Resource: resource, IDs: []string{id}})
	}
	r.must(r.kubelet.WriteAllocations(r.allocations...))
	if len(ids) > 0 {
		r.settle()
	}
}

// admit allocates some IDs of nodefit.io/<name> to a pod, and records the reply in place of that for their last holder.
func (r *rig) admit(pod, name string, ids ...string) *deviceplugin.ContainerAllocateResponse {
	r.Helper()
	resource, reply := "nodefit.io/"+name, r.allocate(name, ids...)
	r.allocations = slices.DeleteFunc(r.allocations, func(a stubkubelet.Allocation) bool { return a.Resource == resource && slices.Equal(a.IDs, ids) })
	r.allocations = append(r.allocations, stubkubelet.Allocation{PodUID: podNamed(pod).UID, Container: "main", Resource: resource, IDs: ids, Reply: reply})
	r.must(r.kubelet.WriteAllocations(r.allocations...))
	r.settle()
	return reply
}

// refuseAllocation checks that an ID of nodefit.io/<name> is refused for a reason.
func (r *rig) refuseAllocation(name, id, reason string) {
	r.Helper()
	if _, err := r.kubelet.Allocate(r.context(), "nodefit.io/"+name, id); err == nil || !strings.Contains(err.Error(), reason) {
		r.Fatalf("Allocate gave %v, want a refusal with %q", err, reason)
	}
}

func (r *rig) loseCheckpoint() {
	r.allocations = nil
	r.must(os.Remove(filepath.Join(r.sockets, "kubelet_internal_checkpoint")))
}

func awaitMessage[T any](r *rig, stream grpc.ServerStreamingClient[T], done func(*T) bool) *T {
	r.Helper()
	for last := (*T)(nil); ; {
		message, err := stream.Recv()
		if err != nil {
			r.Fatalf("%v; the last message was %v", err, last)
		}
		last = message
		if done(message) {
			return message
		}
	}
}

// report waits for a device report that satisfies done.
func (r *rig) report(done func(*nodefitv1.WatchDevicesResponse) bool) *nodefitv1.WatchDevicesResponse {
	r.Helper()
	stream, err := r.api().WatchDevices(r.context(), &nodefitv1.WatchDevicesRequest{})
	r.must(err)
	return awaitMessage(r, stream, done)
}

// expectRefusal waits for a refusal whose reason has every one of parts.
func (r *rig) expectRefusal(parts ...string) {
	r.Helper()
	r.report(func(report *nodefitv1.WatchDevicesResponse) bool {
		return slices.ContainsFunc(report.GetRefusals(), func(refusal *nodefitv1.Refusal) bool {
			return !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(refusal.GetReason(), part) })
		})
	})
}

func (r *rig) ownSockets() []string {
	sockets, err := filepath.Glob(filepath.Join(r.sockets, "nodefit-*"))
	r.must(err)
	return sockets
}

func (r *rig) equal(got []string, want ...string) {
	r.Helper()
	if !slices.Equal(got, want) {
		r.Fatalf("got %q, want %q", got, want)
	}
}
