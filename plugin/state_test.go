package plugin_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/nodefit/nodefit/internal/testing/testenv"
	"github.com/nodefit/nodefit/mocks/fakehost"
)

func TestHeldHardwareIsNotOfferedAgainWhenTheLedgerIsLost(t *testing.T) {
	t.Parallel()
	const (
		usb  = `{"devices": [{"usb": {"vendors": ["10c4"]}}]}`
		glob = `{"devices": [{"paths": [{"path": "/dev/ttyUSB*"}]}]}`
	)
	for _, tc := range []struct {
		name, spec string
		// The kubelet has given out this ID of this resource, and "new" now serves the hardware as id.
		resource, held, id string
	}{
		{"moved", usb, "old", "usb:A", "usb:A"},
		{"moved to a glob", glob, "old", "usb:A", "usb:A/1.0-ttyUSB0"},
		{"moved from a glob", usb, "old", "usb:A/1.0-ttyUSB0", "usb:A"},
		{"moved path", `{"devices": [{"paths": [{"path": "/dev/ttyUSB0"}]}]}`, "old", "/dev/ttyUSB0", "/dev/ttyUSB0"},
		{"named beside a twin", usb, "new", "usb:A@1-1", "usb:A"},
		{"no longer shared", usb, "new", "usb:A::2", "usb:A"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t)
			r.host.PlugUSB(fakehost.SerialStick("1-1", "A", 0))
			r.start()
			r.must(r.kubelet.Checkpoint(map[string][]string{"nodefit.io/" + tc.resource: {tc.held}}))
			r.reboot(func() { r.must(os.RemoveAll(r.state)) })
			r.push("new", tc.spec)
			r.expect("new", "!"+tc.id)
			r.hold(tc.resource)
			r.expect("new", tc.id)
		})
	}
}

func TestALostLedgerHoldsBackNothingElse(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.host.PlugUSB(fakehost.SerialStick("1-1", "A", 0))
	r.host.PlugUSB(fakehost.SerialStick("1-2", "B", 1))
	r.policy("p", `{devices: [{usb: {vendors: ["10c4"]}}]}`)
	r.start()
	r.must(r.kubelet.Checkpoint(map[string][]string{"nodefit.io/p": {"usb:A", "usb:B@1-3"}, "example.com/gpu": {"GPU-0"}}))
	r.reboot(func() { r.must(os.RemoveAll(r.state)) })
	r.expect("p", "usb:A", "usb:B")
}

func TestAnEmptiedStateDirectoryIsRestoredAtOnce(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.host.PlugUSB(fakehost.SerialStick("1-1", "A", 0))
	r.policy("p", `{devices: [{usb: {vendors: ["10c4"]}, expose: [tty]}]}`)
	r.start()
	r.expect("p", "usb:A")
	reply := r.allocate("p", "usb:A")
	for range 3 {
		r.settle() // The plugin has finished looking.
		for _, name := range []string{"ledger.json", "links", "plugin.sock"} {
			r.must(os.Rename(filepath.Join(r.state, name), filepath.Join(t.TempDir(), name)))
		}
		r.settle() // on a new connection
		r.equal(r.replay(reply), "/dev/ttyUSB0=/dev/ttyUSB0")
	}
}

func TestDirectoriesInPlaceOfStateFilesAreReplaced(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.start()
	r.push("p", `{"devices": [{"virtual": {}}]}`)
	for _, name := range []string{"policies.json", ".policies.json.new"} {
		testenv.Eventually(t, patience, func() error { // The plugin may write a missing file again first.
			_ = os.Remove(filepath.Join(r.state, name))
			return os.MkdirAll(filepath.Join(r.state, name, "junk"), 0o750)
		})
	}
	r.push("q", `{"devices": [{"virtual": {}}]}`)
	r.reboot(func() {})
	r.expect("q", "virtual")
}

func TestStoredPoliciesKeepAllTheirFields(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.start()
	r.push("plain", virtualSpec, "env", `{"devices": [{"virtual": {}}], "deviceEnv": {"WHICH": "ID"}}`,
		"team", `{"devices": [{"virtual": {}}], "namespaces": ["media"]}`)
	r.reboot(func() {})
	r.expect("plain", "virtual")
	r.expect("env", "virtual")
	r.expect("team", "virtual")
	r.equal([]string{r.allocate("env", "virtual").GetEnvs()["WHICH"]}, "virtual")
}
