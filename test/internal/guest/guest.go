package guest

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodefit/nodefit/internal/testing/testenv"
	"github.com/nodefit/nodefit/test/internal/cluster"
)

const (
	// NodeName names the guest's Node.
	NodeName = "node2"
	// Timeout bounds a wait for the guest. Emulation is slow, and slower still on a machine that is compiling.
	Timeout = 5 * time.Minute

	bootTimeout = 2 * Timeout

	// The guest is connected to the sandbox, which is the set of namespaces that the cluster runs in, by a tap interface. The sandbox's end
	// has tapAddress, and the guest's has address. The systemd units in the directory etc repeat these addresses.
	tap        = "guest0"
	tapAddress = "10.250.0.1/30"
	address    = "10.250.0.2"

	// QEMU writes the guest's console to consoleFile, and takes commands such as a reset on monitorSocket.
	consoleFile   = "console.log"
	monitorSocket = "monitor.sock"
)

// Options are the ways in which guests differ.
type Options struct {
	// Kubelet holds top-level fields of KubeletConfiguration, which replace the harness's own.
	Kubelet map[string]any
	// Images are loaded into the guest's containerd, besides [cluster.Busybox].
	Images []cluster.Image
	// Files maps paths in the guest to files on this machine. Those outside /etc become executable.
	Files map[string]string
	// LibusbPrograms maps paths in the guest to C files on this machine, which are compiled with Debian's libusb.
	LibusbPrograms map[string]string
}

// A Guest is a running virtual machine. Only one goroutine at a time may plug sticks in.
type Guest struct {
	cluster *cluster.Cluster
	plugs   int // how often a stick has been plugged in
}

// New boots a cluster's one guest, and returns once its Node takes pods. The guest lives as long as the cluster.
// If this machine cannot run one, the error is a [testenv.MissingError].
func New(ctx context.Context, c *cluster.Cluster, opts Options) (*Guest, error) {
	if runtime.GOARCH != "amd64" {
		return nil, &testenv.MissingError{Need: "an amd64 machine, whose programs the guest shares", Err: errors.ErrUnsupported}
	}
	if _, err := os.Stat("/dev/net/tun"); err != nil {
		return nil, &testenv.MissingError{Need: "/dev/net/tun (modprobe tun)", Err: err}
	}
	g := &Guest{cluster: c}
	if err := g.powerOn(ctx, opts); err != nil {
		return nil, err
	}
	if err := g.addRuntimeClasses(ctx); err != nil {
		return nil, err
	}
	if err := g.join(ctx); err != nil {
		return nil, fmt.Errorf("boot the guest: %w\n%s", err, g.Describe(ctx))
	}
	return g, nil
}

// path returns the path of one of the guest's files on this machine.
func (g *Guest) path(name string) string { return filepath.Join(g.cluster.Dir(), "guest", name) }

// powerOn builds the guest's disks, starts QEMU in the cluster's sandbox, and connects the guest's network to the sandbox's.
func (g *Guest) powerOn(ctx context.Context, opts Options) error {
	// A tree is a directory of unpacked Debian packages. One has QEMU, and the other the guest's system.
	emulatorDir, err := emulatorTree.Fetch(ctx)
	if err != nil {
		return err
	}
	systemDir, err := systemTree.Fetch(ctx)
	if err != nil {
		return err
	}
	emulator, system := tree(emulatorDir), tree(systemDir)
	version, err := system.kernelVersion()
	if err != nil {
		return err
	}
	if err := g.writeInitrd(ctx, system, version); err != nil {
		return err
	}
	if err := g.writeDisks(ctx, system, opts); err != nil {
		return err
	}
	qemu := emulator.argv("usr/bin/qemu-system-x86_64", machineArgs(emulator, system.path("boot", "vmlinuz-"+version))...)
	env := []string{"env", "--chdir=" + g.path(""), "QEMU_MODULE_DIR=" + emulator.path(libraries, "qemu")}
	if err := g.cluster.StartProgram(ctx, append(env, qemu...)...); err != nil {
		return err
	}
	// Once QEMU has made the socket and the tap, bring the tap up. Open the socket to all, since QEMU is root and the caller may not be.
	const connect = `chmod 666 "$0" && ip link set "$1" up && ip address add "$2" dev "$1"`
	if err := testenv.Poll(ctx, cluster.Timeout, func() error {
		_, err := g.cluster.Exec(ctx, "busybox", "sh", "-c", connect, g.path(monitorSocket), tap, tapAddress)
		return err
	}); err != nil {
		// A log is named after the first word of the command line, and QEMU was started through env.
		return fmt.Errorf("start QEMU: %w\n%s", err, testenv.Tail(g.cluster.LogFile("env"), 20))
	}
	return nil
}

// join waits until the guest has booted, loads the container images into its containerd, and waits until its Node is ready.
func (g *Guest) join(ctx context.Context) error {
	if err := g.awaitBoot(ctx, "test -S /run/containerd/containerd.sock"); err != nil {
		return err
	}
	const load = "for image in " + imageDir + `/*; do ctr --timeout=0 --connect-timeout=5m --namespace=k8s.io images import "$image"; done`
	if _, err := g.Shell(ctx, load); err != nil {
		return err
	}
	return g.waitForNode(ctx)
}

// waitForNode waits until the kubelet of the present boot has made its Node ready.
func (g *Guest) waitForNode(ctx context.Context) error {
	bootID, err := g.Shell(ctx, "cat /proc/sys/kernel/random/boot_id")
	if err != nil {
		return err
	}
	return testenv.Poll(ctx, bootTimeout, func() error {
		var node corev1.Node
		err := g.cluster.Client.Get(ctx, client.ObjectKey{Name: NodeName}, &node)
		switch {
		case err != nil:
			return err
		case node.Status.NodeInfo.BootID != bootID:
			return errors.New("the kubelet has not reported since the boot")
		case len(node.Spec.Taints) > 0: // A Node that is not ready has a taint.
			return fmt.Errorf("the node has the taints %v", node.Spec.Taints)
		}
		return nil
	})
}

// awaitBoot runs a script in a guest that is booting, until it succeeds.
//
// Early in a boot, the emulated interrupt controller now and then misses the end of a timer interrupt, and that CPU gets
// no further one. The kernel reports the stall on its console. Only a reset ends the stall, so awaitBoot then resets the guest.
func (g *Guest) awaitBoot(ctx context.Context, script string) error {
	handledStalls := g.stalls()
	return testenv.Poll(ctx, bootTimeout, func() error {
		_, err := g.Shell(ctx, script)
		if err == nil {
			return nil
		}
		if g.stalls() > handledStalls {
			err = errors.Join(err, g.Monitor(ctx, "system_reset", nil))
			handledStalls = g.stalls()
		}
		time.Sleep(time.Second)
		return err
	})
}

// stalls counts the kernel's reports of a CPU without timer interrupts, in all boots.
func (g *Guest) stalls() int {
	console, _ := os.ReadFile(g.path(consoleFile)) // QEMU may not have made it yet.
	return strings.Count(string(console), "Possible timer handling issue")
}

// Reboot flushes the disks, resets the machine, and waits for its Node. Sticks stay plugged in.
func (g *Guest) Reboot(ctx context.Context) error {
	// /run is emptied by a boot, so this file tells the old boot from the new one.
	if _, err := g.Shell(ctx, "touch /run/old-boot; sync"); err != nil {
		return err
	}
	if err := g.Monitor(ctx, "system_reset", nil); err != nil {
		return err
	}
	if err := g.awaitBoot(ctx, "test ! -e /run/old-boot"); err != nil {
		return err
	}
	return g.waitForNode(ctx)
}

// Shell runs a script in the guest as root, and returns its trimmed output. The script stops at the first command
// that fails. Start anything that should outlive it with systemd-run.
func (g *Guest) Shell(ctx context.Context, script string) (string, error) {
	// The guest serves a shell on port 23. That connection carries no exit status, so the request prints the status after the output.
	const statusMark = "\nexit status "
	quoted := "'" + strings.ReplaceAll(script, "'", `'\''`) + "'"
	request := fmt.Sprintf(`sh -ec %s </dev/null 2>&1; echo "%s$?"; exit`, quoted, statusMark)
	reply, err := g.cluster.Exec(ctx, "busybox", "sh", "-c", `printf '%s\n' "$0" | busybox nc -w 10 "$1" 23`, request, address)
	if err != nil {
		return "", err
	}
	out, status, _ := strings.Cut(reply, statusMark)
	out = strings.TrimSpace(out)
	if status != "0\n" {
		return "", fmt.Errorf("in the guest, %q ended with the status %q: %s", script, strings.TrimSpace(status), out)
	}
	return out, nil
}

// Await runs a script in the guest until it succeeds.
func (g *Guest) Await(ctx context.Context, script string) error {
	return testenv.Poll(ctx, Timeout, func() error {
		_, err := g.Shell(ctx, script)
		if err != nil {
			time.Sleep(time.Second) // Poll slowly, since each attempt takes CPU time from the emulated guest.
		}
		return err
	})
}

// Describe returns the ends of the guest's console and journal, for a failure.
func (g *Guest) Describe(ctx context.Context) string {
	journal, err := g.Shell(ctx, "journalctl --lines=30 --no-hostname | cut -c -300")
	if err != nil {
		journal = err.Error()
	}
	return fmt.Sprintf("--- the guest's console\n%s\n--- the guest's journal\n%s\n", testenv.Tail(g.path(consoleFile), 20), journal)
}
