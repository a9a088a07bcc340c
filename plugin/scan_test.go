package plugin_test

import (
	"encoding/json"
	"io"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"go.yaml.in/yaml/v3"

	"github.com/nodefit/nodefit/plugin"
)

// scanned is the documented form of scan's output.
type scanned struct {
	Features struct {
		Flags map[string]struct {
			Elements map[string]struct{}
		}
		Attributes map[string]struct{ Elements map[string]string }
		Instances  map[string]struct {
			Elements []struct{ Attributes map[string]string }
		}
	}
	Labels    map[string]string
	Resources []struct {
		Name    string
		Devices []scannedDevice
	}
	Problems map[string]string
}

type scannedDevice struct {
	ID        string
	Healthy   bool
	Reason    string
	NUMA      []int
	HostPaths []string `yaml:"hostPaths"`
}

func (r *rig) scanAs(format string) (string, error) {
	var out strings.Builder
	args := append([]string{"scan", "--host-root", r.host.Root, "--policies", r.policies, "-o", format}, r.flags...)
	err := plugin.Run(r.context(), args, &out, io.Discard)
	return out.String(), err
}

func (r *rig) scan() (result scanned) {
	r.Helper()
	out, err := r.scanAs("json")
	r.must(err)
	r.must(json.Unmarshal([]byte(out), &result))
	return result
}

func TestScanListsWhatTheKubeletWouldGet(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.host.Char("/dev/ttyS0", 4, 64)
	r.host.Symlink("/dev/modem", "ttyS0")
	r.host.File("/etc/os-release", "ID=debian\n")
	r.policy("modem", `{shares: 2, devices: [{paths: [{path: /dev/modem}]}]}`)

	got := r.scan()
	want := []scannedDevice{{"/dev/modem", true, "", []int{}, []string{"/dev/ttyS0"}}, {"/dev/modem::1", true, "", []int{}, []string{"/dev/ttyS0"}}}
	if diff := cmp.Diff(want, got.Resources[0].Devices); diff != "" || got.Features.Attributes["system.osrelease"].Elements["ID"] != "debian" {
		t.Errorf("%s\n%+v", diff, got.Features)
	}

	var asYAML scanned
	out, err := r.scanAs("yaml")
	r.must(err)
	r.must(yaml.Unmarshal([]byte(out), &asYAML))
	if diff := cmp.Diff(got, asYAML); diff != "" {
		t.Error(diff)
	}
	if _, err := os.Stat(r.state); err == nil {
		t.Error("a scan made the state directory")
	}
}

func TestScanSaysWhyAnythingIsNotAdvertised(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.host.Char("/dev/tty\x1b[2J", 4, 64)
	r.policy("odd", `{devices: [{paths: [{path: /dev/tty*}]}]}`)
	r.policy("absent", `{devices: [{paths: [{path: /dev/fuse}]}]}`)
	r.policy("broken", `{devices: [{paths: [{path: /etc/shadow}]}]}`)
	out, err := r.scanAs("table")
	for _, want := range []string{`/dev/tty\x1b[2J`, "nodefit.io/absent: nothing matches /dev/fuse", "broken.yaml:4: spec.devices[0].paths[0].path: /etc/shadow is outside"} {
		if !strings.Contains(out, want) {
			t.Errorf("%q is not in\n%s", want, out)
		}
	}
	if err == nil {
		t.Error("a refused policy does not fail the scan")
	}
}
