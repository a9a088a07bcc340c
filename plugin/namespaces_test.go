package plugin_test

import (
	"testing"

	"github.com/nodefit/nodefit/mocks/fakehost"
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
	names := r.prepare(first)

	r.restart(func() {
		r.host.PlugUSB(fakehost.SerialStick("1-2", "B", 1))
		r.policy("sticks", only("media"))
	})
	r.awaitResource("sticks", func(got *nodefitv1.Resource) bool { return len(got.GetDevices()) == 2 })
	second := r.claimStick("second", "usb:B")
	r.refuse(second, refusal)
	second.Namespace = "media"
	r.prepare(second)

	r.equal(r.prepare(first), names...) // A holder keeps what it has, until it lets go.
	r.unprepare(first)
	r.refuse(first, refusal)
}

func TestAFileCannotRestrictADevicePlugin(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.policy("p", `{namespaces: [media], devices: [{virtual: {}}]}`)
	r.start()
	r.expectRefusal("p.yaml:4", "spec.namespaces", "cannot be enforced")
	r.equal(r.ownSockets())
}
