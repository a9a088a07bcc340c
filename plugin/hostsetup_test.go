package plugin_test

import (
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/nodefit/nodefit/internal/setupfiles"
	"github.com/nodefit/nodefit/internal/testing/testenv"
	"github.com/nodefit/nodefit/mocks/fakehost"
)

// The two functions on vfio-pci of a [newSetupRig].
const changed, spared = "0000:10:00.0", "0000:11:00.0"

// newSetupRig serves them as nodefit.io/vfio, through an API.
func newSetupRig(t *testing.T, api string) *draRig {
	t.Helper()
	r, _ := newDRARig(t, sticksByDRA)
	r.host.DefaultRoute("eno1")
	for n := range 2 {
		port := fakehost.Port(n)
		port.Binding = fakehost.Binding{Driver: "vfio-pci"}
		r.host.AddPCI(port)
	}
	r.restart(func() { r.policy("vfio", `{api: `+api+`, devices: [{pci: {drivers: [vfio-pci]}}]}`) })
	return r
}

// request asks, as nodefit-setup does, for the devices of some functions to be withdrawn.
func (r *rig) request(addresses ...string) setupfiles.Request {
	r.Helper()
	boot, err := os.ReadFile(r.host.Path(bootID))
	r.must(err)
	request := setupfiles.Request{ID: rand.Text(), Boot: string(boot), Functions: map[string]string{}}
	for _, address := range addresses {
		request.Functions[address] = "dpdk"
	}
	r.must(setupfiles.RequestFile.Write(r.state, request))
	return request
}

func (r *rig) expectAnswer(request setupfiles.Request, holders map[string][]string) {
	r.Helper()
	testenv.Eventually(r, patience, func() error {
		answer, err := setupfiles.AnswerFile.Read(r.state)
		r.must(err)
		if diff := cmp.Diff(&setupfiles.Answer{Request: request.ID, Boot: request.Boot, Holders: holders}, answer); diff != "" {
			return fmt.Errorf("the answer (-want +got):\n%s", diff)
		}
		return nil
	})
}

const (
	aboutToChange = "is about to be changed by the HostSetup dpdk"
	firstHolder   = "pod default/first-pod, through claim first"
)

func TestAHostSetupWithdrawsOnlyItsDevicesFromTheKubelet(t *testing.T) {
	t.Parallel()
	r := newSetupRig(t, "DevicePlugin")
	r.expect("vfio", changed, spared)
	r.hold("vfio", changed, spared)
	request := r.request(changed)
	r.expectAnswer(request, map[string][]string{changed: {"a pod"}})
	r.expect("vfio", "!"+changed, spared)
	r.hold("vfio", spared)
	r.expectAnswer(request, nil)

	r.restart(func() {})
	r.expect("vfio", "!"+changed, spared)
	if _, err := r.kubelet.Allocate(r.context(), "nodefit.io/vfio", changed); !strings.Contains(fmt.Sprint(err), aboutToChange) {
		t.Errorf("Allocate gave %v", err)
	}
	r.request()
	r.expect("vfio", changed, spared)

	t.Log("A request does not outlast its boot.")
	r.expectAnswer(r.request(changed), nil)
	r.rebootHost(func() {})
	r.expect("vfio", changed, spared)
}

func TestAHostSetupWithdrawsDevicesFromClaimsAndWaitsForTheirPods(t *testing.T) {
	t.Parallel()
	r := newSetupRig(t, "DRA")
	first := r.claim("first", result("nic", "vfio", changed))
	r.prepare(first)
	request := r.request(changed)
	r.expectAnswer(request, map[string][]string{changed: {firstHolder}})
	r.expectOffered("vfio", spared)
	r.unprepare(first)
	r.expectAnswer(request, nil)

	second := r.claim("second", result("nic", "vfio", changed))
	r.refuse(second, aboutToChange)
	r.request()
	r.prepare(second)
}

func TestAfterARebootAClaimDoesNotBlockTheChangeThatItWaitsFor(t *testing.T) {
	t.Parallel()
	r := newSetupRig(t, "DRA")
	claim := r.claim("first", result("nic", "vfio", changed))
	r.prepare(claim)
	r.rebootHost(func() { r.host.Rebind(changed, fakehost.Port(0).Binding) })
	r.expectAnswer(r.request(changed), nil)

	r.restart(func() {
		r.host.Rebind(changed, fakehost.Binding{Driver: "vfio-pci"})
		r.request()
	})
	r.prepare(claim)
	r.expectAnswer(r.request(changed), map[string][]string{changed: {firstHolder}})
}

func TestAfterARebootAClaimThatHasOutlivedItsPolicyStillBlocksAChange(t *testing.T) {
	t.Parallel()
	r := newSetupRig(t, "DRA")
	claim := r.claim("first", result("nic", "vfio", changed))
	r.prepare(claim)
	r.rebootHost(func() { r.must(os.Remove(filepath.Join(r.policies, "vfio.yaml"))) })
	r.expectAnswer(r.request(changed), map[string][]string{changed: {firstHolder}})
	r.prepare(claim)
}

func TestAHostSetupWaitsForTheHoldersOfAControllersUSBDevices(t *testing.T) {
	t.Parallel()
	r := newSetupRig(t, "DRA")
	stick := fakehost.SerialStick("2-1", "B", 1)
	stick.Controller = fakehost.PCIPath(changed)
	r.restart(func() {
		r.host.Rebind(changed, fakehost.Binding{Driver: "xhci_hcd"})
		r.host.PlugUSB(stick)
	})
	claim := r.claimStick("first", "usb:B")
	r.prepare(claim)
	r.expectAnswer(r.request(changed), map[string][]string{changed: {firstHolder}})
	r.unprepare(claim)
	r.refuse(r.claimStick("second", "usb:B"), aboutToChange)
	r.prepare(r.claimStick("third", "usb:A"))
}

func TestAFunctionThatThePluginCannotReadCountsAsHeld(t *testing.T) {
	t.Parallel()
	r := newSetupRig(t, "DRA")
	r.prepare(r.claim("first", result("nic", "vfio", changed)))
	r.restart(func() {
		r.host.Remove(fakehost.PCIPath(changed) + "/vendor")
		r.host.Dir(fakehost.PCIPath(changed) + "/vendor")
	})
	r.expectAnswer(r.request(changed), map[string][]string{changed: {"a possible holder (the plugin cannot read the function)"}})
}
