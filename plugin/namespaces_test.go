package plugin_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/nodefit/nodefit/internal/testing/testenv"
	"github.com/nodefit/nodefit/mocks/fakehost"
	"github.com/nodefit/nodefit/mocks/stubruntime"
	nodefitv1 "github.com/nodefit/nodefit/proto/nodefit/v1"
)

func TestOnlyClaimsOfListedNamespacesArePrepared(t *testing.T) {
	t.Parallel()
	only := func(namespace string) string {
		return `{api: DRA, namespaces: [` + namespace + `], ` + stickDevices + `}`
	}
	const refusal = "the DevicePolicy sticks does not allow the namespace default to use nodefit.io/sticks"
	r, _ := newDRARig(t, only("default"))
	first := r.claimStick("first", "usb:A")
	names := r.runClaim(first)

	r.restart(func() {
		r.host.PlugUSB(fakehost.SerialStick("1-2", "B", 1))
		r.policy("sticks", only("media"))
	})
	r.awaitResource("sticks", func(got *nodefitv1.Resource) bool { return len(got.GetDevices()) == 2 })
	second := r.claimStick("second", "usb:B")
	r.refuse(second, refusal)
	r.awaitResource("sticks", func(got *nodefitv1.Resource) bool {
		holders := got.GetDevices()[1].GetHolders()
		return len(holders) == 1 && holders[0].GetBrokenReason() == "Forbidden" && holders[0].GetBrokenMessage() == refusal
	})
	second.Namespace = "media"
	r.prepare(second)

	r.equal(r.prepare(first), names...) // A holder keeps what it has, until it lets go.
	r.runtime.StopPod(podNamed("first-pod"))
	r.unprepare(first)
	r.refuse(first, refusal)
}

// expectPreStart waits until the kubelet's call before a start with the device of nodefit.io/p has an outcome.
func (r *rig) expectPreStart(want string) {
	r.Helper()
	testenv.Eventually(r, patience, func() error {
		called, err := r.kubelet.PreStart(r.context(), "nodefit.io/p", "virtual")
		if got := fmt.Sprintf("called: %v, error: %v", called, err); !strings.Contains(got, want) {
			return fmt.Errorf("got %q, want %q", got, want)
		}
		return nil
	})
}

func TestStartsAreCheckedOnlyWhileAResourceIsRestricted(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.startRuntime(stubruntime.Containerd2())
	r.policy("p", `{devices: [{virtual: {}}]}`)
	r.start()
	r.expect("p", "virtual")
	r.admit("tenant", "p", "virtual")
	r.runtime.Run(stubruntime.Container{Pod: podNamed("tenant"), Name: "init"})
	r.expectPreStart("called: false, error: <nil>")

	restrict := func(restrictions ...*nodefitv1.Restriction) {
		_, err := r.api().SetPolicies(r.context(), &nodefitv1.SetPoliciesRequest{Revision: nodefitv1.Revision, Restrictions: restrictions})
		r.must(err)
	}
	const refusal = "the DevicePolicy elsewhere does not allow the namespace default to use nodefit.io/p"
	restrict(&nodefitv1.Restriction{Resource: "nodefit.io/p", Policy: "elsewhere", Namespaces: []string{"media"}})
	r.expectPreStart(refusal)
	r.stop()
	r.startPlugin() // No companion repeats the restriction.
	r.expectPreStart(refusal)

	restrict()
	r.expectPreStart("called: false, error: <nil>")
	r.policy("p", `{namespaces: [media], devices: [{virtual: {}}]}`)
	r.expectPreStart("the DevicePolicy p does not allow the namespace default")
	r.policy("p", `{namespaces: [default], devices: [{virtual: {}}]}`)
	r.expectPreStart("called: true, error: <nil>")
}
