package plugin_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	healthv1 "k8s.io/kubelet/pkg/apis/dra-health/v1"
	drav1 "k8s.io/kubelet/pkg/apis/dra/v1"

	"github.com/nodefit/nodefit/internal/deviceid"
	"github.com/nodefit/nodefit/internal/testing/testenv"
	"github.com/nodefit/nodefit/mocks/fakehost"
	nodefitv1 "github.com/nodefit/nodefit/proto/nodefit/v1"
)

func TestAClaimFollowsItsHardwareAndNeverGetsAnother(t *testing.T) {
	t.Parallel()
	r, a := newDRARig(t, sticksByDRA)
	claim := r.claimStick("first", "usb:A")
	names := r.prepare(claim)
	r.expectFiles(names, "/dev/stick=/dev/ttyUSB0")

	r.host.Unplug(a)
	r.host.PlugUSB(fakehost.SerialStick("1-1", "B", 0))
	r.awaitResource("sticks", func(got *nodefitv1.Resource) bool { return len(got.GetDevices()) == 2 })
	r.expectFiles(names)

	r.host.PlugUSB(fakehost.SerialStick("1-2", "A", 1))
	r.expectFiles(names, "/dev/stick=/dev/ttyUSB1")

	r.unprepare(claim)
	r.equal(r.cdiSpecs())
	left, err := filepath.Glob(filepath.Join(r.state, "claims", "*"))
	if err != nil || len(left) > 0 {
		t.Errorf("the claim has left %v behind: %v", left, err)
	}
}

func TestEveryPrepareWritesTheSpec(t *testing.T) {
	t.Parallel()
	r, _ := newDRARig(t, sticksByDRA)
	claim := r.claimStick("first", "usb:A")
	names := r.prepare(claim)
	// The sync that follows Prepare may be writing there.
	testenv.Eventually(r, patience, func() error { return os.RemoveAll(r.host.Path(cdiDir)) })
	r.equal(r.prepare(claim), names...)
	c, err := r.startContainer(names)
	r.must(err)
	r.equal(c.files, "/dev/stick=/dev/ttyUSB0")
}

func TestPrepareFindsTheHardwareAgainAfterAReboot(t *testing.T) {
	t.Parallel()
	r, a := newDRARig(t, sticksByDRA)
	claim := r.claimStick("first", "usb:A")
	names := r.prepare(claim)

	r.rebootHost(func() {
		r.host.Unplug(a)
		r.host.PlugUSB(fakehost.SerialStick("1-1", "B", 0))
		a = r.host.PlugUSB(fakehost.SerialStick("1-2", "A", 1))
	})
	r.equal(r.prepare(claim), names...)
	r.expectFiles(names, "/dev/stick=/dev/ttyUSB1")

	r.rebootHost(func() {
		r.host.Unplug(a)
		r.host.PlugUSB(fakehost.SerialStick("1-2", "C", 1))
	})
	r.refuse(claim, "device usb:A of nodefit.io/sticks is gone")
	r.expectFiles(names)
}

func TestAfterARebootAClaimForAFunctionThatHasGoneIsRefused(t *testing.T) {
	t.Parallel()
	for name, options := range map[string]string{"with no file": "", "with only helper files": ", vhostNet: true"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r, _ := newDRARig(t, sticksByDRA)
			port := fakehost.Port(0)
			r.restart(func() {
				r.host.DefaultRoute("eno1")
				r.host.Char("/dev/vhost-net", 10, 238)
				r.host.Char("/dev/net/tun", 10, 200)
				r.host.AddPCI(port)
				r.policy("nics", fmt.Sprintf(`{api: DRA, devices: [{pci: {addresses: [%q]%s}}]}`, port.Address, options))
			})
			claim := r.claim("first", result("nic", "nics", port.Address))
			names := r.prepare(claim)

			r.rebootHost(func() { r.host.Unplug(fakehost.PCIPath(port.Address)) })
			r.refuse(claim, "device "+port.Address+" of nodefit.io/nics is gone")
			r.restart(func() { r.host.AddPCI(port) })
			r.equal(r.prepare(claim), names...)
		})
	}
}

func TestAClaimOutlivesItsPolicyAcrossAReboot(t *testing.T) {
	t.Parallel()
	r, _ := newDRARig(t, sticksByDRA)
	claim := r.claimStick("first", "usb:A")
	r.prepare(claim)
	r.rebootHost(func() { r.must(os.Remove(filepath.Join(r.policies, "sticks.yaml"))) })
	r.expectFiles(r.prepare(claim), "/dev/stick=/dev/ttyUSB0")
}

// The kubelet prepares a claim again with no Unprepare in between if it has restarted, or has lost its state.
func TestAClaimThatIsAllocatedAgainFollowsItsNewAllocation(t *testing.T) {
	t.Parallel()
	r, _ := newDRARig(t, sticksByDRA)
	r.host.PlugUSB(fakehost.SerialStick("1-2", "B", 1))
	r.expectOffered("sticks", "usb:A", "usb:B")
	left := r.prepare(r.claim("pair", result("left", "sticks", "usb:A"), result("right", "sticks", "usb:B")))[:1]
	r.expectFiles(left, "/dev/stick=/dev/ttyUSB0")

	claim := r.claim("pair", result("left", "sticks", "usb:B"), result("right", "sticks", "usb:A"))
	r.prepare(claim)
	r.expectFiles(left, "/dev/stick=/dev/ttyUSB1")

	r.reserve("pair", "successor")
	r.prepare(claim)
	r.refuse(r.claimStick("second", "usb:A"), "held by pod default/successor")
}

// A blank EEPROM gives a serial number of U+FFFF, which JSON may have as it is and YAML may not.
func TestNoCharacterVoidsASpec(t *testing.T) {
	t.Parallel()
	const serial = "a\uffff\u007f\u0085\u009f\u00e9\U0001f50cz"
	r, _ := newDRARig(t, `{api: DRA, deviceEnv: {SERIAL: Serial}, `+stickDevices+`}`)
	r.host.PlugUSB(fakehost.SerialStick("1-2", serial, 1))
	devices := r.awaitResource("sticks", func(got *nodefitv1.Resource) bool {
		return len(got.GetDevices()) == 2 && got.GetDevices()[1].GetHealthy()
	}).GetDevices()
	c := r.expectFiles(r.prepare(r.claimStick("first", devices[1].GetId())), "/dev/stick=/dev/ttyUSB1")
	r.equal(c.env[:1], "SERIAL="+serial)
}

func TestASecondClaimForADeviceIsRefusedAndNamesTheHolder(t *testing.T) {
	t.Parallel()
	r, _ := newDRARig(t, sticksByDRA)
	names := r.prepare(r.claimStick("first", "usb:A"))
	const held = "device usb:A of nodefit.io/sticks is held by pod default/first-pod"
	r.refuse(r.claimStick("second", "usb:A"), held)

	r.restart(func() {})
	r.refuse(r.claimStick("second", "usb:A"), held)
	r.expectFiles(names, "/dev/stick=/dev/ttyUSB0")
}

func TestOfTwoClaimsForADeviceInOneCallOneIsGranted(t *testing.T) {
	t.Parallel()
	r, _ := newDRARig(t, sticksByDRA)
	claims := []*drav1.Claim{r.claimStick("first", "usb:A"), r.claimStick("second", "usb:A")}
	done := make(chan map[string]*drav1.NodePrepareResourceResponse)
	go func() {
		replies, _ := r.prepareAll(r.context(), claims...)
		done <- replies
	}()
	// The loser waits inside the call, as the successor of a pod that was force-deleted does, until the winner has gone.
	prepared := r.report(func(got *nodefitv1.WatchDevicesResponse) bool { return len(holdersIn(got)) > 0 }).
		GetResources()[0].GetDevices()[0].GetHolders()
	if len(prepared) != 1 {
		t.Fatalf("the prepared claims are %v", prepared)
	}
	winner, loser := claims[0], claims[1]
	if prepared[0].GetClaim() != winner.GetName() {
		winner, loser = loser, winner
	}
	r.unprepare(winner)
	replies := <-done
	r.expectFiles(cdiNames(replies[loser.GetUid()]), "/dev/stick=/dev/ttyUSB0")
	r.expectFiles(cdiNames(replies[winner.GetUid()]))
}

func TestEachShareTakesOneClaim(t *testing.T) {
	t.Parallel()
	r, _ := newDRARig(t, `{api: DRA, shares: 2, `+stickDevices+`}`)
	second := deviceid.Share("usb:A", 1)
	r.expectOffered("sticks", "usb:A", second)
	r.expectFiles(r.prepare(r.claimStick("first", "usb:A")), "/dev/stick=/dev/ttyUSB0")
	r.expectFiles(r.prepare(r.claimStick("second", second)), "/dev/stick=/dev/ttyUSB0")
	r.refuse(r.claimStick("third", second), "held by pod default/second-pod")
	r.refuse(r.claimStick("fourth", deviceid.Share("usb:A", 2)), "has only 2 shares")
}

func TestAnExclusiveClaimStaysSoWhenSharesAreRaisedAndTheLedgerIsLost(t *testing.T) {
	t.Parallel()
	r, _ := newDRARig(t, sticksByDRA)
	first := r.claimStick("first", "usb:A")
	r.runClaim(first)
	r.restart(func() {
		r.loseLedger()
		r.policy("sticks", `{api: DRA, shares: 2, `+stickDevices+`}`)
	})
	second := r.claimStick("second", deviceid.Share("usb:A", 1))
	r.refuse(second, "has only 1 shares")
	r.runtime.StopPod(podNamed("first-pod"))
	r.unprepare(first)
	r.expectOffered("sticks", "usb:A", deviceid.Share("usb:A", 1))
	r.expectFiles(r.prepare(second), "/dev/stick=/dev/ttyUSB0")
}

func TestABadClaimHarmsOnlyItself(t *testing.T) {
	t.Parallel()
	r, _ := newDRARig(t, sticksByDRA)
	r.host.PlugUSB(fakehost.SerialStick("1-3", "C", 1))
	r.expectOffered("sticks", "usb:A", "usb:C")
	admin, stale := result("stick", "sticks", "usb:A"), r.claimStick("stale", "usb:A")
	admin.AdminAccess, stale.Uid = true, "earlier-uid"
	bad := map[string]*drav1.Claim{
		"is gone":                         r.claimStick("gone", "usb:B"),
		"no policy on this node serves":   r.claim("pool", result("stick", "other", "usb:A")),
		"no device of nodefit.io":         r.claim("foreign"), // The companion passes on no other driver's results.
		"has been replaced by one with":   stale,
		"asks for admin access":           r.claim("admin", admin),
		"has been deleted":                {Namespace: "default", Name: "deleted", Uid: "deleted-uid"},
		`"../../etc" is not a valid name`: r.claimStick("path", "usb:C"),
	}
	r.claims["path"].PodClaimName = "../../etc"
	claims := []*drav1.Claim{r.claimStick("good", "usb:A")}
	for _, claim := range bad {
		claims = append(claims, claim)
	}
	replies, err := r.prepareAll(r.context(), claims...)
	r.must(err)
	for reason, claim := range bad {
		if reply := replies[claim.GetUid()]; !strings.Contains(reply.GetError(), reason) || len(reply.GetDevices()) > 0 {
			t.Errorf("claim %s got %v, want a refusal with %q", claim.GetName(), reply, reason)
		}
	}
	r.expectFiles(cdiNames(replies["good-uid"]), "/dev/stick=/dev/ttyUSB0")
}

func TestACorruptLedgerIsSetAsideAndLosesNoHolder(t *testing.T) {
	t.Parallel()
	r, _ := newDRARig(t, sticksByDRA)
	names := r.runClaim(r.claimStick("first", "usb:A"))
	ledger := filepath.Join(r.state, "ledger.json")
	r.restart(func() { r.must(os.WriteFile(ledger, []byte(`{"version": 1, "data": {"holders": nu`), 0o600)) })
	r.refuse(r.claimStick("second", "usb:A"), "held by pod default/first-pod")
	r.expectFiles(names, "/dev/stick=/dev/ttyUSB0")
	r.must(os.Remove(ledger + ".corrupt"))
}

func TestALostClaimIsRestoredWithNoAPIServer(t *testing.T) {
	t.Parallel()
	r, _ := newDRARig(t, sticksByDRA)
	names := r.runClaim(r.claimStick("first", "usb:A"))
	r.setUnreadable("first")
	r.restart(r.loseLedger)
	r.refuse(r.claimStick("second", "usb:A"), "held by pod default/first-pod")
	r.expectFiles(names, "/dev/stick=/dev/ttyUSB0")
}

func TestALostClaimWhoseContainerHasYetToStartIsPreparedAgain(t *testing.T) {
	t.Parallel()
	r, _ := newDRARig(t, sticksByDRA)
	names := r.prepare(r.claimStick("first", "usb:A"))
	r.restart(r.loseLedger)
	r.expectFiles(names, "/dev/stick=/dev/ttyUSB0")
	r.refuse(r.claimStick("second", "usb:A"), "held by pod default/first-pod")
}

// The kubelet keeps the claim of a force-deleted pod prepared, and gives it to the next pod with no call.
func TestAClaimThatIsAllocatedAgainWhileItStaysPreparedGetsItsNewDevice(t *testing.T) {
	t.Parallel()
	r, _ := newDRARig(t, sticksByDRA)
	r.host.PlugUSB(fakehost.SerialStick("1-2", "B", 1))
	r.expectOffered("sticks", "usb:A", "usb:B")
	names := r.runClaim(r.claimStick("named", "usb:A"))

	claim := r.claimStick("named", "usb:B")
	r.reserve("named", "successor")
	r.must(r.record(claim, nil))
	r.expectFiles(names, "/dev/stick=/dev/ttyUSB1")

	other := r.claimStick("other", "usb:A")
	r.refuse(other, "held by pod default/named-pod")
	r.runtime.StopPod(podNamed("named-pod"))
	r.expectFiles(r.prepare(other), "/dev/stick=/dev/ttyUSB0")
	r.refuse(r.claimStick("third", "usb:B"), "held by pod default/successor")
}

func TestALostClaimThatHasLostADeviceKeepsItsDevicesAndNoOthers(t *testing.T) {
	t.Parallel()
	r, _ := newDRARig(t, sticksByDRA)
	b := r.host.PlugUSB(fakehost.SerialStick("1-2", "B", 1))
	r.host.PlugUSB(fakehost.SerialStick("1-3", "C", 2))
	r.report(func(got *nodefitv1.WatchDevicesResponse) bool { return len(got.GetResources()[0].GetDevices()) == 3 })
	first := r.claim("first", result("one", "sticks", "usb:A"), result("other", "sticks", "usb:B"))
	r.runClaim(first)
	r.restart(func() {
		r.loseLedger()
		r.host.Unplug(b)
	})
	second := r.claimStick("second", "usb:A")
	r.refuse(second, "held by pod default/first-pod, through claim first")
	r.prepare(r.claimStick("third", "usb:C"))
	r.runtime.StopPod(podNamed("first-pod"))
	r.unprepare(first)
	r.prepare(second)
}

func TestALostClaimKeepsItsDeviceFromARenamedPolicy(t *testing.T) {
	t.Parallel()
	r, _ := newDRARig(t, sticksByDRA)
	r.runClaim(r.claimStick("first", "usb:A"))
	r.restart(func() {
		r.host.Remove(cdiDir)
		r.must(os.RemoveAll(r.state))
		r.write("sticks.yaml", manifest("renamed", `{api: DRA, shares: 2, `+stickDevices+`}`))
	})
	r.refuse(r.claim("second", result("stick", "renamed", deviceid.Share("usb:A", 1))), "by pod default/first-pod, through claim first")
}

func TestAClaimThatIsLostWhileItsDeviceIsUnpluggedGetsItBack(t *testing.T) {
	t.Parallel()
	r, a := newDRARig(t, sticksByDRA)
	names := r.runClaim(r.claimStick("first", "usb:A"))
	r.restart(func() {
		r.loseLedger()
		r.host.Unplug(a)
	})
	r.expectHolders("first-pod/main")
	r.expectFiles(names)
	r.host.PlugUSB(fakehost.SerialStick("1-1", "A", 1))
	r.expectFiles(names, "/dev/stick=/dev/ttyUSB1")
}

func TestAClaimThatIsLostWithItsPolicyCanBeUnprepared(t *testing.T) {
	t.Parallel()
	r, _ := newDRARig(t, sticksByDRA)
	claim := r.claimStick("first", "usb:A")
	r.prepare(claim)
	r.stopCompanion()
	r.reboot(func() {
		r.host.Remove(cdiDir)
		r.must(os.RemoveAll(r.state))
		r.must(os.Remove(filepath.Join(r.policies, "sticks.yaml")))
	})
	r.register()
	r.unprepare(claim)
}

func TestUnprepareNeedsNoClaimNoCompanionAndNoPolicy(t *testing.T) {
	t.Parallel()
	r, _ := newDRARig(t, sticksByDRA)
	claim := r.claimStick("first", "usb:A")
	names := r.prepare(claim)

	r.restart(func() { r.must(os.Remove(filepath.Join(r.policies, "sticks.yaml"))) })
	r.expectFiles(names, "/dev/stick=/dev/ttyUSB0")
	r.report(func(got *nodefitv1.WatchDevicesResponse) bool {
		return len(got.GetWithdrawn()) == 1 && got.GetWithdrawn()[0].GetDra() && got.GetWithdrawn()[0].GetRegistered()
	})
	r.stopCompanion()
	r.refuse(r.claimStick("second", "usb:A"), "no companion answers")
	r.unprepare(&drav1.Claim{Namespace: "default", Name: "unknown", Uid: "unknown-uid"})
	r.unprepare(claim)
	r.equal(r.cdiSpecs())

	// The kubelet unprepares the refused claim too, however late. A reboot ends the driver.
	r.restart(func() {})
	r.unprepare(r.claimStick("second", "usb:A"))
	r.stopCompanion()
	r.reboot(func() { r.host.Remove(cdiDir) })
	if report := r.report(func(*nodefitv1.WatchDevicesResponse) bool { return true }); report.GetDraDriver() {
		t.Errorf("the report is %v", report)
	}
	r.equal(r.driverSockets())
}

func TestPrepareWaitsForACompanionThatIsRestarting(t *testing.T) {
	t.Parallel()
	r, _ := newDRARig(t, sticksByDRA)
	r.stopCompanion()
	claim, done := r.claimStick("first", "usb:A"), make(chan []string)
	go func() {
		replies, _ := r.prepareAll(r.context(), claim)
		done <- cdiNames(replies[claim.GetUid()])
	}()
	r.startCompanion()
	r.expectFiles(<-done, "/dev/stick=/dev/ttyUSB0")
}

// A kubelet closes a connection that has been idle for 30 minutes, and makes a new one without registering again.
func TestPrepareWorksOnANewConnection(t *testing.T) {
	t.Parallel()
	r, _ := newDRARig(t, sticksByDRA)
	r.awaitResource("sticks", (*nodefitv1.Resource).GetRegistered)
	r.must(r.driver.Close())
	r.awaitResource("sticks", func(got *nodefitv1.Resource) bool { return !got.GetRegistered() })
	r.driver = r.dial(r.driverSockets()[0])
	r.expectFiles(r.prepare(r.claimStick("first", "usb:A")), "/dev/stick=/dev/ttyUSB0")
	r.awaitResource("sticks", (*nodefitv1.Resource).GetRegistered)
}

func TestADeletedDriverSocketIsReplaced(t *testing.T) {
	t.Parallel()
	r, _ := newDRARig(t, sticksByDRA)
	r.must(os.Remove(r.driverSockets()[0]))
	r.register()
	r.expectFiles(r.prepare(r.claimStick("first", "usb:A")), "/dev/stick=/dev/ttyUSB0")
}

func TestTheKubeletIsToldTheHealthOfClaimedDevices(t *testing.T) {
	t.Parallel()
	r, a := newDRARig(t, sticksByDRA)
	r.prepare(r.claimStick("first", "usb:A"))
	stream, err := healthv1.NewDRAResourceHealthClient(r.driver).NodeWatchResources(r.context(), &healthv1.NodeWatchResourcesRequest{})
	r.must(err)
	expect := func(want healthv1.HealthStatus) {
		t.Helper()
		awaitMessage(r.rig, stream, func(got *healthv1.NodeWatchResourcesResponse) bool {
			devices := got.GetDevices()
			return len(devices) == 1 && devices[0].GetHealth() == want &&
				devices[0].GetDevice().GetPoolName() == "node/sticks.nodefit.io" && devices[0].GetDevice().GetDeviceName() == deviceid.DRAName("usb:A", 0)
		})
	}
	expect(healthv1.HealthStatus_HEALTHY)
	r.host.Unplug(a)
	expect(healthv1.HealthStatus_UNHEALTHY)
	r.expectOffered("sticks")
	r.host.PlugUSB(fakehost.SerialStick("1-1", "A", 0))
	expect(healthv1.HealthStatus_HEALTHY)
}

func TestEachRequestGetsItsOwnFilesVariablesAndMetadata(t *testing.T) {
	t.Parallel()
	r := withDRA(newRig(t))
	r.host = fakehost.Server(t, 1)
	r.policy("vfio", `{api: DRA, devices: [{pci: {drivers: [vfio-pci]}}]}`)
	r.start()
	r.startCompanion()
	r.register()
	claim := r.claim("vm", result("pair/fast", "vfio", "0000:10:09.0"), result("pair/fast", "vfio", "0000:10:09.1"), result("single", "vfio", "0000:10:09.2"))
	r.claims["vm"].PodClaimName = "nics"
	replies, err := r.prepareAll(r.context(), claim)
	r.must(err)
	names := map[string][]string{}
	for _, d := range replies["vm-uid"].GetDevices() {
		request := strings.Join(d.GetRequestNames(), ",")
		names[request] = append(names[request], d.GetCdiDeviceIds()...)
	}
	const vfio = "/dev/vfio/vfio=/dev/vfio/vfio"
	pair := r.expectFiles(names["pair"], vfio, "/dev/vfio/1065=/dev/vfio/1065", "/dev/vfio/1066=/dev/vfio/1066")
	if env := strings.Join(pair.env, "\n") + "\n"; !strings.Contains(env, "PCI_RESOURCE_NODEFIT_IO_VFIO=0000:10:09.0,0000:10:09.1\n") {
		t.Errorf("the variables are %s", env)
	}

	mount := r.expectFiles(names["single"], vfio, "/dev/vfio/1067=/dev/vfio/1067").mounts[0]
	r.equal([]string{mount.ContainerPath, mount.Options[len(mount.Options)-1]},
		"/var/run/kubernetes.io/dra-device-attributes/resourceclaimtemplates/nics/single/nodefit.io-metadata.json", "ro")
	content, err := os.ReadFile(mount.HostPath)
	r.must(err)
	var metadata struct {
		Kind, PodClaimName string
		Requests           []struct {
			Name    string
			Devices []struct {
				Attributes map[string]struct{ String string }
			}
		}
	}
	r.must(json.Unmarshal(content, &metadata))
	request := metadata.Requests[0]
	r.equal([]string{metadata.Kind, metadata.PodClaimName, request.Name, request.Devices[0].Attributes["resource.kubernetes.io/pciBusID"].String},
		"DeviceMetadata", "nics", "single", "0000:10:09.2")
}

func TestAttributes(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.host = fakehost.Server(t, 2)
	r.host.PlugUSB(fakehost.SerialStick("1-1", strings.Repeat("9", 100), 0))
	r.host.Mounts()
	r.host.AddDisk(fakehost.PCIPath("0000:03:00.0"), fakehost.Disk{Index: 1, WWID: "naa.5", Serial: "S1", Model: "Spinner", Bytes: 1 << 40})
	r.policy("sticks", sticksByDRA)
	r.policy("vfs", `{api: DRA, devices: [{pci: {addresses: ["0000:11:01.0"]}}]}`)
	r.policy("disks", `{api: DRA, devices: [{block: {serials: [S1]}}]}`)
	r.start()
	const located = " dra.net/numaNode=8 resource.kubernetes.io/numaNode=8 resource.kubernetes.io/pcieRoot=pci0000:"
	for name, attributes := range map[string]string{
		"sticks": "bus=usb vendor=10c4 product=ea60 class=ff port=1-1 serial=" + deviceid.Attribute(strings.Repeat("9", 100)),
		"vfs": "bus=pci vendor=8086 product=1889 class=020000 driver=iavf physicalFunction=0000:11:00.0 resource.kubernetes.io/pciBusID=0000:11:01.0 " +
			"k8s.cni.cncf.io/resourceName=nodefit.io/vfs k8s.cni.cncf.io/deviceID=0000:11:01.0" + located + "11",
		"disks": "bus=block serial=S1 model=Spinner size=1099511627776" + located + "03",
	} {
		d := r.awaitResource(name, func(got *nodefitv1.Resource) bool { return len(got.GetDevices()) == 1 }).GetDevices()[0]
		want, got := map[string]string{"id": d.GetId(), "policy": name, "resource": "nodefit.io/" + name}, d.GetAttributes().GetTexts()
		want["productName"] = map[string]string{"sticks": "A made-up device", "disks": "Spinner"}[name]
		for pair := range strings.FieldsSeq(attributes) {
			key, value, _ := strings.Cut(pair, "=")
			want[key] = value
		}
		for key, number := range d.GetAttributes().GetNumbers() {
			got[key] = fmt.Sprint(number)
		}
		if size := d.GetAttributes().GetSizeBytes(); size > 0 {
			got["size"] = fmt.Sprint(size)
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("%s, -want +got:\n%s", name, diff)
		}
	}
}
