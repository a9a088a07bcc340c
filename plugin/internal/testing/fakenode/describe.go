package fakenode

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/nodefit/nodefit/api/policy"
	"github.com/nodefit/nodefit/internal/testing/testenv"
	"github.com/nodefit/nodefit/internal/yamlfile"
	"github.com/nodefit/nodefit/mocks/fakehost"
	"github.com/nodefit/nodefit/plugin/internal/device"
	"github.com/nodefit/nodefit/plugin/internal/host"
)

// These are DevicePolicy specs that many tests use.
const (
	TTYs     = `devices: [{paths: [{path: /dev/tty*}]}]`
	AnyStick = `devices: [{usb: {vendors: [10c4]}, expose: [tty]}]`
)

// Glob returns a DevicePolicy spec with one entry in devices, which has a path for each pattern.
func Glob(patterns ...string) string {
	return `devices: [{paths: [{path: "` + strings.Join(patterns, `"}, {path: "`) + `"}]}]`
}

// Policies parses and validates policies, given as alternating names and YAML specs: Policies(t, "tty", TTYs, "stick", AnyStick).
func Policies(t *testing.T, namesAndSpecs ...string) (all []device.Policy) {
	t.Helper()
	for pair := range slices.Chunk(namesAndSpecs, 2) {
		p := device.Policy{Name: pair[0]}
		documents, err := yamlfile.Parse(p.Name, []byte(pair[1]))
		if err == nil {
			err = documents[0].Decode(&p.Spec)
		}
		if faults := policy.Validate(p.Name, &p.Spec); err != nil || faults != nil {
			t.Fatal(err, faults)
		}
		all = append(all, p)
	}
	return all
}

// View returns the plugin's reader for the /sys and /dev of a fake host, with nothing cached from earlier reads.
func View(h *fakehost.Host) *host.View {
	return host.NewInventory(host.Root(h.Root)).View([]string{"/dev"})
}

// NeedNumbers is for a test that needs device numbers. Without the right to call mknod, the fake host makes FIFOs, which have none. The
// test is then skipped, or fails in CI.
func NeedNumbers(t *testing.T, h *fakehost.Host) {
	t.Helper()
	if !h.Char("/probe", 1, 3) { // Char reports whether it has made a real device file, here with the number of /dev/null.
		testenv.Require(t, &testenv.MissingError{Need: "the right to make device files", Err: os.ErrPermission})
	}
	h.Remove("/probe")
}

// Describe gives a line for each device, and for each note on why something is not advertised or is advertised twice. It leaves /dev/
// out. Each line begins with the policy's name:
//
//	tty: ID = ttyUSB0            a device and its files
//	tty: ID = ttyUSB0>stick      a file that has another path in the container
//	tty: ID = ttyUSB0 ! reason   an unhealthy device
//	tty: # note
func Describe(resources []device.Resource) (lines []string) {
	for _, r := range resources {
		for _, d := range r.Devices {
			lines = append(lines, r.Policy.Name+": "+describeDevice(&d))
		}
		for _, note := range r.Notes {
			lines = append(lines, r.Policy.Name+": # "+note)
		}
	}
	for i := range lines {
		lines[i] = strings.ReplaceAll(lines[i], "/dev/", "")
	}
	return lines
}

func describeDevice(d *device.Device) string {
	words := []string{d.ID, "="}
	for _, file := range d.Files {
		if file.ContainerPath == file.Path {
			words = append(words, file.Path)
		} else {
			words = append(words, file.Path+">"+file.ContainerPath)
		}
	}
	if !d.Healthy() {
		words = append(words, "!", d.Reason)
	}
	return strings.Join(words, " ")
}

// Expect fails the test unless [Describe] gives the wanted lines. A wanted line that ends in ... matches any line with that beginning.
func Expect(t *testing.T, resources []device.Resource, want ...string) {
	t.Helper()
	if got := Describe(resources); !slices.EqualFunc(got, want, matches) {
		t.Errorf("got\n  %s\nwant\n  %s", strings.Join(got, "\n  "), strings.Join(want, "\n  "))
	}
}

func matches(got, want string) bool {
	if prefix, isPrefix := strings.CutSuffix(want, "..."); isPrefix {
		return strings.HasPrefix(got, prefix)
	}
	return got == want
}
