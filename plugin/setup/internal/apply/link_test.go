package apply_test

import (
	"log/slog"
	"net"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/nodefit/nodefit/internal/testing/testenv"
	"github.com/nodefit/nodefit/plugin/internal/host"
	"github.com/nodefit/nodefit/plugin/internal/hostplan"
	"github.com/nodefit/nodefit/plugin/setup/internal/apply"
)

// A new network namespace has a loopback link, which is down.
func TestTheKernelTakesTheChangesToALink(t *testing.T) {
	if _, inside := testenv.InNamespaces(t, syscall.CLONE_NEWNET|syscall.CLONE_NEWNS); !inside {
		return
	}
	if err := syscall.Mount("sysfs", "/sys", "sysfs", 0, ""); err != nil {
		testenv.Require(t, &testenv.MissingError{Need: "a sysfs of its own", Err: err})
	}
	applier := apply.Applier{Root: host.Root("/"), Kernel: apply.HostKernel{Root: "/"}, Log: slog.New(slog.DiscardHandler)}
	for _, step := range []struct {
		action   hostplan.Action
		up       bool
		acceptRA string
	}{{hostplan.SetMTU, false, "1"}, {hostplan.SetUp, true, "0"}, {hostplan.SetDown, false, "1"}} {
		change := hostplan.Change{Action: step.action, Links: []string{"/sys/class/net/lo", "/sys/class/net/renamed"}, MTU: 9000, AcceptRA: "1", IgnoreRouters: true}
		testenv.Require(t, applier.Apply(&change).Err)
		link, err := net.InterfaceByName("lo")
		testenv.Require(t, err)
		if isUp := link.Flags&net.FlagUp != 0; isUp != step.up || link.MTU != change.MTU {
			t.Errorf("after %s the link is %+v", step.action, link)
		}
		// A kernel without IPv6 has no such file.
		if got, err := os.ReadFile(hostplan.AcceptRAPath("lo")); err == nil && strings.TrimSpace(string(got)) != step.acceptRA {
			t.Errorf("after %s accept_ra is %q", step.action, got)
		}
	}
}

// deafKernel accepts every write, and changes nothing.
type deafKernel struct{ apply.Kernel }

func (deafKernel) Write(string, string) error { return nil }

func TestAnMTUIsReadBack(t *testing.T) {
	for content, want := range map[string]string{"1500\n": "its driver has set 1500", "": "/eth0/mtu cannot be read back"} {
		root := t.TempDir()
		testenv.Require(t, os.Mkdir(root+"/eth0", 0o755))
		testenv.Require(t, os.WriteFile(root+"/eth0/mtu", []byte(content), 0o644))
		applier := apply.Applier{Root: host.Root(root), Kernel: deafKernel{}, Log: slog.New(slog.DiscardHandler)}
		err := applier.Apply(&hostplan.Change{Action: hostplan.SetMTU, Links: []string{"/eth0"}, MTU: 9000}).Err
		if err == nil || !strings.HasSuffix(err.Error(), want) {
			t.Errorf("with %q in the file: got %v, want %s", content, err, want)
		}
	}
}
