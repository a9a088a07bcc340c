package peers

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"
	"testing"

	"github.com/nodefit/nodefit/controller/cli"
	"github.com/nodefit/nodefit/internal/testing/testenv"
	"github.com/nodefit/nodefit/test/internal/cluster"
)

var (
	selector    = regexp.MustCompile(`\b(nodefit_\w+|up)\b(\{[^}]*\})?`)
	legendLabel = regexp.MustCompile(`\{\{(\w+)\}\}`)
	labelValues = regexp.MustCompile(`^label_values\((.*), (\w+)\)$`)
)

// faultyObjects are a policy that the node refuses, a rule that does not compile, and a node with no report.
const faultyObjects = `---
{apiVersion: nodefit.io/v1alpha1, kind: DevicePolicy, metadata: {name: bad}, spec: {devices: [{virtual: {}}, {virtual: {}}]}}
---
{apiVersion: nfd.k8s-sigs.io/v1alpha1, kind: NodeFeatureRule, metadata: {name: bad}, spec: {rules: [{name: r, labelsTemplate: "{{"}]}}
---
{apiVersion: v1, kind: Node, metadata: {name: silent, labels: {pool: a}, annotations: {example.com/made-up: "true"}}}`

// steeringAgent has the webhook called for pods with the label traced.
const steeringAgent = `
apiVersion: nodefit.io/v1alpha1
kind: NodeAgent
metadata: {name: tracer}
spec:
  daemonSet: {namespace: default, name: tracer}
  nodes: [{selector: {matchLabels: {pool: b}}}]
  workloads: {podSelector: {matchLabels: {traced: "true"}}}`

// TestPrometheus takes an alert that is pending as raised. test/alerts and test/e2e check when each one fires.
func TestPrometheus(t *testing.T) {
	program := peer(t, "prometheus")
	m, ctx := cluster.NewMachine(t, cluster.Options{}), t.Context()
	c := m.Cluster
	p := startPrometheus(t, c, program)

	t.Log("All is well: a pod holds a stick, and another stick is cordoned.")
	pull := m.PlugSpareStick("1-1", "HELD", 0)
	testenv.Require(t, c.Apply(ctx, testenv.ReadFile(t, "deployment/examples/zigbee.yaml")+"---"+steeringAgent))
	testenv.Require(t, c.RunPod(ctx, cluster.NewPod("hub", zigbee)))
	m.PlugSpareStick("1-2", "SPARE", 1)
	testenv.Require(t, c.WaitForAllocatable(ctx, zigbee, 2))
	cordon := []string{"cordon", cluster.NodeName, "usb:SPARE", "--reason=drops frames", "--kubeconfig=" + c.Kubeconfig}
	testenv.Eventually(t, cluster.Timeout, func() error { return cli.Reading(nil)(ctx, cordon, io.Discard, io.Discard) })
	p.await(`nodefit_devices{state="cordoned"} == 1`)
	p.await(`count(up == 1) == count(up) and count(count by (job) (up)) == 2`)
	p.awaitAlerts(nil)
	p.checkAlertsHaveInput()

	t.Log("The held stick goes, and bad objects come.")
	pull()
	testenv.Require(t, c.Apply(ctx, faultyObjects))
	p.awaitAlerts(map[string]string{
		"NodefitDeviceUnhealthy": "On node1, 1 of nodefit.io/zigbee cannot be used.",
		"NodefitPolicyRefused":   "On 1 nodes a policy is not served",
		"NodefitRuleInvalid":     "The output of 1 rules is frozen.",
		"NodefitReportsMissing":  "Rules are not applied to 1 nodes.",
	})
	kubectl(t, c, "run", "traced", "--image="+cluster.Busybox, "--labels=traced=true", "--dry-run=server")
	p.checkDashboard(map[string]string{
		"Leaders": "1", "Plugins down": "0", "Not registered": "0", "Unhealthy devices": "1", "Policy refusals": "1",
		"Invalid rules": "1", "Nodes with no report": "1", "Nodes braked": "0", "Shares held": "0.5",
		"Shares held, by namespace": "1", "Devices that flap: losses in an hour": "1", "Cordoned devices": "1",
	})

	t.Log("Those are mended, and the controller stops.")
	m.PlugSpareStick("1-1", "HELD", 0)
	testenv.Require(t, c.Delete(ctx, faultyObjects))
	p.awaitAlerts(nil)
	kubectl(t, c, "scale", "deployment", "nodefit-controller", "--namespace="+cluster.Namespace, "--replicas=0")
	p.awaitAlerts(map[string]string{"NodefitNoLeader": "New nodes get no labels"})
}

// awaitAlerts waits until every rule evaluates, and just those in want are raised, with that text in their descriptions.
func (p prometheus) awaitAlerts(want map[string]string) {
	p.t.Helper()
	testenv.Eventually(p.t, cluster.Timeout, func() error {
		rules, err := p.rules()
		errs, raised := []error{err}, 0
		for _, r := range rules {
			if r.Health != "ok" {
				errs = append(errs, fmt.Errorf("%s is %s: %s", r.Name, r.Health, r.LastError))
			}
			for _, alert := range r.Alerts {
				raised++
				got := alert.Annotations["description"]
				if text, wanted := want[r.Name]; !wanted || !strings.Contains(got, text) {
					errs = append(errs, fmt.Errorf("%s says %q", r.Name, got))
				}
			}
		}
		if raised != len(want) {
			errs = append(errs, fmt.Errorf("%d alerts are raised, want %q", raised, want))
		}
		return errors.Join(errs...)
	})
}

// checkAlertsHaveInput checks that no alert is quiet only because it reads a series that is not there.
func (p prometheus) checkAlertsHaveInput() {
	p.t.Helper()
	rules, err := p.rules()
	testenv.Require(p.t, err)
	if want := strings.Count(testenv.ReadFile(p.t, "deployment/helm/nodefit/files/alerts.yaml"), "- alert: "); len(rules) != want {
		p.t.Fatalf("the server has %d rules, want %d", len(rules), want)
	}
	for _, r := range rules {
		inputs := selector.FindAllString(r.Query, -1)
		if len(inputs) == 0 {
			p.t.Errorf("found no series in %s", r.Query)
		}
		for _, input := range inputs {
			p.await(input)
		}
	}
}

// A target is a query of the dashboard, and the text that names each of its results.
type target struct{ Expr, LegendFormat string }

// dashboardTargets returns the queries by the title of their panel, or the name of their variable.
func dashboardTargets(t *testing.T) map[string][]target {
	t.Helper()
	var dashboard struct {
		Templating struct {
			List []struct{ Name, Query string }
		}
		Panels []struct {
			Title   string
			Targets []target
		}
	}
	testenv.Require(t, json.Unmarshal([]byte(testenv.ReadFile(t, "deployment/dashboard/nodefit.json")), &dashboard))
	targets := map[string][]target{}
	for _, variable := range dashboard.Templating.List {
		if m := labelValues.FindStringSubmatch(variable.Query); m != nil {
			targets[variable.Name] = []target{{m[1], "{{" + m[2] + "}}"}}
		}
	}
	for _, panel := range dashboard.Panels {
		targets[panel.Title] = append(targets[panel.Title], panel.Targets...)
	}
	return targets
}

// checkDashboard waits until every query has a result, with the variables at All and with one choice each.
// values has what some panels must show, by title.
func (p prometheus) checkDashboard(values map[string]string) {
	p.t.Helper()
	targets := dashboardTargets(p.t)
	for title := range values {
		if len(targets[title]) == 0 {
			p.t.Errorf("the dashboard has no panel %q", title)
		}
	}
	for _, variables := range []*strings.Replacer{
		strings.NewReplacer("$__rate_interval", "5m", "$namespace", ".*", "$node", ".*", "$resource", ".*"),
		strings.NewReplacer("$__rate_interval", "5m", "$namespace", cluster.Namespace, "$node", cluster.NodeName, "$resource", zigbee),
	} {
		testenv.Eventually(p.t, cluster.Timeout, func() error {
			var errs []error
			for title, queries := range targets {
				for _, q := range queries {
					if err := p.shows(variables.Replace(q.Expr), q.LegendFormat, values[title]); err != nil {
						errs = append(errs, fmt.Errorf("%s: %w", title, err))
					}
				}
			}
			return errors.Join(errs...)
		})
	}
}

// shows checks that a query has results, each with the labels of the legend and with the value want. "" stands for any number.
func (p prometheus) shows(expr, legend, want string) error {
	result, err := p.query(expr)
	if err != nil {
		return err
	}
	if len(result) == 0 {
		return errors.New("no data")
	}
	for _, s := range result {
		if got := s.Value[1]; got == "NaN" || want != "" && got != want {
			return fmt.Errorf("%v is %v, want %q", s.Metric, got, want)
		}
		for _, label := range legendLabel.FindAllStringSubmatch(legend, -1) {
			if s.Metric[label[1]] == "" {
				return fmt.Errorf("%v has no %s for the legend", s.Metric, label[1])
			}
		}
	}
	return nil
}
