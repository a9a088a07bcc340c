package ledger_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nodefit/nodefit/plugin/internal/checkpoint"
	"github.com/nodefit/nodefit/plugin/internal/cri"
	"github.com/nodefit/nodefit/plugin/internal/ledger"
	"github.com/nodefit/nodefit/plugin/internal/testing/fakenode"
)

// renamed returns a node on which a pod runs with stick A, under a policy that another has since replaced. The stick is
// offered again once the pod holds it no more.
func renamed(t *testing.T) (*fakenode.Node, *fakenode.Pod) {
	t.Helper()
	n := fakenode.New(t, "old", fixed)
	plug(n, "1-1", "A", 0)
	holder := n.Run("holder", "old", "usb:A")
	n.Edit("new", fixed)
	expectHeld(t, n, true)
	return n, holder
}

func expectHeld(t *testing.T, n *fakenode.Node, want bool) {
	t.Helper()
	n.Sync()
	n.Now = n.Now.Add(2 * ledger.AdmissionTime)
	if resources := n.Sync(); n.Offers("new", "usb:A") == want {
		t.Errorf("held is %v, with %q", !want, fakenode.Describe(resources))
	}
}

func TestWhatEndsAHolder(t *testing.T) {
	type (
		node = *fakenode.Node
		pod  = *fakenode.Pod
	)
	for name, c := range map[string]struct {
		change func(node, pod)
		held   bool
	}{
		"its container exits":                     {func(_ node, p pod) { p.Exit() }, true},
		"it completes":                            {func(_ node, p pod) { p.Stop() }, false},
		"it is deleted, and its entry stays":      {func(_ node, p pod) { p.Delete() }, false},
		"the kubelet forgets it while it runs":    {func(_ node, p pod) { p.Forget() }, true},
		"the kubelet forgets it, and it exits":    {func(_ node, p pod) { p.Forget(); p.Exit() }, false},
		"a reboot":                                {func(n node, _ pod) { n.Reboot() }, true},
		"a reboot, and the runtime has lost it":   {func(n node, p pod) { n.Reboot(); p.HasSandbox = false }, true},
		"a reboot, and the runtime is not up":     {func(n node, _ pod) { n.Reboot(); n.RuntimeDown = true }, true},
		"it is deleted during a reboot":           {func(n node, p pod) { n.Reboot(); p.Delete() }, false},
		"it had completed before a reboot":        {func(n node, p pod) { p.Stop(); n.Sync(); n.Reboot() }, false},
		"it is deleted while the runtime is down": {func(n node, p pod) { n.RuntimeDown = true; p.Delete(); p.Forget() }, true},
		"the plugin starts with no runtime":       {func(n node, p pod) { n.RuntimeDown = true; n.Restart(); p.Forget() }, true},
		"the checkpoint cannot be read":           {func(n node, p pod) { n.Kubelet = checkpoint.State{}; p.Exit() }, true},
		"the ledger is lost":                      {func(n node, p pod) { n.LoseLedger(); p.Exit() }, true},
		"the ledger is lost in a reboot":          {func(n node, _ pod) { n.Reboot(); n.LoseLedger() }, true},
		"the ledger is lost after it completed":   {func(n node, p pod) { p.Stop(); n.LoseLedger() }, false},
		"the ledger is lost after it was deleted": {func(n node, p pod) { p.Delete(); n.LoseLedger() }, false},
		"the checkpoint is lost":                  {func(n node, _ pod) { n.LoseCheckpoint() }, true},
		"both are lost":                           {func(n node, _ pod) { n.LoseLedger(); n.LoseCheckpoint() }, true},
	} {
		t.Run(name, func(t *testing.T) {
			n, holder := renamed(t)
			c.change(n, holder)
			expectHeld(t, n, c.held)

			n.RuntimeDown = false
			holder.Delete()
			n.LoseCheckpoint()
			expectHeld(t, n, false)
			if len(n.Ledger.Holders) > 0 {
				t.Errorf("the ledger still has %+v", n.Ledger.Holders)
			}
		})
	}
}

// restartSandbox has the plugin see the new sandbox before the container starts, as the kubelet's next attempt would.
func restartSandbox(n *fakenode.Node, p *fakenode.Pod) {
	p.Ready = true
	n.Sync()
}

func TestAPodWhoseSandboxRestartsHoldsAgain(t *testing.T) {
	n, holder := renamed(t)
	holder.Stop()
	expectHeld(t, n, false)
	restartSandbox(n, holder)
	expectHeld(t, n, true)
	holder.MustStart()
	holder.Has("z=188:0")
}

func TestAPodWhoseSandboxRestartsWaitsForWhoeverGotItsHardwareMeanwhile(t *testing.T) {
	eachWay(t, func(t *testing.T, n *fakenode.Node) {
		n.Edit("old", fixed)
		plug(n, "1-1", "A", 0)
		first := n.Run("first", "old", "usb:A")
		n.Edit("new", fixed)
		first.Stop()
		second := n.Run("second", "new", "usb:A")
		restartSandbox(n, first)
		cannotStart(t, first)
		n.Edit("old", fixed)
		n.Sync()
		cannotStart(t, first)
		second.MustStart()
		second.Has("z=188:0")

		second.Delete()
		n.Sync()
		first.MustStart()
		first.Has("z=188:0")
	})
}

func TestALostLedgerIsRebuiltFromReceipts(t *testing.T) {
	eachWay(t, func(_ *testing.T, n *fakenode.Node) {
		n.Edit("old", fixed)
		stick := plug(n, "1-1", "A", 0)
		holder := n.Run("holder", "old", "usb:A")
		n.Edit("new", fakenode.TTYs)
		n.LoseLedger()
		n.Unplug(stick)
		plug(n, "1-1", "B", 0)
		plug(n, "1-2", "A", 1)
		n.After(0, "new: usb:A/1.0-ttyUSB0 = ttyUSB1 ! is still held as nodefit.io/old, with the ID usb:A, by pod ns/holder",
			"new: usb:B/1.0-ttyUSB0 = ttyUSB0 ! has the device number...", "old: usb:A = ! is now served as nodefit.io/new")
		holder.MustStart()
		holder.Has("z=188:1")
	})
}

func TestAPathThatARestartAddedIsStillThePluginsAfterTheLedgerIsLost(t *testing.T) {
	n := fakenode.New(t, "p", fakenode.AnyStick)
	n.CDI, n.Live = true, true
	stick := plug(n, "1-1", "A", 0)
	holder := n.Run("holder", "p", "usb:A")
	n.Unplug(stick)
	plug(n, "1-1", "A", 1)
	n.Sync()
	holder.MustStart()
	n.Unplug(stick)
	plug(n, "1-1", "B", 1)
	n.LoseLedger()
	n.After(0, "p: usb:A = ! is gone", "p: usb:B = ttyUSB1")
	holder.Has()
}

func TestAShareThatTheKubeletHasForgottenIsWithheldWhileItsContainerRuns(t *testing.T) {
	n := fakenode.New(t, "p", "shares: 2\n"+fixed)
	plug(n, "1-1", "A", 0)
	holder := n.Run("holder", "p", "usb:A::1")
	n.LoseLedger()
	n.LoseCheckpoint()
	r := n.After(0, "p: usb:A = ttyUSB0>z", "p: # usb:A is still in use by pod ns/holder, although the kubelet has released it")[0]
	want := map[int]string{1: "pod ns/holder"}
	if d := r.Devices[0]; !maps.Equal(d.Withheld, want) || !maps.Equal(d.Running, want) {
		t.Errorf("the device has %+v", d.Usage)
	}
	if _, _, err := ledger.Allocate(&r, []string{"usb:A::1"}, n.Now); err == nil {
		t.Error("the share was granted")
	}
	holder.Exit()
	if d := n.After(0, "p: usb:A = ttyUSB0>z")[0].Devices[0]; len(d.Withheld)+len(d.Running) > 0 {
		t.Errorf("the device still has %+v", d.Usage)
	}
}

func TestAnAllocationThatTheKubeletNeverRecordsLapses(t *testing.T) {
	n := fakenode.New(t, "old", fixed)
	plug(n, "1-1", "A", 0)
	n.Sync()
	n.Admit("refused", "old", "usb:A").Forget()
	n.Admit("refused-too", "old", "usb:A").Forget()
	n.Edit("new", fixed)
	n.After(0, "new: usb:A = ttyUSB0>z ! is still held as nodefit.io/old, with the ID usb:A, by a pod", "old: ...")
	if len(n.Ledger.Holders) != 1 || !n.Ledger.Unsettled(n.Now) {
		t.Errorf("the holders are %+v, and unsettled is %v", n.Ledger.Holders, n.Ledger.Unsettled(n.Now))
	}
	n.After(ledger.AdmissionTime+time.Second, "new: usb:A = ttyUSB0>z")
	if n.Ledger.Unsettled(n.Now) {
		t.Error("time could still change something")
	}
}

func TestAPodThatIsSlowToStartHolds(t *testing.T) {
	n := fakenode.New(t, "old", fixed)
	plug(n, "1-1", "A", 0)
	n.Sync()
	holder := n.Admit("holder", "old", "usb:A")
	n.Edit("new", fixed)
	expectHeld(t, n, true)
	if starting := n.Ledger.Starting(&cri.Snapshot{}); !slices.Equal(starting, []string{"holder"}) {
		t.Errorf("the pods that have yet to start are %q", starting)
	}
	holder.Delete()
	expectHeld(t, n, false)
}

func TestAnInitContainerPassesItsShareOn(t *testing.T) {
	n := fakenode.New(t, "p", fixed)
	plug(n, "1-1", "A", 0)
	n.Sync()
	pod := n.AddPod("pod")
	pod.Allocate("init", "p", "usb:A")
	pod.Allocate("main", "p", "usb:A")
	pod.MustStart()
	n.After(0, "p: usb:A = ttyUSB0>z")
	var got []string
	for _, user := range pod.Users() {
		got = append(got, fmt.Sprint(user.Container, "=", user.Shares))
	}
	if conflict := n.Outcome.Reports[fakenode.Ref("p", "usb:A")].Conflict; conflict || !slices.Equal(got, []string{"init=0", "main=1"}) {
		t.Errorf("the users are %q, and conflict is %v", got, conflict)
	}
}

func TestAStaleEntryDoesNotDisturbTheNextHolder(t *testing.T) {
	for _, loseLedger := range []bool{false, true} {
		n := fakenode.New(t, "p", fixed)
		plug(n, "1-1", "A", 0)
		n.Run("first", "p", "usb:A").Delete()
		n.Run("second", "p", "usb:A")
		if loseLedger {
			n.LoseLedger()
		}
		n.After(time.Minute, "p: usb:A = ttyUSB0>z")
		if len(n.Outcome.Deliveries) != 1 {
			t.Errorf("the holders are %+v", n.Ledger.Holders)
		}
		if r := n.Outcome.Reports[fakenode.Ref("p", "usb:A")]; r.Conflict || len(r.Users) != 1 || r.Users[0].Pod.Name != "second" {
			t.Errorf("the report is %+v", r)
		}
	}
}

func TestACopiedOrDamagedReceiptGivesAPodNothing(t *testing.T) {
	n := fakenode.New(t, "p", fixed, "q", "api: DRA\n"+fakenode.Glob("/dev/tpm0"))
	n.Live = true
	plug(n, "1-1", "A", 0)
	n.Char("/dev/tpm0", 10, 224)
	holder := n.Run("holder", "p", "usb:A")
	claimant := n.RunClaim("claimant", fakenode.Claim("claim", "tpm", "q", "/dev/tpm0"))
	for _, p := range []*fakenode.Pod{holder, claimant} {
		p.Delete()
		p.Forget()
	}
	receipt, plugin := holder.Holder.Receipt(), n.Writer.Plugin
	for name, annotations := range map[string]map[string]string{
		"another-installation": {ledger.Plugin{StateDir: "/elsewhere"}.Annotation("nodefit.io/p"): receipt},
		"cut-short":            {plugin.Annotation("nodefit.io/p"): receipt[:len(receipt)/2]},
		"path-as-token":        {plugin.Annotation("nodefit.io/p"): strings.Replace(receipt, holder.Holder.Token, "../x", 1)},
		"no-shares":            {plugin.Annotation("nodefit.io/p"): strings.Replace(receipt, `"numbers":[0]`, `"numbers":[]`, 1)},
	} {
		p := n.AddPod(name)
		p.Annotations = annotations
		p.MustStart()
		p.Container.Env[claimant.Holder.Variable()] = claimant.Holder.Receipt() // A pod may set any variable.
	}
	n.After(0, "p: usb:A = ttyUSB0>z", "q: tpm0 = tpm0")
	if len(n.Ledger.Holders)+len(n.Outcome.Targets) > 0 {
		t.Errorf("there are the holders %+v and the targets %+v", n.Ledger.Holders, n.Outcome.Targets)
	}
}
