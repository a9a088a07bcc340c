package plugin_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	drav1 "k8s.io/kubelet/pkg/apis/dra/v1"
	registration "k8s.io/kubelet/pkg/apis/pluginregistration/v1"

	"github.com/nodefit/nodefit/internal/deviceid"
	"github.com/nodefit/nodefit/internal/testing/testenv"
	"github.com/nodefit/nodefit/mocks/fakehost"
	"github.com/nodefit/nodefit/mocks/stubkubelet"
	"github.com/nodefit/nodefit/mocks/stubruntime"
	nodefitv1 "github.com/nodefit/nodefit/proto/nodefit/v1"
)

const (
	stickDevices = `devices: [{usb: {vendors: ["10c4"]}, expose: [tty], containerPath: /dev/stick}]`
	sticksByDRA  = `{api: DRA, ` + stickDevices + `}`
	bootID       = "/proc/sys/kernel/random/boot_id"
)

// draRig is a rig that also plays the kubelet's DRA manager, and a companion that reads claims.
type draRig struct {
	*rig
	driver        *grpc.ClientConn
	stopCompanion func()

	mu sync.Mutex
	// claims has what the API server would, by name.
	claims map[string]*nodefitv1.Allocation
	// unreadable names a claim that the companion fails to read.
	unreadable string
	// recorded has what the kubelet's dra_manager_state does, by UID.
	recorded map[string]stubkubelet.Claim
}

func withDRA(r *rig) *draRig {
	return &draRig{rig: r, claims: map[string]*nodefitv1.Allocation{}, recorded: map[string]stubkubelet.Claim{}}
}

// newDRARig serves the policy "sticks", on a host with the stick A at ttyUSB0. It returns that stick's sysfs directory too.
func newDRARig(t *testing.T, spec string) (r *draRig, stickA string) {
	t.Helper()
	r = withDRA(newRig(t))
	r.flags = []string{"--cdi=false"}
	r.startRuntime(stubruntime.Containerd2())
	r.host.File(bootID, "first")
	stickA = r.host.PlugUSB(fakehost.SerialStick("1-1", "A", 0))
	r.policy("sticks", spec)
	r.start()
	r.awaitRuntime(true)
	r.startCompanion()
	if strings.Contains(spec, "DRA") {
		r.register()
	}
	return r, stickA
}

func (r *draRig) driverSockets() []string {
	sockets, err := filepath.Glob(filepath.Join(r.registry, "*"))
	r.must(err)
	return sockets
}

func (r *draRig) awaitSockets(n int) (sockets []string) {
	r.Helper()
	testenv.Eventually(r, patience, func() error {
		sockets = r.driverSockets()
		if len(sockets) != n {
			return fmt.Errorf("the registry has %q, want %d sockets", sockets, n)
		}
		return nil
	})
	return sockets
}

// register does what the kubelet does when it finds the driver's socket.
func (r *draRig) register() {
	r.Helper()
	r.driver = r.dial(r.awaitSockets(1)[0])
	client := registration.NewRegistrationClient(r.driver)
	info, err := client.GetInfo(r.context(), &registration.InfoRequest{})
	r.must(err)
	r.equal([]string{info.GetType(), info.GetName(), info.GetEndpoint(), info.GetSupportedVersions()[0]}, "DRAPlugin", "nodefit.io", "", "v1.DRAPlugin")
	_, err = client.NotifyRegistrationStatus(r.context(), &registration.RegistrationStatus{PluginRegistered: true})
	r.must(err)
}

func (r *draRig) startCompanion() {
	ctx, cancel := context.WithCancel(r.Context())
	stream, err := nodefitv1.NewClaimServiceClient(r.dial(filepath.Join(r.state, "plugin.sock"))).AnswerLookups(ctx)
	r.must(err)
	var running sync.WaitGroup
	running.Go(func() {
		for lookup, err := stream.Recv(); err == nil; lookup, err = stream.Recv() {
			r.mu.Lock()
			answer := &nodefitv1.ClaimAnswer{Id: lookup.GetId(), Allocation: r.claims[lookup.GetName()]}
			if lookup.GetName() == r.unreadable {
				answer.Allocation, answer.Error = nil, "too many requests"
			}
			_ = stream.Send(answer) // Recv reports a failure.
			r.mu.Unlock()
		}
	})
	r.stopCompanion = func() {
		cancel()
		running.Wait()
	}
	r.Cleanup(r.stopCompanion)
}

// restart stops the plugin, lets change happen, and starts it again.
func (r *draRig) restart(change func()) {
	r.Helper()
	r.stopCompanion()
	r.stop()
	change()
	r.startPlugin()
	r.awaitRuntime(true)
	r.startCompanion()
	r.register()
}

// rebootHost is restart on a host that has a new boot ID and an empty /var/run.
func (r *draRig) rebootHost(change func()) {
	r.Helper()
	r.restart(func() {
		r.host.Remove(cdiDir)
		r.host.File(bootID, time.Now().String())
		change()
	})
}

// result is a scheduler's allocation of a share of nodefit.io/<name>.
func result(request, name, share string) *nodefitv1.AllocationResult {
	return &nodefitv1.AllocationResult{
		Request: request, Pool: deviceid.Pool("node", "nodefit.io/"+name), Device: deviceid.DRAName(deviceid.Split(share)),
	}
}

// claim stores a claim that is reserved for the pod <name>-pod.
func (r *draRig) claim(name string, results ...*nodefitv1.AllocationResult) *drav1.Claim {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.claims[name] = &nodefitv1.Allocation{Uid: name + "-uid", Pods: reservedFor(name + "-pod"), Results: results}
	return &drav1.Claim{Namespace: "default", Name: name, Uid: name + "-uid"}
}

func reservedFor(pod string) []*nodefitv1.PodReference {
	return []*nodefitv1.PodReference{{Name: pod, Uid: podNamed(pod).UID}}
}

// reserve gives a claim to another pod.
func (r *draRig) reserve(name, pod string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.claims[name].Pods = reservedFor(pod)
}

func (r *draRig) claimStick(name, share string) *drav1.Claim {
	return r.claim(name, result("stick", "sticks", share))
}

func (r *draRig) setUnreadable(name string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.unreadable = name
}

// loseLedger removes the ledger and the CDI specs, while the plugin is stopped.
func (r *rig) loseLedger() {
	r.host.Remove(cdiDir)
	r.must(os.Remove(filepath.Join(r.state, "ledger.json")))
}

// record adds a claim's pods to the kubelet's state, and the devices of a reply if there is one.
func (r *draRig) record(claim *drav1.Claim, reply *drav1.NodePrepareResourceResponse) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	state, listed := r.recorded[claim.GetUid()]
	if !listed && reply != nil { // It has been unprepared meanwhile.
		return nil
	}
	state.UID, state.Namespace, state.Name, state.Driver = claim.GetUid(), claim.GetNamespace(), claim.GetName(), deviceid.Driver
	for _, pod := range r.claims[claim.GetName()].GetPods() {
		state.PodUIDs = append(state.PodUIDs, pod.GetUid())
	}
	for _, d := range reply.GetDevices() {
		state.Devices = append(state.Devices, d.GetDeviceName())
	}
	r.recorded[claim.GetUid()] = state
	return r.writeClaims()
}

func (r *draRig) writeClaims() error {
	return r.kubelet.WriteClaims(slices.Collect(maps.Values(r.recorded))...)
}

// runClaim prepares a claim, starts the container of the pod <name>-pod with it, and returns its CDI names.
func (r *draRig) runClaim(claim *drav1.Claim) []string {
	r.Helper()
	names, pod := r.prepare(claim), claim.GetName()+"-pod"
	c, err := r.startContainer(names)
	r.must(err)
	r.runContainer(pod, c, nil)
	r.report(func(report *nodefitv1.WatchDevicesResponse) bool {
		return slices.Contains(holdersIn(report), pod+"/main")
	})
	return names
}

// prepareAll records claims before and after it calls the driver, as the kubelet does.
func (r *draRig) prepareAll(ctx context.Context, claims ...*drav1.Claim) (map[string]*drav1.NodePrepareResourceResponse, error) {
	for _, claim := range claims {
		if err := r.record(claim, nil); err != nil {
			return nil, err
		}
	}
	reply, err := drav1.NewDRAPluginClient(r.driver).NodePrepareResources(ctx, &drav1.NodePrepareResourcesRequest{Claims: claims})
	if err != nil {
		return nil, err
	}
	for _, claim := range claims {
		if err := r.record(claim, reply.GetClaims()[claim.GetUid()]); err != nil {
			return nil, err
		}
	}
	return reply.GetClaims(), nil
}

func cdiNames(reply *drav1.NodePrepareResourceResponse) (names []string) {
	for _, d := range reply.GetDevices() {
		names = append(names, d.GetCdiDeviceIds()...)
	}
	return names
}

// prepare returns the CDI names of a claim, which must be granted.
func (r *draRig) prepare(claim *drav1.Claim) []string {
	r.Helper()
	replies, err := r.prepareAll(r.context(), claim)
	r.must(err)
	if reply := replies[claim.GetUid()]; reply.GetError() != "" || len(cdiNames(reply)) == 0 {
		r.Fatalf("claim %s got %v", claim.GetName(), reply)
	}
	return cdiNames(replies[claim.GetUid()])
}

// refuse waits until a claim is refused with this reason, and fails at once if it is granted. Its calls have
// short deadlines, since the plugin waits for a holder or a companion for most of a call's time.
func (r *draRig) refuse(claim *drav1.Claim, reason string) {
	r.Helper()
	testenv.Eventually(r, patience, func() error {
		ctx, cancel := context.WithTimeout(r.Context(), 600*time.Millisecond)
		defer cancel()
		replies, err := r.prepareAll(ctx, claim)
		reply := replies[claim.GetUid()]
		switch {
		case status.Code(err) == codes.DeadlineExceeded:
			return err
		case reply.GetError() == "":
			r.Fatalf("claim %s got %v, %v", claim.GetName(), reply, err)
		case !strings.Contains(reply.GetError(), reason):
			return errors.New(reply.GetError())
		}
		return nil
	})
}

func (r *draRig) unprepare(claim *drav1.Claim) {
	r.Helper()
	reply, err := drav1.NewDRAPluginClient(r.driver).NodeUnprepareResources(r.context(), &drav1.NodeUnprepareResourcesRequest{Claims: []*drav1.Claim{claim}})
	r.must(err)
	if outcome := reply.GetClaims()[claim.GetUid()]; outcome == nil || outcome.GetError() != "" {
		r.Fatalf("unpreparing %s gave %v", claim.GetName(), reply)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.recorded, claim.GetUid())
	r.must(r.writeClaims())
}

// awaitResource waits until the plugin reports nodefit.io/<name> in a state that satisfies done.
func (r *rig) awaitResource(name string, done func(*nodefitv1.Resource) bool) (found *nodefitv1.Resource) {
	r.Helper()
	r.report(func(report *nodefitv1.WatchDevicesResponse) bool {
		return slices.ContainsFunc(report.GetResources(), func(resource *nodefitv1.Resource) bool {
			found = resource
			return resource.GetName() == "nodefit.io/"+name && done(resource)
		})
	})
	return found
}

// expectOffered waits until DRA offers just these shares of nodefit.io/<name> to new claims.
func (r *rig) expectOffered(name string, shares ...string) {
	r.Helper()
	r.awaitResource(name, func(resource *nodefitv1.Resource) bool {
		var offered []string
		for _, d := range resource.GetDevices() {
			for n := range d.GetShares() {
				if d.GetHealthy() && !slices.Contains(d.GetWithheldShares(), n) {
					offered = append(offered, deviceid.Share(d.GetId(), int(n)))
				}
			}
		}
		return resource.GetDra() && slices.Equal(offered, shares)
	})
}
