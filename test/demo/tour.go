package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodefit/nodefit/internal/testing/testenv"
	"github.com/nodefit/nodefit/test/internal/cluster"
)

const (
	policyFile = "test/demo/policy.yaml"
	ruleFile   = "test/demo/rule.yaml"
	claimFile  = "test/demo/claim.yaml"
	stickFile  = "test/demo/stick.yaml"

	// stickDir exists only on the cluster's node.
	stickDir = "/run/demo"

	fuse       = "nodefit.io/fuse"
	fuseShares = 2 // how many containers may hold /dev/fuse at once, as policyFile says
)

func step(title string) { fmt.Printf("\n==> %s\n", title) }

func say(format string, args ...any) {
	for line := range strings.Lines(strings.TrimRight(fmt.Sprintf(format, args...), "\n") + "\n") {
		fmt.Print("    ", line)
	}
}

// A tour is the demo's steps. Each checks what it shows, and the first that fails ends the demo. The exported methods that the steps call,
// such as RunPod, are the cluster's.
type tour struct{ *cluster.Cluster }

func (t tour) run(ctx context.Context) error {
	if err := t.showKubectl(ctx, "get", "nodes"); err != nil {
		return err
	}
	for _, s := range []struct {
		title string
		run   func(context.Context) error
	}{
		{"Build nodefit's image, and install the Helm chart", t.install},
		{"Offer /dev/fuse to two containers at once", t.offerFuse},
		{"Run a pod that asks for it, and one that does not; neither has any capability", t.useFuse},
		{"Unplug a running pod's device, and plug it in again under another number", t.replug},
		{"Offer /dev/zero through DRA, and claim it from a pod that is not root", t.claim},
		{"Describe the node with a rule", t.applyRule},
		{"Kill the kubelet, and start it again", t.restartKubelet},
	} {
		step(s.title)
		if err := s.run(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (t tour) install(ctx context.Context) error {
	if err := t.Install(ctx, "--set=plugin.allowPaths={/dev,"+stickDir+"}"); err != nil {
		return err
	}
	return t.showKubectl(ctx, "get", "pods", "--namespace", cluster.Namespace)
}

func (t tour) offerFuse(ctx context.Context) error {
	if err := t.apply(ctx, policyFile); err != nil {
		return err
	}
	return t.showAllocatable(ctx, fuse, fuseShares)
}

func (t tour) useFuse(ctx context.Context) error {
	if err := t.runHolder(ctx, "asks"); err != nil {
		return err
	}
	other := cluster.NewPod("does-not-ask")
	if err := t.RunPod(ctx, other); err != nil {
		return err
	}
	if err := t.Open(ctx, other, cluster.Fuse); err == nil {
		return errors.New("a pod that did not ask for the device opened it")
	} else if !errors.Is(err, cluster.ErrCannotOpen) {
		return err
	}
	say("Pod %q cannot open it.", other.Name)
	if err := t.WaitForHolders(ctx, fuse, "default/asks/main"); err != nil {
		return err
	}
	return t.showKubectl(ctx, "get", "nodedevices", "-o",
		"custom-columns=NODE:.metadata.name,DEVICE:..hostPath,HOLDERS:..holders[*].pod")
}

func (t tour) replug(ctx context.Context) error {
	if err := t.onNode(ctx, "mkdir "+stickDir); err != nil {
		return err
	}
	if err := t.plug(ctx, 0 /* minor */); err != nil {
		return err
	}
	if err := t.apply(ctx, stickFile); err != nil {
		return err
	}
	pod := cluster.NewPod("hub", "nodefit.io/stick")
	if err := t.RunPod(ctx, pod); err != nil {
		return err
	}
	if err := t.showStick(ctx, pod, 0); err != nil {
		return err
	}
	if err := t.onNode(ctx, "rm "+stickDir+"/stick"); err != nil {
		return err
	}
	if err := t.showEvent(ctx, "DeviceLost"); err != nil {
		return err
	}
	if err := t.plug(ctx, 1 /* minor */); err != nil {
		return err
	}
	if err := t.showEvent(ctx, "DeviceReturned"); err != nil {
		return err
	}
	if err := t.showStick(ctx, pod, 1); err != nil {
		return err
	}
	if err := t.WaitForPhase(ctx, pod, corev1.PodRunning); err != nil {
		return err
	}
	if pod.Status.ContainerStatuses[0].RestartCount > 0 {
		return errors.New("the container was restarted")
	}
	say("It is still the same container.")
	return nil
}

// plug makes a device file that stands for a USB stick. No driver has its major number, so opening it touches no hardware.
func (t tour) plug(ctx context.Context, minor uint32) error {
	return t.onNode(ctx, fmt.Sprintf("mknod %s/stick c %d %d", stickDir, cluster.SpareMajor, minor))
}

// onNode prints a command, and runs it as root on the cluster's node.
func (t tour) onNode(ctx context.Context, line string) error {
	say("node# %s", line)
	_, err := t.Exec(ctx, strings.Fields("busybox "+line)...)
	return err
}

// showStick waits until the pod's /dev/stick has the given minor number and the pod may open it, and then lists the file.
func (t tour) showStick(ctx context.Context, pod *corev1.Pod, minor uint32) error {
	if err := t.WaitToReach(ctx, pod, "/dev/stick", minor); err != nil {
		return err
	}
	return t.showKubectl(ctx, "exec", pod.Name, "--", "ls", "-l", "/dev/stick")
}

func (t tour) showEvent(ctx context.Context, reason string) error {
	return testenv.Poll(ctx, cluster.Timeout, func() error {
		var events corev1.EventList
		if err := t.Client.List(ctx, &events, client.MatchingFields{"reason": reason}); err != nil {
			return err
		}
		if len(events.Items) == 0 {
			return fmt.Errorf("there is no Event %s", reason)
		}
		event := events.Items[0]
		say("Pod %q has the Event %s: %s", event.InvolvedObject.Name, reason, event.Message)
		return nil
	})
}

func (t tour) claim(ctx context.Context) error {
	if err := t.apply(ctx, claimFile); err != nil {
		return err
	}
	pod := cluster.NewPod("claims")
	pod.Spec.SecurityContext = &corev1.PodSecurityContext{RunAsUser: new(int64(1234))}
	cluster.UseClaim(&pod.Spec, "zeros")
	if err := t.RunPod(ctx, pod); err != nil {
		return err
	}
	if err := t.Open(ctx, pod, "/dev/claimed"); err != nil {
		return err
	}
	say("Pod %q, which runs as user 1234 and uses that claim, opened /dev/claimed.", pod.Name)
	return t.showKubectl(ctx, "get", "deviceclasses,resourceslices,resourceclaims")
}

func (t tour) applyRule(ctx context.Context) error {
	if err := t.apply(ctx, ruleFile); err != nil {
		return err
	}
	for _, label := range []string{"example.com/modern-kernel", "device.nodefit.io/fuse"} {
		if err := t.WaitForLabel(ctx, label, "true"); err != nil {
			return err
		}
		say("The Node has the label %s=true.", label)
	}
	return t.showAllocatable(ctx, "example.com/tracers", 4) // The rule in ruleFile sets that amount.
}

func (t tour) restartKubelet(ctx context.Context) error {
	if err := t.Restart(ctx, cluster.Kubelet); err != nil {
		return err
	}
	if err := t.WaitForRegistrations(ctx, fuse, 1); err != nil { // A new kubelet counts registrations from zero.
		return err
	}
	say("The plugin has registered with the new kubelet.")
	if err := t.showAllocatable(ctx, fuse, fuseShares); err != nil {
		return err
	}
	if err := t.runHolder(ctx, "asks-later"); err != nil {
		return err
	}
	// The pod "asks" has been running since useFuse. NewPod only names it here, and creates nothing.
	if err := t.Open(ctx, cluster.NewPod("asks"), cluster.Fuse); err != nil {
		return err
	}
	say("Pod %q still can.", "asks")
	if err := t.showKubectl(ctx, "get", "pods"); err != nil {
		return err
	}
	return t.showKubectl(ctx, "get", "devicepolicies")
}

// runHolder runs a pod that asks for /dev/fuse, and checks that the pod can open it.
func (t tour) runHolder(ctx context.Context, name string) error {
	pod := cluster.NewPod(name, fuse)
	if err := t.RunPod(ctx, pod); err != nil {
		return err
	}
	if err := t.Open(ctx, pod, cluster.Fuse); err != nil {
		return err
	}
	say("Pod %q, with the limit %s: 1, opened %s.", name, fuse, cluster.Fuse)
	return nil
}

func (t tour) apply(ctx context.Context, file string) error {
	path, err := testenv.Path(file)
	if err != nil {
		return err
	}
	manifest, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	say("$ kubectl apply -f %s\n%s", file, manifest)
	return t.Apply(ctx, string(manifest))
}

// showKubectl runs kubectl, and prints the command with its output.
func (t tour) showKubectl(ctx context.Context, args ...string) error {
	out, err := t.Kubectl(ctx, args...)
	say("$ kubectl %s\n%s", strings.Join(args, " "), out)
	return err
}

func (t tour) showAllocatable(ctx context.Context, resource corev1.ResourceName, n int64) error {
	if err := t.WaitForAllocatable(ctx, resource, n); err != nil {
		return err
	}
	say("The Node offers %s: %d.", resource, n)
	return nil
}
