package cli_test

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodefit/nodefit/api/v1alpha1"
	"github.com/nodefit/nodefit/controller/cli"
	"github.com/nodefit/nodefit/internal/testing/rig"
	"github.com/nodefit/nodefit/mocks/fakehost"
)

func TestHardwareAndCordon(t *testing.T) {
	t.Parallel()
	r, host := rig.New(t), fakehost.MiniPC(t)
	host.File(host.PlugUSB(fakehost.SerialStick("1-1", "A", 0))+"/product", "Dongle\x1b[2J")
	r.AddNode("n1", nil)
	startMachine(r, "n1", host)
	r.ApplyYAML(`{apiVersion: nodefit.io/v1alpha1, kind: DevicePolicy, metadata: {name: tty}, spec: {devices: [{paths: [{path: /dev/ttyUSB*}]}]}}`)
	row := func(line, id string) string {
		for row := range strings.SplitSeq(on(r, line).columns(), "\n") {
			if strings.Contains(row, " | "+id+" | ") {
				return row
			}
		}
		return "no row"
	}
	awaitRow := func(line, id, want string) {
		t.Helper()
		rig.Await(r, want, func() string { return row(line, id) })
	}
	const stick = `n1 | usb:A | Dongle\x1b[2J | 10c4:ea60 | A | - | tty | - | `
	awaitRow("hardware", "usb:A", stick+"Served")
	awaitRow("hardware n1 --unused", "0000:00:02.0", "n1 | 0000:00:02.0 | - | 8086:46d1 | - | i915 | - | - | Not served")
	awaitRow("hardware", "0000:00:00.0", "no row")
	awaitRow("hardware --unused", "0000:01:00.0", "no row")
	if uplink := row("hardware", "0000:01:00.0"); !strings.Contains(uplink, "Host: ") {
		t.Errorf("the uplink's row is %s", uplink)
	}

	on(r, "cordon n1 usb:B --reason flaky").fails(`has no hardware with the ID "usb:B"`)
	on(r, "cordon n1 usb:A --reason "+strings.Repeat("x", 300)).fails("1 to 256 bytes")
	on(r, "cordon n1 usb:A/1.0-ttyUSB0 --reason flaky").prints("usb:A cordoned on n1")
	awaitRow("hardware", "usb:A", stick+"Cordoned: flaky")
	awaitRow("devices", "usb:A/1.0-ttyUSB0", `n1 | nodefit.io/tty | usb:A/1.0-ttyUSB0 | 0/1 | - | Unhealthy: is cordoned: flaky | Dongle\x1b[2J`)
	other := file(t, `{apiVersion: nodefit.io/v1alpha1, kind: DevicePolicy, metadata: {name: usb}, spec: {priority: 1, devices: [{usb: {serials: [A]}}]}}`)
	for line, want := range map[string]string{"doctor": "usb:A is cordoned: flaky", "plan -f " + other: "+device nodefit.io/usb usb:A: unhealthy: is cordoned: flaky"} {
		if got := on(r, line).stdout; !strings.Contains(got, want) {
			t.Errorf("%s lacks %q:\n%s", line, want, got)
		}
	}
	run(t, "", "__complete", "uncordon", "--kubeconfig="+r.Server.Kubeconfig, "n1", "").prints("usb:A\tDongle\\x1b[2J\n:4")
	on(r, "uncordon n1 0000:00:02.0").fails(`the cordons of node n1 are ["usb:A"]`)
	if got := fmt.Sprint(jsonOf[map[string]any](r, "uncordon n1 usb:A")); got != "map[hardware:[usb:A] node:n1]" {
		t.Errorf("uncordon gives %s", got)
	}
	awaitRow("hardware", "usb:A", stick+"Served")

	lastRow := watchHardware(r)
	rig.Await(r, true, func() bool { return lastRow() != "" })
	plugged := host.PlugUSB(fakehost.SerialStick("1-2", "B", 1))
	rig.Await(r, "n1 | usb:B | A made-up device | 10c4:ea60 | B | - | tty | - | Served", lastRow)
	host.Unplug(plugged)
	rig.Await(r, true, func() bool { return strings.HasPrefix(lastRow(), "n1 | usb:B") && strings.HasSuffix(lastRow(), "Gone") })
}

func TestCordonRefusesAnIDThatStandsForDifferentHardware(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	r.AddNode("n1", nil)
	r.ApplyYAML(`{apiVersion: nodefit.io/v1alpha1, kind: NodeDevices, metadata: {name: n1}, status: {holdersKnown: true, resources: [
	  {name: x.io/a, policy: a, registered: true, devices: [{id: all, shares: 1, healthy: true, hardware: ["usb:A"]}]},
	  {name: x.io/b, policy: b, registered: true, devices: [{id: all, shares: 1, healthy: true, hardware: ["usb:B"]}]}]}}`)
	on(r, "cordon n1 all --reason flaky").fails(`"all" is ["usb:A"] under one policy and ["usb:B"] under another`)
	on(r, "cordon n1 usb:B --reason flaky").prints("usb:B cordoned on n1")
}

// onWrite passes each piece of output to a function.
type onWrite func(text string)

func (f onWrite) Write(p []byte) (int, error) {
	f(string(p))
	return len(p), nil
}

func TestWatchSeesAReportThatIsDeletedBeforeItsRequest(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	r.AddNode("n1", nil)
	r.ApplyYAML(`{apiVersion: nodefit.io/v1alpha1, kind: NodeDevices, metadata: {name: n1},
	  status: {holdersKnown: true, hardware: [{id: "usb:A", bus: usb}]}}`)
	ctx, stop := context.WithTimeout(r.Context(), time.Minute)
	defer stop()
	printed := ""
	output := onWrite(func(text string) {
		if printed == "" { // The first table comes before the first watch request.
			r.Must(r.Delete(ctx, &v1alpha1.NodeDevices{ObjectMeta: metav1.ObjectMeta{Name: "n1"}}))
		}
		if printed += text; strings.Contains(printed, "Gone") {
			stop()
		}
	})
	r.Must(cli.Reading(nil)(ctx, []string{"hardware", "--watch", "--kubeconfig=" + r.Server.Kubeconfig}, output, io.Discard))
	if !strings.Contains(printed, "Gone") {
		t.Errorf("it printed:\n%s", printed)
	}
}

// watchHardware runs hardware --watch until the test ends.
func watchHardware(r *rig.Rig) (lastRow func() string) {
	output, err := os.Create(filepath.Join(r.TempDir(), "output"))
	r.Must(err)
	ctx, stop := context.WithCancel(r.Context())
	done := make(chan error)
	go func() {
		done <- cli.Reading(nil)(ctx, []string{"hardware", "--watch", "--kubeconfig=" + r.Server.Kubeconfig}, output, io.Discard)
	}()
	r.Cleanup(func() {
		stop()
		r.Must(<-done)
		r.Must(output.Close())
	})
	return func() string {
		content, err := os.ReadFile(output.Name())
		r.Must(err)
		rows := result{stdout: string(content)}.columns()
		return rows[strings.LastIndex(rows, "\n")+1:]
	}
}
