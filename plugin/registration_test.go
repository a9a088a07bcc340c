package plugin_test

import (
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/nodefit/nodefit/internal/testing/testenv"
	"github.com/nodefit/nodefit/mocks/stubkubelet"
	"github.com/nodefit/nodefit/plugin"
	nodefitv1 "github.com/nodefit/nodefit/proto/nodefit/v1"
)

func serialRig(t *testing.T) *rig {
	t.Helper()
	r := newRig(t)
	r.host.Char("/dev/ttyS0", 4, 64)
	r.policy("serial", `{devices: [{paths: [{path: /dev/ttyS*}]}]}`)
	return r
}

func (r *rig) probe(flags ...string) error {
	return plugin.Run(r.context(), append([]string{"probe", "--state-dir", r.state}, flags...), io.Discard, io.Discard)
}

func TestStartsBeforeTheKubeletAndItsDirectory(t *testing.T) {
	t.Parallel()
	r := serialRig(t)
	r.startPlugin()
	r.report(func(report *nodefitv1.WatchDevicesResponse) bool { return len(report.GetResources()) == 1 })
	r.must(r.probe())
	if err := r.probe("--ready"); err == nil || !strings.Contains(err.Error(), "nodefit.io/serial") {
		t.Errorf("with no kubelet, the readiness probe gave %v", err)
	}

	r.must(r.kubelet.Start())
	if got := r.expect("serial", "/dev/ttyS0"); got.Lists != 1 {
		t.Errorf("the device came in list %d, not the first", got.Lists)
	}
	r.report(func(report *nodefitv1.WatchDevicesResponse) bool { return report.GetResources()[0].GetRegistered() })
	r.must(r.probe("--ready"))
}

func TestIsNotReadyWhileItsStreamIsClosed(t *testing.T) {
	t.Parallel()
	r := serialRig(t)
	r.start()
	r.report(func(report *nodefitv1.WatchDevicesResponse) bool { return report.GetResources()[0].GetRegistered() })
	r.kubelet.Stop() // Every file stays.
	r.report(func(report *nodefitv1.WatchDevicesResponse) bool { return !report.GetResources()[0].GetRegistered() })
	r.must(r.probe())
	if r.probe("--ready") == nil {
		t.Error("it is ready with no stream")
	}
	r.must(r.kubelet.Start())
	r.report(func(report *nodefitv1.WatchDevicesResponse) bool { return report.GetResources()[0].GetRegistered() })
	r.must(r.probe("--ready"))
}

func TestRegistersAgain(t *testing.T) {
	t.Parallel()
	for name, disturb := range map[string]func(*rig){
		"when only the stream is lost": func(r *rig) { r.must(r.kubelet.Disconnect("nodefit.io/serial")) },
		"when its own socket goes":     func(r *rig) { r.must(os.Remove(r.ownSockets()[0])) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := serialRig(t)
			r.start()
			r.expect("serial", "/dev/ttyS0")
			disturb(r)
			r.await("serial", func(got stubkubelet.Resource) bool { return got.Lists > 1 && got.Streams == 1 })
			r.host.Char("/dev/ttyS1", 4, 65)
			r.expect("serial", "/dev/ttyS0", "/dev/ttyS1")
		})
	}
}

func TestRegistersWithANewKubeletWhileTheOldStreamLingers(t *testing.T) {
	t.Parallel()
	r := serialRig(t)
	r.start()
	r.expect("serial", "/dev/ttyS0")
	old := r.kubelet
	defer old.Stop()
	r.kubelet = stubkubelet.New(r.sockets)
	r.must(r.kubelet.Start())
	r.expect("serial", "/dev/ttyS0")
}

func TestRegistersAgainWhenTheDirectoryIsReplaced(t *testing.T) {
	t.Parallel()
	r := serialRig(t)
	r.start()
	for range 3 {
		r.expect("serial", "/dev/ttyS0")
		r.kubelet.Stop()
		r.must(os.Rename(r.sockets, filepath.Join(t.TempDir(), "old")))
		r.must(r.kubelet.Start())
	}
	r.expect("serial", "/dev/ttyS0")
}

func TestOutlivesAnOlderPluginWhoseEndDisconnectsIt(t *testing.T) {
	t.Parallel()
	older := serialRig(t)
	older.start()
	older.expect("serial", "/dev/ttyS0")
	newer := *older
	newer.state += "2"
	newer.startPlugin()
	newer.await("serial", func(got stubkubelet.Resource) bool { return got.Streams == 2 })

	older.stop()
	newer.await("serial", func(got stubkubelet.Resource) bool { return got.Lists > 2 && got.Streams == 1 })
	newer.allocate("serial", "/dev/ttyS0")
}

func TestSurvives500KubeletRestartsAtRandomMoments(t *testing.T) {
	before := goleak.IgnoreCurrent()
	r := serialRig(t)
	r.start()
	r.expect("serial", "/dev/ttyS0")
	descriptors := func() int {
		open, err := os.ReadDir("/proc/self/fd")
		r.must(err)
		return len(open)
	}
	atFirst := descriptors()

	random := rand.New(rand.NewPCG(1, 2))
	pause := func() { time.Sleep(time.Duration(random.IntN(4) * random.IntN(1500) * int(time.Microsecond))) }
	for range 500 {
		r.kubelet.Stop()
		pause()
		r.must(r.kubelet.Start())
		pause()
	}
	r.expect("serial", "/dev/ttyS0")
	r.host.Char("/dev/ttyS1", 4, 65)
	r.expect("serial", "/dev/ttyS0", "/dev/ttyS1")
	if sockets := r.ownSockets(); len(sockets) != 1 {
		t.Errorf("the plugin has the sockets %q", sockets)
	}
	// The Register call's connection, at both ends, may not have closed yet at either count.
	// The sync that listed the new device may still have files open.
	testenv.Eventually(t, 2*time.Second, func() error {
		if now := descriptors(); now > atFirst+2 {
			return fmt.Errorf("open descriptors went from %d to %d", atFirst, now)
		}
		return nil
	})
	r.stop()
	r.kubelet.Stop()
	goleak.VerifyNone(t, before)
}

func TestShutdownLeavesNoSocketNotEvenAKilledPlugins(t *testing.T) {
	t.Parallel()
	r := serialRig(t)
	r.must(r.kubelet.Start())
	dead, err := net.ListenUnix("unix", &net.UnixAddr{Name: filepath.Join(r.sockets, "nodefit-0-dead.sock")})
	r.must(err)
	dead.SetUnlinkOnClose(false)
	r.must(dead.Close())

	r.startPlugin()
	r.expect("serial", "/dev/ttyS0")
	r.stop()
	r.equal(r.ownSockets())
	if _, err := os.Lstat(filepath.Join(r.state, "plugin.sock")); err == nil {
		t.Error("the API socket is still there")
	}
	if r.probe() == nil {
		t.Error("the liveness probe passes with no plugin")
	}
}

func TestAStateDirectoryServesOnePlugin(t *testing.T) {
	t.Parallel()
	r := serialRig(t)
	r.start()
	r.expect("serial", "/dev/ttyS0")
	if err := plugin.Run(r.context(), r.args(), io.Discard, io.Discard); err == nil || !strings.Contains(err.Error(), "another process") {
		t.Errorf("a second plugin gave %v", err)
	}
	r.must(r.probe())
}
