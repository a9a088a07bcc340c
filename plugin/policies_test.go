package plugin_test

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nodefit/nodefit/mocks/fakehost"
	"github.com/nodefit/nodefit/mocks/stubkubelet"
	"github.com/nodefit/nodefit/plugin"
	nodefitv1 "github.com/nodefit/nodefit/proto/nodefit/v1"
)

const virtualSpec = `{"devices": [{"virtual": {}}]}`

func TestAChangedPolicyDisturbsOnlyItsOwnResource(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.policy("a", virtualSpec)
	r.policy("b", virtualSpec)
	r.start()
	r.expect("a", "virtual")
	r.expect("b", "virtual")

	r.policy("a", `{shares: 2, devices: [{virtual: {}}]}`)
	r.expect("a", "virtual", "virtual::1")
	r.must(os.Remove(filepath.Join(r.policies, "a.yaml")))
	r.await("a", func(got stubkubelet.Resource) bool { return got.Streams == 0 && len(got.Devices) == 0 })
	r.policy("a", virtualSpec)
	r.expect("a", "virtual")

	// A new env changes replies, but gives the kubelet nothing to write down.
	r.policy("b", `{env: {MODE: 010}, devices: [{virtual: {}}]}`)
	r.policy("c", virtualSpec)
	r.expect("c", "virtual")
	if env := r.allocate("b", "virtual").GetEnvs(); env["MODE"] != "010" {
		t.Errorf("the env is %v", env)
	}
	if got := r.expect("b", "virtual"); got.Lists != 1 {
		t.Errorf("the other resource was sent %d lists", got.Lists)
	}
}

func TestFollowsAConfigMapsSymlinkSwap(t *testing.T) {
	t.Parallel()
	for name, path := range map[string]string{"directory": "", "file": "p.yaml"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t)
			publish := func(shares int) {
				version := fmt.Sprintf("..%d", shares)
				r.must(os.Mkdir(filepath.Join(r.policies, version), 0o755))
				r.write(version+"/p.yaml", manifest("p", fmt.Sprintf(`{shares: %d, devices: [{virtual: {}}]}`, shares)))
				r.must(os.Symlink(version, filepath.Join(r.policies, "..data_tmp")))
				r.must(os.Rename(filepath.Join(r.policies, "..data_tmp"), filepath.Join(r.policies, "..data")))
				r.must(os.RemoveAll(filepath.Join(r.policies, fmt.Sprintf("..%d", shares-1))))
			}
			publish(1)
			r.must(os.Symlink("..data/p.yaml", filepath.Join(r.policies, "p.yaml")))
			r.flags = []string{"--policies", filepath.Join(r.policies, path)}
			r.start()
			r.expect("p", "virtual")
			publish(2)
			r.expect("p", "virtual", "virtual::1")
			publish(3)
			r.expect("p", "virtual", "virtual::1", "virtual::2")
		})
	}
}

func TestABrokenEditKeepsTheLastGoodVersionAcrossRestarts(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ content, reason string }{
		"unknown field":  {manifest("p", "\n  sahres: 2"), `p.yaml:5: spec.sahres: unknown field; did you mean "shares"?`},
		"wrong type":     {manifest("p", "\n  shares: many"), `p.yaml:5: spec.shares: must be a whole number, not "many"`},
		"bad glob":       {manifest("p", "\n  devices:\n  - paths:\n    - path: /dev/tty[0"), "p.yaml:7: spec.devices[0].paths[0].path: \"/dev/tty[0\" is not a valid glob"},
		"resource name":  {manifest("p", "\n  resourceName: kubernetes.io/p"), "p.yaml:5: spec.resourceName"},
		"outside":        {manifest("p", "\n  devices:\n  - paths: [{path: /etc/*}]"), "p.yaml:6: spec.devices[0].paths[0].path: /etc is outside the allowed paths"},
		"mount outside":  {manifest("p", "\n  devices: [{virtual: {}}]\n  mounts: [{hostPath: /}]"), "p.yaml:6: spec.mounts[0].hostPath: / is outside"},
		"million shares": {manifest("p", "\n  shares: 1000000"), "p.yaml:5: spec.shares: is 1000000, and must be from 1 to 10000"},
		"list too large": {manifest("p", "\n  shares: 10000\n  devices: [{paths: [{path: /dev/tty*}]}]"), "p.yaml:5: spec.shares: 200000 shares of 20 devices make a list of"},
		"node is full":   {manifest("p", "\n  shares: 5000\n  devices: [{paths: [{path: /dev/tty*}]}]"), "p.yaml:5: spec.shares: this node would have 100001 shares"},
		"alias bomb":     {"&a [*a, *a]", "p.yaml: with the files before it, expands to more than the limit"},
		"many documents": {strings.Repeat("--- x\n", 1024), "p.yaml: takes the policy files past their limit"},
		"link outside":   {manifest("p", "\n  devices:\n  - paths: [{path: /dev/etc/shadow}]"), "/dev/etc/shadow leads to /etc/shadow, which is outside"},
		"taken resource": {manifest("p", "\n  resourceName: nodefit.io/other\n  devices: [{virtual: {}}]"), "p.yaml:5: spec.resourceName: this node already serves nodefit.io/other, for policy other"},
		"not YAML":       {"spec:\n\t- [", "p.yaml:2: is not valid YAML"},
		"no name":        {"apiVersion: nodefit.io/v1alpha1\nkind: DevicePolicy\n", "metadata.name: is required"},
		"another kind":   {"apiVersion: v1\nkind: Pod\nspec: {containers: []}", `p.yaml:2: kind: is "Pod", and must be DevicePolicy`},
		"truncated":      {"", "p.yaml: is empty"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t)
			for i := range uint32(20) {
				r.host.Char(fmt.Sprintf("/dev/tty%d", i), 4, i)
			}
			r.host.Symlink("/dev/etc", "/etc")
			r.policy("p", virtualSpec)
			r.policy("other", virtualSpec)
			r.start()
			r.expect("p", "virtual")

			r.write("p.yaml", c.content)
			r.expectRefusal(c.reason, "the last good version is still served")
			if got := r.expect("p", "virtual"); got.Lists != 1 {
				t.Errorf("the resource was sent %d lists", got.Lists)
			}
			r.reboot(func() {})
			r.expect("p", "virtual")
			r.expect("other", "virtual")
		})
	}
}

func TestServesTheClustersPoliciesAfterARebootWithNoCompanion(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.start()
	r.push("p", virtualSpec)
	r.expect("p", "virtual")

	r.push("p", `{"devices": [{"virtual": {}}], "fromALaterRelease": true}`)
	r.expectRefusal(`unknown field "fromALaterRelease"`)
	r.reboot(func() {})
	r.expect("p", "virtual")

	r.push()
	r.await("p", func(got stubkubelet.Resource) bool { return got.Streams == 0 })
	r.reboot(func() {})
	if report := r.report(func(*nodefitv1.WatchDevicesResponse) bool { return true }); len(report.GetResources()) > 0 {
		t.Errorf("a deleted policy came back: %v", report)
	}
}

func TestTheServingPolicyKeepsItsResource(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.policy("z", virtualSpec)
	r.start()
	r.expect("z", "virtual")
	r.push("a", `{"resourceName": "nodefit.io/z", "priority": 9, "shares": 2, "devices": [{"virtual": {}}]}`)
	r.expectRefusal("already serves nodefit.io/z, for policy z")
	r.expect("z", "virtual")

	r.must(os.Remove(filepath.Join(r.policies, "z.yaml")))
	r.expect("z", "virtual", "virtual::1")
}

func TestCorruptStateIsSetAside(t *testing.T) {
	t.Parallel()
	for _, content := range []string{"", "\x00\x00", `{"version":1,"data":7}`, `{"version":1,"data":[{"name":"../x"}]}`} {
		r := newRig(t)
		r.policy("p", virtualSpec)
		r.must(os.Mkdir(r.state, 0o750))
		for _, name := range []string{"policies.json", "ledger.json", "links"} {
			r.must(os.WriteFile(filepath.Join(r.state, name), []byte(content), 0o600))
		}
		r.start()
		r.expect("p", "virtual")
		if kept, err := os.ReadFile(filepath.Join(r.state, "policies.json.corrupt")); err != nil || string(kept) != content {
			t.Errorf("of %q there is left %q, %v", content, kept, err)
		}
	}
}

func TestStateFromALaterReleaseIsLeftAlone(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.must(os.Mkdir(r.state, 0o750))
	const content = `{"data":{"another":"shape"},"version":2}`
	file := filepath.Join(r.state, "policies.json")
	r.must(os.WriteFile(file, []byte(content), 0o600))
	if err := plugin.Run(r.context(), r.args(), io.Discard, io.Discard); err == nil || !strings.Contains(err.Error(), "format version 2") {
		t.Errorf("got %v", err)
	}
	if kept, _ := os.ReadFile(file); string(kept) != content {
		t.Errorf("the file now has %q", kept)
	}
}

// The content is that of format version 1, which every release must open.
func TestOpensStateOfFormatVersion1(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.must(os.CopyFS(r.state, os.DirFS("testdata/state-v1")))
	r.host.PlugUSB(fakehost.SerialStick("1-1.2", "0001", 1))
	r.start()
	r.expect("serial", "!usb:0001@1-1.1/1.0-ttyUSB0", "usb:0001@1-1.2/1.0-ttyUSB0")
	reply := r.allocate("serial", "usb:0001@1-1.2/1.0-ttyUSB0")
	r.equal([]string{reply.GetDevices()[0].GetHostPath()}, r.state+"/links/nodefit.io/serial/usb:0001@1-1.2%2F1.0-ttyUSB0/%2Fdev%2FttyUSB_~1b5a60a128d9759a")
}
