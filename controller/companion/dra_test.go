package companion_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/nodefit/nodefit/api/v1alpha1"
	"github.com/nodefit/nodefit/internal/deviceid"
	"github.com/nodefit/nodefit/internal/testing/testenv"
	nodefitv1 "github.com/nodefit/nodefit/proto/nodefit/v1"
)

func byDRA(devices ...*nodefitv1.Device) *nodefitv1.WatchDevicesResponse {
	return &nodefitv1.WatchDevicesResponse{
		Revision:  nodefitv1.Revision,
		Resources: []*nodefitv1.Resource{{Name: serial, Policy: "serial", Dra: true, Registered: true, Devices: devices}},
	}
}

func healthy(id string, shares int32) *nodefitv1.Device {
	return &nodefitv1.Device{Id: id, Healthy: true, Shares: shares, Attributes: &nodefitv1.DeviceAttributes{Texts: map[string]string{"id": id}}}
}

func (n *node) storedSlices() []resourcev1.ResourceSlice {
	n.t.Helper()
	list, err := n.slices.List(n.t.Context(), metav1.ListOptions{FieldSelector: "spec.nodeName=" + n.name})
	must(n.t, err)
	var typed resourcev1.ResourceSliceList
	must(n.t, runtime.DefaultUnstructuredConverter.FromUnstructured(list.UnstructuredContent(), &typed))
	return typed.Items
}

// offered returns the shares that a scheduler would allocate, in its order: none unless the node's pool is complete.
func (n *node) offered() (shares []string) {
	all := n.storedSlices()
	for _, s := range all {
		if s.Spec.Pool != all[0].Spec.Pool || int(s.Spec.Pool.ResourceSliceCount) != len(all) {
			return nil
		}
		for _, d := range s.Spec.Devices {
			_, number := deviceid.SplitDRAName(d.Name)
			shares = append(shares, deviceid.Share(*d.Attributes["id"].StringValue, number))
		}
	}
	return shares
}

func slicesFollowThePlugin(t *testing.T, n *node) {
	p := n.startPlugin()
	disk, partlyHeld := healthy("disk", 2), healthy("held", 2)
	disk.Attributes.Numbers, disk.Attributes.SizeBytes = map[string]int64{"resource.kubernetes.io/numaNode": 8}, 1<<40
	partlyHeld.WithheldShares = []int32{0}
	p.devices.Set(byDRA(disk, healthy("tty", 1), partlyHeld, &nodefitv1.Device{Id: "unhealthy", Shares: 1}))
	stop := n.startCompanion()
	await(t, []string{"disk", "tty", "disk::1", "held::1"}, n.offered)
	s := n.storedSlices()[0]
	size := s.Spec.Devices[0].Capacity["size"].Value
	equal(t, fmt.Sprint("nodefit.io ", n.name, "/serial.nodefit.io ", n.uid, " 1Ti 8"), fmt.Sprint(
		s.Spec.Driver+" ", s.Spec.Pool.Name+" ", s.OwnerReferences[0].UID, " "+size.String()+" ", *s.Spec.Devices[0].Attributes["resource.kubernetes.io/numaNode"].IntValue))

	packed := byDRA(disk, healthy("tty", 1))
	packed.Resources[0].Pack = true
	p.devices.Set(packed)
	await(t, []string{"disk", "disk::1", "tty"}, n.offered)

	p.devices.Set(byDRA(healthy("shared", 300)))
	await(t, 160, func() int { return len(n.offered()) })
	busy := healthy("shared", 300)
	for share := range int32(200) {
		busy.ClaimedShares = append(busy.ClaimedShares, share)
	}
	p.devices.Set(byDRA(busy))
	await(t, 300, func() int { return len(n.offered()) })
	stop()
	const sliceWrites = "^(POST|PUT) .*(resourceslices|serial)" // A deletion is repeated if the watch is slow to show it.
	before := len(n.requested(sliceWrites))
	stop = n.startCompanion()
	await(t, 2, func() int { return len(n.requested("^WATCH resourceslices")) })
	n.awaitReady()
	p.devices.Set(byDRA(healthy("tty", 1)))
	await(t, []string{"tty"}, n.offered)
	equal(t, before+1, len(n.requested(sliceWrites))) // The restart has cost none.

	stop()
	p.devices.Set(&nodefitv1.WatchDevicesResponse{DraDriver: true})
	n.startCompanion()
	await(t, 0, func() int { return len(n.storedSlices()) })
}

func slicesWaitForTheKubelet(t *testing.T, n *node) {
	p, unregistered := n.startPlugin(), byDRA(healthy("tty", 1))
	unregistered.Resources[0].Registered = false
	p.devices.Set(unregistered)
	n.startCompanion()
	await(t, 1, func() int { return len(n.requested("^WATCH resourceslices")) })
	await(t, 1, func() int { return len(n.deviceStatus().Resources) })
	equal(t, 0, len(n.storedSlices()))

	allow := n.refuse("^POST resourceslices")
	p.devices.Set(byDRA(healthy("tty", 1)))
	await(t, "ResourceSlices, registered: false", func() string {
		status := n.deviceStatus()
		return fmt.Sprint(append(status.Problems, v1alpha1.Problem{})[0].Source, ", registered: ", status.Resources[0].Registered)
	})
	allow()
	await(t, []string{"tty"}, n.offered)
	await(t, true, func() bool { return n.deviceStatus().Resources[0].Registered })
}

func refusedPoolHarmsNoOther(t *testing.T, n *node) {
	p := n.startPlugin()
	offer := func(disk string) {
		found := byDRA(healthy("tty", 1))
		found.Resources = append(found.Resources, &nodefitv1.Resource{
			Name: "nodefit.io/disks", Policy: "disks", Dra: true, Registered: true, Devices: []*nodefitv1.Device{healthy(disk, 1)},
		})
		p.devices.Set(found)
	}
	registered := func() map[string]bool {
		all := map[string]bool{}
		for _, r := range n.deviceStatus().Resources {
			all[r.Policy] = r.Registered
		}
		return all
	}
	offer("sda")
	n.startCompanion()
	await(t, 2, func() int { return len(n.storedSlices()) })

	allow := n.refuse("^PUT .*disks")
	offer("sdb")
	await(t, map[string]bool{"serial": true, "disks": false}, registered)
	allow()
	await(t, map[string]bool{"serial": true, "disks": true}, registered)
}

func deletedOrEditedSlicesAreMended(t *testing.T, n *node) {
	p := n.startPlugin()
	p.devices.Set(byDRA(healthy("tty", 1)))
	n.startCompanion()
	for range 3 { // A kubelet that starts deletes them, perhaps late and more than once.
		await(t, []string{"tty"}, n.offered)
		must(t, n.slices.DeleteCollection(t.Context(), metav1.DeleteOptions{}, metav1.ListOptions{FieldSelector: "spec.nodeName=" + n.name}))
	}
	await(t, []string{"tty"}, n.offered)
	n.patch(n.slices, n.storedSlices()[0].Name, `{"spec": {"devices": [{"name": "forged", "attributes": {"id": {"string": "forged"}}}]}}`)
	await(t, []string{"tty"}, n.offered)
}

func nodeWithoutDRAMakesNoRequestForIt(t *testing.T, n *node) {
	n.createPolicy("plain", "{}")
	n.createDRAPolicy("{matchLabels: {pool: b}}")
	p := n.startPlugin()
	n.startCompanion()
	await(t, []string{"plain@1"}, p.pushed)
	n.awaitReady()
	equal(t, 0, len(n.requested("resourceslices|resourceclaims")))
}

func (n *node) createDRAPolicy(selector string) {
	n.t.Helper()
	n.create(n.policies, `{apiVersion: nodefit.io/v1alpha1, kind: DevicePolicy, metadata: {name: dra}, spec: {api: DRA, nodeSelector: `+selector+`, devices: [{virtual: {}}]}}`)
}

func (p *plugin) lastProblem() string {
	problem, _ := p.problem.Get()
	return problem
}

func oldKubeletIsRefusedDRA(t *testing.T, n *node) {
	n.patch(n.nodes, n.name, `{"status": {"nodeInfo": {"kubeletVersion": "v1.34.1+k3s1"}}}`, "status")
	n.createDRAPolicy("{}")
	p := n.startPlugin()
	stop := n.startCompanion()
	await(t, "spec.api: the kubelet is 1.34.1, and DRA takes 1.34.2 or later", p.lastProblem)

	stop()
	n.patch(n.nodes, n.name, `{"status": {"nodeInfo": {"kubeletVersion": "v1.34.2"}}}`, "status")
	stop = n.startCompanion()
	await(t, []string{"dra@1!", "dra@1"}, p.pushed)

	stop()
	n.startCompanion("--dra=false")
	await(t, "spec.api: DRA is turned off: see the chart's dra.enabled", p.lastProblem)
}

func TestAClusterWithoutDRARefusesOnlyThosePolicies(t *testing.T) {
	t.Parallel()
	n := newNode(t, testenv.APIServer(t, "--runtime-config=resource.k8s.io/v1=false", "--feature-gates=DynamicResourceAllocation=false"), "old")
	n.createPolicy("plain", "{}")
	n.createDRAPolicy("{}")
	p := n.startPlugin()
	n.startCompanion()
	await(t, []string{"dra@1! plain@1"}, p.pushed)
	equal(t, "spec.api: the cluster has no DRA: it does not serve resource.k8s.io/v1, which takes Kubernetes 1.34", p.lastProblem())
	n.awaitReady()
}

// lookUp asks the companion for a claim, as the plugin does.
func (p *plugin) lookUp(name string) *nodefitv1.ClaimAnswer {
	p.t.Helper()
	testenv.Eventually(p.t, patience, func() error {
		if stream, _ := p.lookups.Get(); stream == nil {
			return errors.New("the companion does not take lookups")
		}
		return nil
	})
	stream, _ := p.lookups.Get()
	must(p.t, stream.Send(&nodefitv1.ClaimLookup{Id: 7, Namespace: "default", Name: name}))
	answer, err := stream.Recv()
	must(p.t, err)
	return answer
}

func lookupsGiveOnlyTheNodesOwnResults(t *testing.T, n *node) {
	claim := n.create(n.claims, `{apiVersion: resource.k8s.io/v1, kind: ResourceClaim, metadata: {name: mixed, annotations: {resource.kubernetes.io/pod-claim-name: nics}},
		spec: {devices: {requests: [{name: r, exactly: {deviceClassName: any, count: 3}}]}}}`)
	n.patch(n.claims, "mixed", strings.ReplaceAll(`{"status": {"reservedFor": [{"resource": "pods", "name": "vm", "uid": "u"}], "allocation": {"devices": {"results": [
		{"request": "r", "driver": "gpu.example.com", "pool": "NODE/p", "device": "theirs"},
		{"request": "r", "driver": "nodefit.io", "pool": "NODE-2/p", "device": "elsewhere"},
		{"request": "r", "driver": "nodefit.io", "pool": "NODE/p", "device": "ours"}]}}}}`, "NODE", n.name), "status")
	p := n.startPlugin()
	n.startCompanion()
	await(t, &nodefitv1.ClaimAnswer{Id: 7, Allocation: &nodefitv1.Allocation{
		Uid: string(claim.GetUID()), PodClaimName: "nics", Pods: []*nodefitv1.PodReference{{Name: "vm", Uid: "u"}},
		Results: []*nodefitv1.AllocationResult{{Request: "r", Pool: n.name + "/p", Device: "ours"}},
	}}, func() *nodefitv1.ClaimAnswer { return p.lookUp("mixed") })
	await(t, &nodefitv1.ClaimAnswer{Id: 7}, func() *nodefitv1.ClaimAnswer { return p.lookUp("deleted") })

	n.refuse("^GET mixed")
	if answer := p.lookUp("mixed"); answer.GetError() == "" {
		t.Errorf("a claim that cannot be read gave %v", answer)
	}
}
