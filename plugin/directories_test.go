package plugin_test

import (
	"errors"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/nodefit/nodefit/internal/testing/testenv"
	"github.com/nodefit/nodefit/mocks/fakehost"
	"github.com/nodefit/nodefit/mocks/stubruntime"
)

func TestARemovedDirectoryIsRestoredWithItsHoldersFiles(t *testing.T) {
	t.Parallel()
	for name, dir := range map[string]func(*draRig) string{
		"state": func(r *draRig) string { return r.state },
		"CDI":   func(r *draRig) string { return r.host.Path(cdiDir) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r, _ := newDRARig(t, sticksByDRA)
			names := r.runClaim(r.claimStick("first", "usb:A"))
			// The plugin may write while the directory is being emptied.
			testenv.Eventually(t, patience, func() error { return os.RemoveAll(dir(r)) })

			c := r.expectFiles(names, "/dev/stick=/dev/ttyUSB0")
			testenv.Eventually(t, patience, func() error {
				_, ledgerErr := os.Stat(filepath.Join(r.state, "ledger.json"))
				_, mountErr := os.Stat(c.mounts[0].HostPath)
				return errors.Join(ledgerErr, mountErr)
			})
			r.expectHolders("first-pod/main")
			r.host.PlugUSB(fakehost.SerialStick("1-2", "B", 1))
			r.expectOffered("sticks", "usb:A", "usb:B")
			r.expectFiles(r.prepare(r.claimStick("second", "usb:B")), "/dev/stick=/dev/ttyUSB1")
		})
	}
}

// A fault makes a tmpfs unwritable, and returns what undoes that.
type fault func(r *rig, dir string) (mend func())

func fill(r *rig, dir string) func() {
	filler := filepath.Join(dir, "filler")
	if err := os.WriteFile(filler, make([]byte, 2<<20), 0o600); !errors.Is(err, unix.ENOSPC) {
		r.Fatalf("filling %s gave %v", dir, err)
	}
	return func() { r.must(os.Remove(filler)) }
}

func makeReadOnly(r *rig, dir string) func() {
	// That fails while a file is open for writing.
	testenv.Eventually(r, patience, func() error { return unix.Mount("", dir, "", unix.MS_REMOUNT|unix.MS_BIND|unix.MS_RDONLY, "") })
	return func() { r.must(unix.Mount("", dir, "", unix.MS_REMOUNT|unix.MS_BIND, "")) }
}

func TestNothingIsOfferedThatAnUnwritableDirectoryKeepsFromContainers(t *testing.T) {
	t.Parallel()
	if _, inside := testenv.InNamespaces(t, syscall.CLONE_NEWNS); !inside {
		return
	}
	for name, c := range map[string]struct {
		source string
		fault  fault
	}{
		"full state":      {"state directory", fill},
		"read-only state": {"state directory", makeReadOnly},
		"full CDI":        {"CDI specs", fill},
		"read-only CDI":   {"CDI specs", makeReadOnly},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := withDRA(newRig(t))
			dir := r.state
			if c.source == "CDI specs" {
				dir = r.host.Path(cdiDir)
			}
			r.must(os.MkdirAll(dir, 0o750))
			if err := unix.Mount("tmpfs", dir, "tmpfs", 0, "size=1m"); err != nil {
				testenv.Require(t, &testenv.MissingError{Need: "a tmpfs of its own", Err: err})
			}
			t.Cleanup(func() { r.must(unix.Unmount(dir, unix.MNT_DETACH)) })
			r.host.PlugUSB(fakehost.SerialStick("1-1", "A", 0))
			r.policy("sticks", sticksByDRA)
			r.policy("virtual", `{cdi: false, devices: [{virtual: {}}]}`)
			r.startRuntime(stubruntime.Containerd2())
			r.start()
			r.awaitRuntime(true)
			r.startCompanion()
			r.register()
			r.expectOffered("sticks", "usb:A")
			r.settle()

			mend := c.fault(r.rig, dir)
			claim := r.claimStick("first", "usb:A")
			r.refuse(claim, dir)
			r.expectOffered("sticks")
			r.expectProblemOf(c.source, dir)
			r.expect("virtual", "virtual")

			mend()
			r.expectOffered("sticks", "usb:A")
			r.expectProblemOf(c.source, "")
			r.expectFiles(r.prepare(claim), "/dev/stick=/dev/ttyUSB0")
		})
	}
}
