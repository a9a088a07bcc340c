package plugin_test

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/sys/unix"

	"github.com/nodefit/nodefit/internal/testing/testenv"
	"github.com/nodefit/nodefit/mocks/fakehost"
	"github.com/nodefit/nodefit/plugin"
	nodefitv1 "github.com/nodefit/nodefit/proto/nodefit/v1"
)

const builtIn = "feature.node.kubernetes.io/"

// features waits for features that satisfy done.
func (r *rig) features(done func(*nodefitv1.WatchFeaturesResponse) bool) *nodefitv1.WatchFeaturesResponse {
	r.Helper()
	stream, err := r.api().WatchFeatures(r.context(), &nodefitv1.WatchFeaturesRequest{})
	r.must(err)
	return awaitMessage(r, stream, done)
}

func (r *rig) firstFeatures() *nodefitv1.WatchFeaturesResponse {
	r.Helper()
	return r.features(func(*nodefitv1.WatchFeaturesResponse) bool { return true })
}

// expectLabel waits for a label's value, which is "" for no label.
func (r *rig) expectLabel(key, value string) {
	r.Helper()
	r.features(func(f *nodefitv1.WatchFeaturesResponse) bool { return f.GetLabels()[key] == value })
}

// expectProblemOf waits for a problem of a source whose reason has part, or for "" until it has none.
func (r *rig) expectProblemOf(source, part string) {
	r.Helper()
	r.report(func(report *nodefitv1.WatchDevicesResponse) bool {
		i := slices.IndexFunc(report.GetProblems(), func(p *nodefitv1.Problem) bool { return p.GetSource() == source })
		return i < 0 && part == "" || i >= 0 && part != "" && strings.Contains(report.GetProblems()[i].GetReason(), part)
	})
}

// configure writes the file behind --config.
func (r *rig) configure(content string) {
	file := filepath.Join(filepath.Dir(r.state), "worker.conf")
	r.flags = []string{"--config", file}
	r.must(os.WriteFile(file, []byte(content), 0o644))
}

func TestThePluginPublishesWhatScanShows(t *testing.T) {
	t.Parallel()
	for _, h := range []*fakehost.Host{fakehost.RaspberryPi(t), fakehost.MiniPC(t), fakehost.Server(t, 1)} {
		r := newRig(t)
		r.host = h
		r.configure("core: {labelSources: [all, -cpu]}")
		r.start()
		got, want := r.firstFeatures(), r.scan()
		if diff := cmp.Diff(want.Labels, got.GetLabels()); diff != "" || len(want.Labels) < 10 || len(want.Problems) > 0 {
			t.Errorf("%s\nscan has the labels %v and the problems %v", diff, want.Labels, want.Problems)
		}
		for name, set := range want.Features.Attributes {
			if published := got.GetAttributes()[name]; published == nil || len(published.GetElements()) != len(set.Elements) {
				t.Errorf("%s: got %v, want %v", name, published, set.Elements)
			}
		}
		for name, set := range want.Features.Instances {
			if published := got.GetInstances()[name]; published == nil || len(published.GetElements()) != len(set.Elements) {
				t.Errorf("%s: got %v, want %v", name, published, set.Elements)
			}
		}
		r.stop()
	}
}

func TestAFeatureFileWrittenTwiceLandsWithNoGap(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.start()
	r.firstFeatures()
	r.host.FeatureFile("file", "round=0") // Its directory is new too.
	r.expectLabel("round", "0")
	stream, err := r.api().WatchFeatures(r.context(), &nodefitv1.WatchFeaturesRequest{})
	r.must(err)
	r.host.FeatureFile("file", "round=1")
	r.host.FeatureFile("file", "round=2")
	awaitMessage(r, stream, func(f *nodefitv1.WatchFeaturesResponse) bool {
		if f.GetLabels()["round"] == "" {
			t.Error("the label was gone for a while")
		}
		return f.GetLabels()["round"] == "2"
	})
}

func TestAFeatureExpiresWithNoEvent(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.start()
	r.firstFeatures()
	r.host.FeatureFile("file", fmt.Sprintf("lasting\n# +expiry-time=%s\nbrief\n", time.Now().Add(time.Second).Format(time.RFC3339Nano)))
	r.expectLabel("lasting", "true")
	r.expectLabel("brief", "")
}

func TestAFailingSourceKeepsItsValueAcrossARestart(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.host.OSRelease("debian", "12")
	r.start()
	r.firstFeatures()
	r.stop()
	stored := func() os.FileInfo {
		info, err := os.Stat(filepath.Join(r.state, "features", "system.json"))
		r.must(err)
		return info
	}
	before := stored()

	r.host.Symlink("/etc/os-release", "os-release")
	r.startPlugin()
	if got := r.firstFeatures().GetLabels()[builtIn+"system-os_release.ID"]; got != "debian" {
		t.Errorf("got %q, want the last value", got)
	}
	r.host.Remove("/usr/lib/os-release")
	r.stop()
	r.startPlugin()
	r.expectProblemOf("system.osrelease", "too many levels of symbolic links")
	r.expectLabel(builtIn+"system-os_release.ID", "debian")
	r.stop()
	if after := stored(); !os.SameFile(before, after) || !after.ModTime().Equal(before.ModTime()) {
		t.Error("features that had not changed were written again")
	}
}

func TestSettingsAreReloadedAndBadOnesKeepTheLastGood(t *testing.T) {
	t.Parallel()
	const label = builtIn + "system-os_release.ID"
	r := newRig(t)
	r.host.OSRelease("debian", "12")
	r.configure("core:\n  labelSource: []\n")
	_, scanErr := r.scanAs("json")
	for _, err := range []error{scanErr, plugin.Run(r.context(), r.args(), io.Discard, io.Discard)} {
		if err == nil || !strings.Contains(err.Error(), "worker.conf:2: core.labelSource: unknown field") {
			t.Fatalf("got %v, want a refusal", err)
		}
	}

	r.configure("")
	r.start()
	r.expectLabel(label, "debian")
	r.expectProblemOf("config", "")
	r.configure("core: {labelSources: [cpu]}")
	r.expectLabel(label, "")

	r.configure("core: {labelSources: [systemd]}")
	r.expectProblemOf("config", `did you mean "system"?`)
	r.reboot(func() {})
	r.expectProblemOf("config", `did you mean "system"?`)
	if got := r.firstFeatures().GetLabels()[label]; got != "" {
		t.Errorf("got %q: the defaults took the place of the last good settings", got)
	}

	r.configure("core: {labelSources: [system], sleepInterval: 1s}")
	r.expectProblemOf("config", "")
	r.expectLabel(label, "debian")
	r.host.OSRelease("ubuntu", "24.04") // Only the timer can tell.
	r.expectLabel(label, "ubuntu")
}

func TestNoPublishSendsNoFeatures(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.configure("core: {noPublish: true}")
	r.policy("virtual", virtualSpec)
	r.start()
	r.expect("virtual", "virtual")
	stream, err := r.api().WatchFeatures(r.context(), &nodefitv1.WatchFeaturesRequest{})
	r.must(err)
	r.configure("core: {featureSources: [kernel]}")
	first, err := stream.Recv()
	r.must(err)
	if attributes := first.GetAttributes(); attributes["kernel.kvm"] == nil || attributes["system.name"] != nil {
		t.Errorf("the first features are not those of the second settings: %v", first)
	}
}

// This also covers real links' speed, which the kernel refuses with EINVAL while they are down.
func TestARealLinkReachesTheFeatures(t *testing.T) {
	t.Parallel()
	if _, inside := testenv.InNamespaces(t, syscall.CLONE_NEWNET|syscall.CLONE_NEWNS); !inside {
		return
	}
	r := newRig(t)
	r.host.Dir("/sys")
	if err := unix.Mount("sysfs", r.host.Path("/sys"), "sysfs", unix.MS_RDONLY|unix.MS_NOSUID|unix.MS_NODEV|unix.MS_NOEXEC, ""); err != nil {
		testenv.Require(t, &testenv.MissingError{Need: "a sysfs of its own", Err: err})
	}
	t.Cleanup(func() { r.must(unix.Unmount(r.host.Path("/sys"), unix.MNT_DETACH)) })
	r.start()
	r.firstFeatures()

	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM, 0)
	r.must(err)
	defer func() { r.must(unix.Close(socket)) }()
	name, err := unix.NewIfreq("br0")
	r.must(err)
	r.must(unix.IoctlIfreq(socket, unix.SIOCBRADDBR, name))
	want := map[string]string{"name": "br0", "operstate": "down", "mtu": "1500"}
	r.features(func(f *nodefitv1.WatchFeaturesResponse) bool {
		return slices.ContainsFunc(f.GetInstances()["network.virtual"].GetElements(), func(link *nodefitv1.Attributes) bool {
			return cmp.Equal(link.GetElements(), want)
		})
	})
	if _, err := os.ReadFile(r.host.Path("/sys/class/net/br0/speed")); !errors.Is(err, unix.EINVAL) {
		t.Errorf("reading the speed gives %v, so this shows nothing", err)
	}
	r.must(r.probe()) // The look has ended.
	r.expectProblemOf("network.virtual", "")
	if r.log.count("speed") > 0 {
		t.Error("the speed is in the log")
	}
}
