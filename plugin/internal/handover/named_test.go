package handover_test

import (
	"strings"
	"testing"

	"github.com/nodefit/nodefit/internal/testing/testenv"
	"github.com/nodefit/nodefit/mocks/fakehost"
	"github.com/nodefit/nodefit/plugin/internal/checkpoint"
	"github.com/nodefit/nodefit/plugin/internal/handover"
	"github.com/nodefit/nodefit/plugin/internal/testing/fakenode"
)

// syncWithUnchecked writes the files of the node's last sync again, as if some pods of the claim "c" were unchecked.
func syncWithUnchecked(n *fakenode.Node, pods ...string) handover.Input {
	in := handover.Input{
		Resources: n.Outcome.Resources, Deliveries: n.Outcome.Deliveries, UncheckedPods: map[string][]string{"c": pods},
		IsNew: func(string) bool { return false },
	}
	n.Writer.Sync(in)
	return in
}

func TestANamedClaimHasNoSpecWhileANewPodIsUnchecked(t *testing.T) {
	n := fakenode.New(t, "p", "api: DRA\n"+stick)
	n.PlugUSB(fakehost.SerialStick("1-1", "A", 0))
	name := n.RunClaim("first", fakenode.Claim("c", "r", "p", "usb:A")).CDINames[0]
	n.AddPod("second")
	n.Kubelet.Claims["c"] = checkpoint.Claim{Namespace: fakenode.Namespace, Name: "c", PodUIDs: []string{"first", "second"}, Prepared: true}
	n.Sync()
	for unchecked, want := range map[string]bool{"": true, "first": true, "second": false, "first second": false} {
		in := syncWithUnchecked(n, strings.Fields(unchecked)...)
		_, found := n.Edits(name)
		testenv.Require(t, n.Writer.Leave(in))
		if _, foundAfter := n.Edits(name); found != want || foundAfter != want {
			t.Errorf("with %q unchecked, the spec exists: %v, and after the plugin has left: %v", unchecked, found, foundAfter)
		}
	}
}

func TestOnlyANamedClaimsSpecNeedsThePluginsProcess(t *testing.T) {
	for _, tc := range []struct {
		podClaimName, request string
		want                  bool
	}{
		{"", "r", true},
		{"from-template", "r", false},
		{"", "container-0-request-0", false},
	} {
		n := fakenode.New(t, "p", "api: DRA\n"+stick)
		n.PlugUSB(fakehost.SerialStick("1-1", "A", 0))
		claim := fakenode.Claim("c", tc.request, "p", "usb:A")
		claim.PodClaimName = tc.podClaimName
		name := n.RunClaim("pod", claim).CDINames[0]
		hostPath := func() string {
			edits, _ := n.Edits(name)
			return edits.DeviceNodes[0].HostPath
		}
		plain := hostPath()

		n.Writer.PID = "42"
		in := syncWithUnchecked(n)
		if tied := hostPath() == "/proc/42/../.."+plain; tied != tc.want {
			t.Errorf("%+v: the host path is %s", tc, hostPath())
		}
		testenv.Require(t, n.Writer.Leave(in))
		if hostPath() != plain {
			t.Errorf("%+v: after the plugin has left, the host path is %s", tc, hostPath())
		}
	}
}

func TestANewPodNeverGetsAVendorsDeviceThatItsClaimHasLost(t *testing.T) {
	n := fakenode.New(t, "p", "api: DRA\n"+stick)
	n.PlugUSB(fakehost.SerialStick("1-1", "A", 0))
	n.Sync()
	pod := n.AddPod("pod")
	testenv.Require(t, pod.Prepare(fakenode.Claim("c", "r", "p", "usb:A")))
	n.Sync()
	in := syncWithUnchecked(n)
	in.Deliveries[0].Holder.Claim.VendorCDI = []string{"example.com/gpu=1"}
	for replayed, want := range map[string]bool{"example.com/gpu=1": true, "example.com/gpu=0": false} {
		in.KubeletClaims = map[string]checkpoint.Claim{"c": {CDINames: []string{pod.CDINames[0], replayed}}}
		n.Writer.Sync(in)
		if _, found := n.Edits(pod.CDINames[0]); found != want {
			t.Errorf("while the kubelet replays %s, the spec exists: %v", replayed, found)
		}
	}
}
