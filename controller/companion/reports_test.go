package companion_test

import (
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/dynamic"
	nfd "sigs.k8s.io/node-feature-discovery/api/nfd/v1alpha1"

	"github.com/nodefit/nodefit/api/v1alpha1"
	nodefitv1 "github.com/nodefit/nodefit/proto/nodefit/v1"
)

const (
	serial = "nodefit.io/serial"
	writes = "^(POST|PUT|PATCH|DELETE)"
)

func someFeatures() *nodefitv1.WatchFeaturesResponse {
	return &nodefitv1.WatchFeaturesResponse{
		Flags:      map[string]*nodefitv1.Flags{"cpu.cpuid": {Elements: []string{"AVX"}}, "kernel.loadedmodule": {}},
		Attributes: map[string]*nodefitv1.Attributes{"system.name": {Elements: map[string]string{"nodename": "hostname"}}, "memory.numa": {}},
		Instances: map[string]*nodefitv1.Instances{
			"pci.device": {Elements: []*nodefitv1.Attributes{{Elements: map[string]string{"vendor": "8086"}}, {}}}, "usb.device": {},
		},
		Labels: map[string]string{"cpu-cpuid.AVX": "true"},
	}
}

func someDevices() *nodefitv1.WatchDevicesResponse {
	return &nodefitv1.WatchDevicesResponse{
		Revision: nodefitv1.Revision, HoldersKnown: true,
		Resources: []*nodefitv1.Resource{{
			Name: serial, Policy: "serial", Generation: 3, File: "serial.yaml", ReplacePods: true, Registered: true, Notes: []string{"a note"},
			Devices: []*nodefitv1.Device{
				{
					Id: "tty0", Healthy: true, Shares: 1000, Numa: []int32{0, 1},
					Holders: []*nodefitv1.Holder{{Namespace: "default", Pod: "a", PodUid: "u", Container: "main", Claim: "c", Shares: 2, Losses: 1}},
					Nodes:   []*nodefitv1.DeviceNode{{HostPath: "/dev/tty0", ContainerPath: "/dev/s", Type: "char", Major: 4, Minor: 1, Group: 20, Mode: 0o660}},
				},
				{Id: "tty1", Reason: "unplugged", Shares: 1, Gone: true, Losses: 3},
			},
		}},
		Refusals: []*nodefitv1.Refusal{{Policy: "bad", Generation: 2, File: "bad.yaml", Reason: "a reason"}},
		Problems: []*nodefitv1.Problem{{Source: "cpu", Reason: "unreadable"}},
	}
}

// heldBy returns someDevices with other holders of the first device.
func heldBy(holders ...*nodefitv1.Holder) *nodefitv1.WatchDevicesResponse {
	found := someDevices()
	found.Resources[0].Devices[0].Holders = holders
	return found
}

func (n *node) deviceStatus() v1alpha1.NodeDevicesStatus {
	return stored[v1alpha1.NodeDevices](n, n.devices).Status
}

func (n *node) featureSpec() nfd.NodeFeatureSpec { return stored[nfd.NodeFeature](n, n.features).Spec }

// holders describes who holds the first device.
func (n *node) holders() string {
	status := n.deviceStatus()
	if len(status.Resources) == 0 {
		return "no report"
	}
	device := status.Resources[0].Devices[0]
	var holders []string
	for _, h := range device.Holders {
		holders = append(holders, fmt.Sprintf("{%s %s %s %d}", h.Namespace, h.Pod, h.Container, h.Shares))
	}
	return fmt.Sprintf("known=%t conflict=%t %v", status.HoldersKnown, device.Conflict, holders)
}

// awaitMetadata waits until both reports are owned by the Node, marked as ours and free of managedFields.
func (n *node) awaitMetadata() {
	n.t.Helper()
	for _, in := range []dynamic.ResourceInterface{n.devices, n.features} {
		await(n.t, metav1.ObjectMeta{
			Labels:          map[string]string{"app.kubernetes.io/managed-by": "nodefit"},
			Annotations:     map[string]string{"nodefit.io/node-name": n.name},
			OwnerReferences: []metav1.OwnerReference{{APIVersion: "v1", Kind: "Node", Name: n.name, UID: n.uid}},
		}, func() metav1.ObjectMeta {
			m := stored[metav1.PartialObjectMetadata](n, in)
			delete(m.Labels, nfd.NodeFeatureObjNodeNameLabel)
			return metav1.ObjectMeta{Labels: m.Labels, Annotations: m.Annotations, OwnerReferences: m.OwnerReferences, ManagedFields: m.ManagedFields}
		})
	}
}

func reportsShowWhatThePluginFinds(t *testing.T, n *node) {
	n.startPlugin()
	n.startCompanion()
	n.awaitMetadata()

	equal(t, n.name, stored[nfd.NodeFeature](n, n.features).Labels[nfd.NodeFeatureObjNodeNameLabel])
	equal(t, nfd.NodeFeatureSpec{
		Labels: map[string]string{"cpu-cpuid.AVX": "true"},
		Features: nfd.Features{
			Flags: map[string]nfd.FlagFeatureSet{
				"cpu.cpuid": {Elements: map[string]nfd.Nil{"AVX": {}}}, "kernel.loadedmodule": {Elements: map[string]nfd.Nil{}},
			},
			Attributes: map[string]nfd.AttributeFeatureSet{
				"system.name": {Elements: map[string]string{"nodename": n.name}}, "memory.numa": {Elements: map[string]string{}},
			},
			Instances: map[string]nfd.InstanceFeatureSet{
				"pci.device": {Elements: []nfd.InstanceFeature{{Attributes: map[string]string{"vendor": "8086"}}, {Attributes: map[string]string{}}}},
				"usb.device": {Elements: []nfd.InstanceFeature{}},
			},
		},
	}, n.featureSpec())
	equal(t, v1alpha1.NodeDevicesStatus{
		Devices: 2, Healthy: 1, HoldersKnown: true,
		Resources: []v1alpha1.Resource{{
			Name: serial, Policy: "serial", Generation: 3, File: "serial.yaml", ReplacePods: true, Registered: true, Notes: []string{"a note"},
			Devices: []v1alpha1.Device{
				{
					ID: "tty0", Healthy: true, Shares: 1000, NUMA: []int32{0, 1},
					Nodes:   []v1alpha1.DeviceNode{{HostPath: "/dev/tty0", ContainerPath: "/dev/s", Type: "char", Major: 4, Minor: 1, Group: 20, Mode: "0660"}},
					Holders: []v1alpha1.Holder{{Namespace: "default", Pod: "a", PodUID: "u", Container: "main", Claim: "c", Shares: 2, Losses: 1}},
				},
				{ID: "tty1", Reason: "unplugged", Shares: 1, Gone: true, Losses: 3},
			},
		}},
		Refusals: []v1alpha1.Refusal{{Policy: "bad", Generation: 2, File: "bad.yaml", Reason: "a reason"}},
		Problems: []v1alpha1.Problem{{Source: "cpu", Reason: "unreadable"}},
	}, n.deviceStatus())
}

func hugeReportIsStoredWithoutManagedFields(t *testing.T, n *node) {
	options := map[string]string{}
	for i := range 10000 {
		options["OPTION_"+strconv.Itoa(i)] = "y"
	}
	p := n.startPlugin()
	n.startCompanion()
	n.awaitReady()
	p.features.Set(&nodefitv1.WatchFeaturesResponse{Attributes: map[string]*nodefitv1.Attributes{"kernel.config": {Elements: options}}})
	await(t, len(options), func() int { return len(n.featureSpec().Features.Attributes["kernel.config"].Elements) })
	n.awaitMetadata()
}

func onlyAChangeCausesARequest(t *testing.T, n *node) {
	p := n.startPlugin()
	stop := n.startCompanion()
	n.awaitReady()
	before := len(n.requested(writes))

	stop()
	n.startCompanion()
	await(t, 2, func() int { return len(p.pushed()) })
	n.awaitReady()
	for i := range 10 {
		p.features.Set(someFeatures())
		p.devices.Set(someDevices())
		n.patch(n.nodes, n.name, fmt.Sprintf(`{"metadata": {"labels": {"round": "%d"}}}`, i))
	}
	p.features.Set(&nodefitv1.WatchFeaturesResponse{})
	p.devices.Set(&nodefitv1.WatchDevicesResponse{})
	await(t, 0, func() int { return len(n.featureSpec().Labels) + len(n.deviceStatus().Resources) })

	equal(t, before+2, len(n.requested(writes)))
	// A server that cannot stream a list is asked for one, once for each start.
	if reads := n.requested("^GET"); len(reads) > 2*5 {
		t.Errorf("reads besides the first lists: %q", reads)
	}
	equal(t, n.requested("^(GET|WATCH) node"), n.requested("^(GET|WATCH) node.* metadata.name="+n.name+"$"))
}

func deletedOrEditedReportIsMended(t *testing.T, n *node) {
	n.startPlugin()
	n.startCompanion()
	n.awaitReady()
	devices, features := n.deviceStatus(), n.featureSpec()

	must(t, n.devices.Delete(t.Context(), n.name, metav1.DeleteOptions{}))
	n.patch(n.features, n.name, `{"metadata": {"ownerReferences": null, "labels": null}, "spec": {"labels": {"forged": "true"}}}`)
	await(t, devices, n.deviceStatus)
	await(t, features, n.featureSpec)
	n.awaitMetadata()

	n.patch(n.devices, n.name, `{"metadata": {"labels": {"theirs": "kept"}}, "status": {"healthy": 9}}`)
	await(t, devices, n.deviceStatus)
	equal(t, "kept", stored[v1alpha1.NodeDevices](n, n.devices).Labels["theirs"])
}

func reportsFollowARecreatedNode(t *testing.T, n *node) {
	n.startPlugin()
	n.startCompanion()
	n.awaitMetadata()
	must(t, n.nodes.Delete(t.Context(), n.name, metav1.DeleteOptions{}))
	n.awaitPage("/readyz", http.StatusServiceUnavailable, "there is no Node")
	n.register()
	n.awaitMetadata()
}

// The last companion died between giving the plugin a policy and reporting its resource.
func unreportedResourceIsRetired(t *testing.T, n *node) {
	n.startPlugin().counters.Set(&nodefitv1.WatchCountersResponse{Resources: []*nodefitv1.ResourceCounters{{Resource: "x.io/brief"}, {Resource: serial}}})
	n.startCompanion()
	retired := func() []string { return n.deviceStatus().Retired }
	await(t, []string{"x.io/brief"}, retired)
	n.patch(n.nodes, n.name, fmt.Sprintf(`{"metadata": {"annotations": {%q: %q}}}`, v1alpha1.AdvertisedAnnotation, `{"x.io/brief":{}}`))
	await(t, nil, retired)
}

func refusedWritesAreRetried(_ *testing.T, n *node) {
	allow := n.refuse(writes)
	n.startPlugin()
	n.startCompanion()
	n.awaitPage("/readyz", http.StatusServiceUnavailable, "NodeDevices: an error on the server", "NodeFeature: an error on the server")
	allow()
	n.awaitReady()
	n.awaitMetadata()
}

func featuresCanBeSwitchedOff(t *testing.T, n *node) {
	n.startPlugin()
	n.startCompanion("--features=false")
	n.awaitReady()
	equal(t, []string{}, n.requested("nodefeatures"))
}

func holdersFollowThePlugin(t *testing.T, n *node) {
	p, k := n.startPlugin(), n.startKubelet(podHolding("other", "tty0"))
	n.startCompanion()
	await(t, "known=true conflict=false [{default a main 2}]", n.holders)

	found := heldBy(&nodefitv1.Holder{Namespace: "default", Pod: "b", Container: "main", Shares: 1})
	found.HoldersKnown, found.Resources[0].Devices[0].Conflict = false, true
	p.devices.Set(found)
	await(t, "known=false conflict=true [{default b main 1}]", n.holders)
	if page := n.awaitPage("/metrics", http.StatusOK, "nodefit_holders_known 0"); strings.Contains(page, "nodefit_device_shares_held") {
		t.Errorf("shares are counted while the holders are unknown:\n%s", page)
	}

	p.devices.Set(heldBy())
	await(t, "known=true conflict=false []", n.holders)
	equal(t, 0, k.lists.Load()) // The topology is off.
}

func withdrawnResourcesShowTheirHolders(t *testing.T, n *node) {
	n.startPlugin().devices.Set(&nodefitv1.WatchDevicesResponse{
		Revision: nodefitv1.Revision,
		Withdrawn: []*nodefitv1.Resource{{Name: serial, Policy: "serial", Devices: []*nodefitv1.Device{{
			Id: "tty0", Shares: 1, ReassignedTo: "a stick",
			Holders: []*nodefitv1.Holder{{Namespace: "default", Pod: "a", BrokenReason: "WrongHardware", BrokenMessage: "why"}},
		}}}},
	})
	n.startCompanion()
	await(t, v1alpha1.NodeDevicesStatus{Withdrawn: []v1alpha1.Resource{{Name: serial, Policy: "serial", Devices: []v1alpha1.Device{{
		ID: "tty0", Shares: 1, Reassigned: &v1alpha1.Reassignment{To: "a stick"},
		Holders: []v1alpha1.Holder{{Namespace: "default", Pod: "a", Broken: &v1alpha1.Breakage{Reason: v1alpha1.WrongHardware, Message: "why"}}},
	}}}}}, n.deviceStatus)
}

func earlierPluginIsServedAndNamed(t *testing.T, n *node) {
	n.createPolicy("all", "{}")
	p := n.startPlugin()
	p.kubelet.Set(nil)
	p.devices.Set(&nodefitv1.WatchDevicesResponse{Resources: heldBy().GetResources()})
	n.startKubelet()
	n.startCompanion("--topology", "--topology-exclude=memory")
	n.awaitReady()
	await(t, "[] cpu=1/1", n.topology)
	equal(t, []v1alpha1.Problem{{Source: "release", Reason: nodefitv1.Skew(0, nodefitv1.Revision)}}, n.deviceStatus().Problems)
	equal(t, "known=false conflict=false []", n.holders())
	equal(t, []string{"all@1"}, p.pushed())
}

func dryRunHidesTheReportFromNFD(t *testing.T, n *node) {
	label := func() string { return stored[nfd.NodeFeature](n, n.features).Labels[nfd.NodeFeatureObjNodeNameLabel] }
	n.startPlugin()
	stop := n.startCompanion()
	await(t, n.name, label)
	stop()
	n.startCompanion("--nfd-label=false")
	await(t, "", label)
	n.awaitMetadata() // The controller finds the node in the annotation.
}
