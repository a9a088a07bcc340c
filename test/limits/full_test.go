package limits

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nodefit/nodefit/internal/testing/testenv"
	"github.com/nodefit/nodefit/mocks/fakehost"
	"github.com/nodefit/nodefit/mocks/stubkubelet"
)

func TestAFullNodeIsServedWithinTheChartsMemoryLimit(t *testing.T) {
	const policies, devices, shares, plugged = 256, 32, 12, 2
	h := fakehost.New(t)
	plug := func(i int) { h.Char(fmt.Sprint("/dev/tty", i), 4, uint32(i)) }
	for i := range devices - plugged {
		plug(i)
	}
	dir, err := os.MkdirTemp("", "full") //nolint:usetesting // t.TempDir is too long for a socket's path.
	testenv.Require(t, err)
	defer os.RemoveAll(dir)
	kubelet := stubkubelet.New(filepath.Join(dir, "plugins"))
	testenv.Require(t, kubelet.Start())
	defer kubelet.Stop()

	all := numbered(policies, policy("p#", fmt.Sprintf("shares: %d, devices: [{paths: [{path: /dev/tty*}]}]", shares)))
	// The cap is only a backstop here: it counts what is mapped and never touched, and a container's limit does not.
	cmd := program{plugin.name, 4 * plugin.memory}.command(t, 60, "--host-root", h.Root, "--policies", file(t, all), "--log-level", "error",
		"--device-plugin-dir", filepath.Join(dir, "plugins"), "--state-dir", filepath.Join(dir, "state"),
		"--kubelet-root-dir", dir, "--plugin-registry-dir", dir, "--live=false")
	var log strings.Builder
	cmd.Stderr = &log
	testenv.Require(t, cmd.Start())
	running, exited := context.WithCancelCause(t.Context())
	go func() { exited(cmd.Wait()) }()
	stop := func() {
		_ = cmd.Process.Kill()
		<-running.Done()
	}
	defer stop()

	await := func(n int) {
		for i := range policies {
			if _, err := kubelet.Await(running, fmt.Sprint("nodefit.io/p", i), func(r stubkubelet.Resource) bool { return len(r.Devices) == n*shares }); err != nil {
				stop()
				t.Fatalf("%.200v; the plugin: %v\n%.600s", err, context.Cause(running), log.String())
			}
		}
	}
	await(devices - plugged)
	for i := devices - plugged; i < devices; i++ { // The peak comes with a change, when the plugin has both the old state and the new.
		plug(i)
		await(i + 1)
	}
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", cmd.Process.Pid))
	testenv.Require(t, err)
	_, peak, _ := strings.Cut(string(status), "VmHWM:")
	var kibibytes int
	_, err = fmt.Sscan(peak, &kibibytes)
	testenv.Require(t, err)
	t.Logf("the peak RSS is %d MiB", kibibytes>>10)
	if kibibytes>>10 >= plugin.memory {
		t.Errorf("that is not under %d MiB", plugin.memory)
	}
}
