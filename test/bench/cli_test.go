package bench

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/nodefit/nodefit/api/v1alpha1"
	"github.com/nodefit/nodefit/internal/testing/testenv"
)

const legacyPod = `{metadata: {labels: {app: legacy}}, spec: {volumes: [{name: stick, hostPath: {path: /dev/example1-7}}],
  containers: [{name: main, image: app, securityContext: {privileged: true}, volumeMounts: [{name: stick, mountPath: /dev/ttyUSB0}]}]}}`

// commands are run in this order. Each must print its text, so that an early error cannot pass for speed.
var commands = []struct{ line, prints string }{
	{"hardware", "LAST"},
	{"hardware -o json", "LAST"},
	{"hardware -o yaml", "LAST"},
	{"hardware LAST", "Accelerator"},
	{"devices", "LAST"},
	{"devices -o json", "LAST"},
	{"devices -o yaml", "LAST"},
	{"devices LAST", "Accelerator"},
	{"features LAST", "kernel.config"},
	{"topology LAST", "ZONE"},
	{"suggest LAST", "kind: DevicePolicy"},
	{"autoscaler", "nodefit.io/gpu"},
	{"adopt daemonset/legacy --node LAST", "DevicePolicy"},
	{"adopt daemonset/legacy", "DevicePolicy"},
	{"validate -f rule.yaml", ""},
	{"import generic-device-plugin -f generic.yaml --domain example.com", "DevicePolicy"},
	{"rules", "accelerated"},
	{"plan -f rule.yaml", laterLabel},
	{"plan -f policy.yaml", "nodefit.io/extra"},
	{"explain pod waiting", "nodefit.io/gpu"},
	{"explain daemonset legacy", "node-00000"},
	{"explain node LAST " + firstLabel, "=true"},
	{"cordon LAST pci:0000:41:00.0 --reason test", "cordoned on"},
	{"uncordon LAST pci:0000:41:00.0", "uncordoned on"},
	{"restart legacy --node LAST --timeout 0", "will be restarted"},
	{"prune --dry-run", "would be pruned"},
	{"prune --dry-run -o yaml", "LAST"},
	{"doctor", "policies:"},
}

func BenchmarkCommands10Nodes(b *testing.B)   { benchmarkCommands(b, 10) }
func BenchmarkCommands5000Nodes(b *testing.B) { benchmarkCommands(b, 5000) }

func benchmarkCommands(b *testing.B, size int) {
	cli, s, dir, last := testenv.Binary(b, "kubectl-nodefit"), newStandIn(b), b.TempDir(), machineName(size-1)
	s.populate(size, podsPerNode)
	s.addSubjects(last)
	controller := s.startController()
	s.await(firstLabel, size)
	controller.stop()
	reports := make([]*v1alpha1.NodeDevices, size) // They are made now, so that making them is not timed as part of a command.
	for i := range reports {
		reports[i] = machineDevices(i)
	}
	follow(s, "previews", func(p *v1alpha1.Preview) { s.answer(p, reports) })
	for name, content := range map[string]string{
		"rule.yaml":    "{apiVersion: nfd.k8s-sigs.io/v1alpha1, kind: NodeFeatureRule, metadata: {name: all}, spec: {rules: " + ruleForAll + "}}",
		"policy.yaml":  policyNamed("extra"),
		"generic.yaml": "devices: [{name: serial, groups: [{paths: [{path: /dev/ttyUSB0}]}]}]",
	} {
		must(b, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
	}
	for _, command := range commands {
		b.Run(command.line, func(b *testing.B) {
			args := strings.Fields(strings.ReplaceAll(command.line, "LAST", last))
			output, spent := timeCommand(b, dir, cli, append(args, "--kubeconfig", s.kubeconfig, "--nodefit-namespace=default"))
			if want := strings.ReplaceAll(command.prints, "LAST", last); !strings.Contains(output, want) || want == "" && spent.err != nil {
				b.Fatalf("it ended with %v, and did not print %q:\n%.2000s", spent.err, want, output)
			}
			b.Logf("%.2f s, %.2f CPU-s, %.0f MiB", spent.seconds, spent.cpuSeconds, spent.peakMiB)
			report(b, spent.seconds, 3, "s")
			report(b, spent.peakMiB, 300, "peak-RSS-MiB")
		})
	}
}

// addSubjects adds the objects that the commands are asked about.
func (s *standIn) addSubjects(node string) {
	waiting := machinePod(0, 0)
	waiting.Name, waiting.UID, waiting.Spec.NodeName, waiting.Status = "waiting", "waiting", "", corev1.PodStatus{Phase: corev1.PodPending}
	waiting.Spec.Containers[0].Resources.Limits["nodefit.io/gpu"] = resource.MustParse("7")
	s.pods.put(waiting)
	s.create("/apis/apps/v1/namespaces/default/daemonsets",
		`{apiVersion: apps/v1, kind: DaemonSet, metadata: {name: legacy}, spec: {selector: {matchLabels: {app: legacy}}, template: `+legacyPod+`}}`)
	s.create(nodefitAPI+"nodeagents", `{apiVersion: nodefit.io/v1alpha1, kind: NodeAgent, metadata: {name: legacy},
  spec: {daemonSet: {namespace: default, name: legacy}, nodes: [{devicePolicy: serial}]}}`)
	s.create("/apis/topology.node.k8s.io/v1alpha2/noderesourcetopologies", `{apiVersion: topology.node.k8s.io/v1alpha2, kind: NodeResourceTopology,
  metadata: {name: `+node+`}, zones: [{name: node-0, type: Node, resources: [{name: cpu, capacity: "64", allocatable: "62", available: "30"}]}]}`)
}

// answer has each machine that is asked say that it would serve a VF under each policy of a Preview.
func (s *standIn) answer(p *v1alpha1.Preview, reports []*v1alpha1.NodeDevices) {
	var selectors []labels.Selector // Real machines each parse them at the same time, so here that is done once.
	for _, text := range p.Spec.NodeSelectors {
		selector, err := labels.Parse(text)
		if err != nil {
			s.Error(err)
			return
		}
		selectors = append(selectors, selector)
	}
	for _, report := range reports {
		own := labelsOf(s.nodes.get(report.Name))
		if !slices.ContainsFunc(selectors, func(selector labels.Selector) bool { return selector.Matches(own) }) {
			continue
		}
		answer := v1alpha1.PreviewAnswer{UID: p.UID}
		for _, policy := range p.Spec.DevicePolicies {
			answer.Resources = append(answer.Resources, spareAs(report, policy.Name))
		}
		report.Status.Previews = []v1alpha1.PreviewAnswer{answer}
		s.devices.put(report)
	}
}

// spareAs returns a resource of a policy, with a VF that no pod holds.
func spareAs(report *v1alpha1.NodeDevices, policy string) v1alpha1.Resource {
	spare := report.Status.Resources[1]
	spare.Name, spare.Policy, spare.Devices = "nodefit.io/"+policy, policy, spare.Devices[7:]
	return spare
}

type spending struct {
	seconds, cpuSeconds, peakMiB float64
	err                          error
}

// timeCommand runs a program under GNU time, since a child that Go starts inherits its parent's peak RSS.
func timeCommand(b *testing.B, dir, program string, args []string) (output string, spent spending) {
	b.Helper()
	out, err := os.Create(filepath.Join(dir, "output"))
	must(b, err)
	defer out.Close()
	peak := filepath.Join(dir, "peak")
	cmd := exec.CommandContext(b.Context(), "time", append([]string{"--quiet", "--format=%M", "--output", peak, program}, args...)...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = dir, out, out
	began := time.Now()
	if err := cmd.Start(); err != nil {
		b.Fatal(fmt.Errorf("this benchmark needs GNU time: %w", err))
	}
	spent.err = cmd.Wait()
	spent.seconds, spent.cpuSeconds = time.Since(began).Seconds(), (cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()).Seconds()
	kibibytes, err := strconv.Atoi(strings.TrimSpace(string(encoded(os.ReadFile(peak)))))
	must(b, err)
	spent.peakMiB = float64(kibibytes) / 1024
	return string(encoded(os.ReadFile(out.Name()))), spent
}
