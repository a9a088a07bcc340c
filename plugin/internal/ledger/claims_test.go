package ledger_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/nodefit/nodefit/api/policy"
	"github.com/nodefit/nodefit/internal/testing/testenv"
	"github.com/nodefit/nodefit/plugin/internal/ledger"
	"github.com/nodefit/nodefit/plugin/internal/testing/fakenode"
)

const dra = "api: DRA\n"

func claimOf(name, id string) *ledger.Allocation { return fakenode.Claim(name, "stick", "p", id) }

// withSticks returns a node that serves the sticks A and B through DRA.
func withSticks(t *testing.T) (n *fakenode.Node, a string) {
	t.Helper()
	n = fakenode.New(t, "p", dra+fixed)
	a = plug(n, "1-1", "A", 0)
	plug(n, "1-2", "B", 1)
	n.Sync()
	return n, a
}

func expectWait(t *testing.T, err error, want string) {
	t.Helper()
	if !errors.As(err, &ledger.HeldError{}) || !strings.Contains(err.Error(), want) {
		t.Errorf("the claim gets %v, want it to wait with %q", err, want)
	}
}

func TestAClaimWaitsForTheOneThatHasItsDevice(t *testing.T) {
	n, _ := withSticks(t)
	first := n.RunClaim("first", claimOf("one", "usb:A"))
	second := n.AddPod("second")
	expectWait(t, second.Prepare(claimOf("two", "usb:A")), "is held by pod ns/first, through claim one")

	first.Stop() // The kubelet has yet to unprepare its claim, which yields.
	n.Sync()
	testenv.Require(t, second.Prepare(claimOf("two", "usb:A")))
	second.MustStart()
	second.Has("z=188:0")
	n.Sync()
	cannotStart(t, first)
}

func TestAReallocatedClaimGetsItsNewDeviceWhileItsOldPodKeepsTheOld(t *testing.T) {
	n, _ := withSticks(t)
	n.Live = true
	first := n.RunClaim("first", claimOf("named", "usb:A"))
	second := n.RunClaim("second", claimOf("named", "usb:B"))
	for i := range 20 { // The runtime lists its pods in no order.
		if i > 0 {
			n.LoseLedger()
			n.Sync()
		}
		first.Has("z=188:0")
		second.MustStart()
		second.Has("z=188:1")
	}
	third := n.AddPod("third")
	expectWait(t, third.Prepare(claimOf("other", "usb:A")), "pod ns/first")
	first.Delete()
	n.Sync()
	testenv.Require(t, third.Prepare(claimOf("other", "usb:A")))
}

func TestAClaimKeepsWhatItWasGivenUntilAReboot(t *testing.T) {
	n, _ := withSticks(t)
	claim := claimOf("claim", "usb:A")
	first := n.RunClaim("first", claim)
	n.Edit("p", dra+strings.Replace(fixed, "/dev/z", "/dev/new", 1))
	second := n.RunClaim("second", claim)
	second.Has("z=188:0")
	if report := n.Outcome.Reports[fakenode.Ref("p", "usb:A")]; report.Conflict || len(report.Users) != 2 || second.Holder.Token != first.Holder.Token {
		t.Errorf("two pods with one claim are reported as %+v", report)
	}

	n.Reboot()
	n.Sync()
	testenv.Require(t, first.Prepare(claim))
	first.MustStart()
	first.Has("new=188:0")
}

func TestAClaimMayBePreparedAgainBeforeTheNextSync(t *testing.T) {
	n, _ := withSticks(t)
	first, second := n.AddPod("first"), n.AddPod("second")
	testenv.Require(t, first.Prepare(claimOf("claim", "usb:A")))
	testenv.Require(t, second.Prepare(claimOf("claim", "usb:A")))
	n.Sync()
	for _, p := range []*fakenode.Pod{first, second} {
		p.MustStart()
		p.Has("z=188:0")
	}
}

func TestAfterARebootAClaimOutlivesItsPolicyButWaitsForItsHardware(t *testing.T) {
	n, a := withSticks(t)
	claim := claimOf("claim", "usb:A")
	holder := n.RunClaim("holder", claim)
	n.Edit()
	n.Reboot()
	n.Unplug(a)
	n.Sync()
	var gone ledger.GoneError
	if err := holder.Prepare(claim); !errors.As(err, &gone) || gone.Device != fakenode.Ref("p", "usb:A") {
		t.Errorf("with its stick away, the claim gets %v", err)
	}
	plug(n, "1-3", "A", 2)
	n.Sync()
	testenv.Require(t, holder.Prepare(claim))
	holder.MustStart()
	holder.Has("z=188:2")
}

func TestWhyAClaimIsRefused(t *testing.T) {
	for want, change := range map[string]func(n *fakenode.Node, stick string){
		"no policy on this node serves the pool": func(n *fakenode.Node, _ string) { n.Edit() },
		"is no longer served through DRA":        func(n *fakenode.Node, _ string) { n.Edit("p", fixed) },
		"does not allow the namespace ns":        func(n *fakenode.Node, _ string) { n.Edit("p", "namespaces: [media]\n"+dra+fixed) },
		"device usb:A of nodefit.io/p is gone":   func(n *fakenode.Node, stick string) { n.Unplug(stick) },
		"is still held by pod ns/through-a-plugin": func(n *fakenode.Node, _ string) {
			n.Edit("p", fixed)
			n.Run("through-a-plugin", "p", "usb:A")
			n.Edit("p", dra+fixed)
		},
	} {
		t.Run(want, func(t *testing.T) {
			n, a := withSticks(t)
			change(n, a)
			n.Sync()
			if err := n.AddPod("pod").Prepare(claimOf("claim", "usb:A")); err == nil || !strings.Contains(err.Error(), want) || n.Ledger.HasClaims() {
				t.Errorf("the claim gets %v, and the holders are %+v", err, n.Ledger.Holders)
			}
		})
	}
}

func TestALostClaimIsRebuiltFromItsContainer(t *testing.T) {
	n, _ := withSticks(t)
	holder := n.RunClaim("holder", claimOf("claim", "usb:A"))
	holder.Exit()
	n.LoseLedger()
	n.Sync()
	holder.MustStart()
	holder.Has("z=188:0")

	n.LoseLedger()
	n.LoseCheckpoint()
	n.Sync()
	other := n.AddPod("other")
	expectWait(t, other.Prepare(claimOf("two", "usb:A")), "pod ns/holder")
	holder.Delete()
	n.Sync()
	testenv.Require(t, other.Prepare(claimOf("two", "usb:A")))
}

func TestAClaimThatNoKubeletWillUnprepareIsReleased(t *testing.T) {
	n, _ := withSticks(t)
	holder := n.RunClaim("holder", claimOf("claim", "usb:A"))
	n.Kubelet.Claims = nil
	if n.Sync(); len(n.Ledger.Prepared("claim")) != 1 {
		t.Error("it was released while its pod runs")
	}
	holder.Delete()
	n.Sync()
	if n.Sync(); n.Ledger.HasClaims() {
		t.Errorf("the holders are still %+v", n.Ledger.Holders)
	}
}

func TestAClaimThatTheKubeletDropsUnderItsPodIsPreparedAgain(t *testing.T) {
	for name, policies := range map[string][]string{"served": {"p", dra + fixed}, "through the other API": {"p", fixed}, "withdrawn": nil} {
		t.Run(name, func(t *testing.T) {
			n, _ := withSticks(t)
			claim := claimOf("named", "usb:A")
			first := n.RunClaim("first", claim)
			first.Forget()
			n.Edit(policies...)
			n.Sync()

			claim.Pods = []ledger.Pod{{UID: first.Name}}
			second := n.RunClaim("second", claim)
			first.MustStart()
			first.Has("z=188:0")
			second.Has("z=188:0")
			if len(n.Ledger.Holders) != 1 || len(n.Ledger.Prepared("named")) != 1 {
				t.Errorf("the holders are %+v", n.Ledger.Holders)
			}
		})
	}
}

func TestADroppedClaimIsNotPreparedAgainInAForbiddenNamespace(t *testing.T) {
	n, _ := withSticks(t)
	claim := claimOf("named", "usb:A")
	n.RunClaim("first", claim).Forget()
	n.Restrictions = map[string]policy.Restrictions{"nodefit.io/p": {{Policy: "p", Namespaces: []string{"other"}}}}
	n.Sync()

	claim.Pods = []ledger.Pod{{UID: "first"}}
	err := n.AddPod("second").Prepare(claim)
	if _, forbidden := errors.AsType[ledger.ForbiddenError](err); !forbidden {
		t.Errorf("the claim gets %v", err)
	}
}

func TestAClaimWaitsForItsOwnForceDeletedPod(t *testing.T) {
	n, _ := withSticks(t)
	n.RunClaim("first", claimOf("named", "usb:A")).Forget()
	n.Sync()
	expectWait(t, n.AddPod("second").Prepare(claimOf("named", "usb:A")), "pod ns/first")
}

func TestAChangeFromDRAWaitsOnlyForHoldersOfTheExtendedResource(t *testing.T) {
	for request, waits := range map[string]bool{"container-0-request-0": true, "stick": false} {
		n, _ := withSticks(t)
		holder := n.RunClaim("holder", fakenode.Claim("claim", request, "p", "usb:A"))
		n.Edit("p", fixed)
		_, notes := n.Ledger.DeferAPIChanges(n.Policies)
		if r := n.Sync()[0]; r.IsDRA() != waits || strings.Contains(notes[r.Name], "until pod ns/holder") != waits || n.Policies[0].Spec.API != "" {
			t.Errorf("%s: DRA is %v, with the notes %q", request, r.IsDRA(), notes)
		}
		if withheld := n.Device("p", "usb:A").Withheld[0] != ""; withheld == waits {
			t.Errorf("%s: withheld is %v", request, withheld)
		}
		holder.Delete()
		holder.Forget()
		if r := n.Sync()[0]; r.IsDRA() || r.Devices[0].Withheld != nil {
			t.Errorf("%s: once the holder has gone, there is %+v", request, r)
		}
	}
}
