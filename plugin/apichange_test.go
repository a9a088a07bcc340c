package plugin_test

import (
	"testing"

	"github.com/nodefit/nodefit/internal/deviceid"
	"github.com/nodefit/nodefit/mocks/stubkubelet"
)

const sticksByDevicePlugin = `{` + stickDevices + `}`

func TestHardwareHeldThroughTheDevicePluginAPIGoesToNoClaim(t *testing.T) {
	t.Parallel()
	r, _ := newDRARig(t, sticksByDevicePlugin)
	r.expect("sticks", "usb:A")
	r.equal(r.driverSockets())
	reply := r.admit("holder", "sticks", "usb:A")
	links := r.replay(reply)

	r.policy("sticks", sticksByDRA)
	r.register()
	r.expectOffered("sticks")
	claim := r.claimStick("first", "usb:A")
	r.refuse(claim, "is still held by a pod")
	// The kubelet restarts a container only while its resource is registered.
	r.expect("sticks")
	r.equal(r.replay(reply), links...)

	r.hold("sticks")
	r.expectOffered("sticks", "usb:A")
	r.expectFiles(r.prepare(claim), "/dev/stick=/dev/ttyUSB0")
}

func TestHardwareHeldByAClaimGoesToNobodyElseAfterAnEdit(t *testing.T) {
	t.Parallel()
	const glob = `{devices: [{paths: [{path: "/dev/ttyUSB*"}]}], resourceName: nodefit.io/glob}`
	for name, edit := range map[string]struct {
		spec, resource string
		ledgerLost     bool
	}{
		"api":                           {sticksByDevicePlugin, "sticks", false},
		"api and name":                  {`{resourceName: nodefit.io/renamed, ` + stickDevices + `}`, "renamed", false},
		"api and to a glob":             {glob, "glob", false},
		"api, while the ledger is lost": {sticksByDevicePlugin, "sticks", true},
		"api and to a glob, while the ledger is lost": {glob, "glob", true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r, _ := newDRARig(t, sticksByDRA)
			claim := r.claimStick("first", "usb:A")
			names := r.runClaim(claim)

			if edit.ledgerLost {
				r.restart(func() {
					r.loseLedger()
					r.policy("sticks", edit.spec)
				})
			}
			r.policy("sticks", edit.spec)
			listed := r.await(edit.resource, func(got stubkubelet.Resource) bool { return len(got.Devices) == 1 })
			id := listed.Devices[0].GetID()
			r.equal(listed.Healthy())
			r.expectFiles(names, "/dev/stick=/dev/ttyUSB0")

			r.runtime.StopPod(podNamed("first-pod"))
			r.expectHolders()
			r.refuseAllocation(edit.resource, id, "still held")
			r.unprepare(claim)
			r.expect(edit.resource, id)
		})
	}
}

func TestSharesAreCountedAcrossBothAPIs(t *testing.T) {
	t.Parallel()
	r, _ := newDRARig(t, `{shares: 2, `+stickDevices+`}`)
	second := deviceid.Share("usb:A", 1)
	r.expect("sticks", "usb:A", second)
	r.hold("sticks", "usb:A")

	r.policy("sticks", `{api: DRA, shares: 2, `+stickDevices+`}`)
	r.register()
	r.expectOffered("sticks", second)
	r.prepare(r.claimStick("first", second))

	r.hold("sticks")
	r.policy("sticks", `{shares: 2, `+stickDevices+`}`)
	r.expect("sticks", "usb:A", "!"+second)
}
