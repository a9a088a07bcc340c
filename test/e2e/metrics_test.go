package e2e

import (
	"fmt"
	"maps"
	"net"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodefit/nodefit/internal/testing/testenv"
	"github.com/nodefit/nodefit/test/internal/cluster"
)

// A family is a metric's type, and the sorted values of each label. A label that may have any has nil.
type family struct {
	Type   string
	Labels map[string][]string
}

// documentedMetrics returns the rows under a heading of docs/reference/metrics.md.
func documentedMetrics(t *testing.T, heading string) map[string]family {
	t.Helper()
	_, section, _ := strings.Cut(testenv.ReadFile(t, "docs/reference/metrics.md"), "\n## "+heading+"\n")
	section, _, _ = strings.Cut(section, "\n## ")
	families := map[string]family{}
	for _, row := range regexp.MustCompile("(?m)^\\| `(\\w+)` \\| (\\w+) \\|([^|]*)\\|").FindAllStringSubmatch(section, -1) {
		f := family{row[2], map[string][]string{}}
		for _, label := range regexp.MustCompile("`(\\w+)`([^;]*)").FindAllStringSubmatch(row[3], -1) {
			f.Labels[label[1]] = slices.Sorted(slices.Values(word.FindAllString(label[2], -1)))
		}
		families[row[1]] = f
	}
	return families
}

// scrape asks a pod that a PodMonitor selects, at the address that Prometheus would.
func scrape(t *testing.T, c *cluster.Cluster, monitor *podMonitor) (map[string]family, error) {
	var pods corev1.PodList
	testenv.Require(t, c.Client.List(t.Context(), &pods, client.MatchingLabels(monitor.Spec.Selector.MatchLabels)))
	for _, pod := range pods.Items {
		for _, container := range pod.Spec.Containers {
			for _, port := range container.Ports {
				if port.Name != monitor.Spec.PodMetricsEndpoints[0].Port {
					continue
				}
				address := net.JoinHostPort(pod.Status.PodIP, strconv.Itoa(int(port.ContainerPort)))
				page, err := c.Exec(t.Context(), "busybox", "wget", "-qO-", "http://"+address+"/metrics")
				if err != nil {
					return nil, err
				}
				return parseMetrics(page)
			}
		}
	}
	return nil, fmt.Errorf("%s finds nothing to scrape", monitor.Name)
}

func parseMetrics(page string) (map[string]family, error) {
	parser := expfmt.NewTextParser(model.LegacyValidation)
	parsed, err := parser.TextToMetricFamilies(strings.NewReader(page))
	families := map[string]family{}
	for name, served := range parsed {
		f := family{strings.ToLower(served.GetType().String()), map[string][]string{}}
		for _, series := range served.GetMetric() {
			for _, label := range series.GetLabel() {
				values := f.Labels[label.GetName()]
				if i, found := slices.BinarySearch(values, label.GetValue()); !found {
					f.Labels[label.GetName()] = slices.Insert(values, i, label.GetValue())
				}
			}
		}
		families[name] = f
	}
	return families, err
}

type podMonitor struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Selector            metav1.LabelSelector `json:"selector"`
		PodMetricsEndpoints []struct {
			Port        string `json:"port"`
			Relabelings []struct {
				TargetLabel string `json:"targetLabel"`
				Replacement string `json:"replacement"`
			} `json:"relabelings"`
		} `json:"podMetricsEndpoints"`
	} `json:"spec"`
}

func podMonitors(t *testing.T) map[string]*podMonitor {
	t.Helper()
	monitors := map[string]*podMonitor{}
	for _, object := range render(t, "PodMonitor", "--set=monitoring.podMonitors.enabled=true") {
		monitors[object.GetName()] = &podMonitor{}
		testenv.Require(t, runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, monitors[object.GetName()]))
	}
	return monitors
}

// The test of queries relies on this one, since it takes the manual's word for what exists.
func testManualListsExactlyTheMetricsThatAreServed(t *testing.T, c *cluster.Cluster) {
	monitors := podMonitors(t)
	// Only a device that has gone has a series of losses.
	const resource, node = "nodefit.io/measured", hotplugDir + "/measured"
	onNode(t, c, "mknod", node, "c", "1", "5") // another /dev/zero
	apply(t, c, policy("measured", node, 1))
	testenv.Require(t, c.WaitForAllocatable(t.Context(), resource, 1))
	onNode(t, c, "rm", node)
	run(t, c, cluster.NewPod("measured", offerFuse(t, c, "measured-holder", 1))) // Only a held one has series of holders.
	for name, heading := range map[string]string{"nodefit-node": "The companion", "nodefit-controller": "The controller"} {
		want := documentedMetrics(t, heading)
		eventually(t, func() error {
			got, err := scrape(t, c, monitors[name])
			if err != nil {
				return err
			}
			if _, served := got[residentMemory]; name == "nodefit-controller" && !served {
				return fmt.Errorf("%s is not served", residentMemory)
			}
			maps.DeleteFunc(got, func(name string, _ family) bool {
				return strings.HasPrefix(name, "go_") || strings.HasPrefix(name, "process_")
			})
			for name, f := range got {
				for label := range f.Labels {
					if want[name].Labels[label] == nil {
						f.Labels[label] = nil
					}
				}
			}
			if diff := cmp.Diff(want, got); diff != "" {
				return fmt.Errorf("%s (-documented +served):\n%s", heading, diff)
			}
			return nil
		})
	}
}
