package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/nodefit/nodefit/internal/testing/testenv"
)

// residentMemory is the one metric of Go's own that a query uses.
const residentMemory = "process_resident_memory_bytes"

var (
	word     = regexp.MustCompile(`\w+`)
	selector = regexp.MustCompile(`\b([a-zA-Z_]\w*)\s*(\{[^}]*\})?(\s*\()?`)
	matcher  = regexp.MustCompile(`(\w+)\s*(=~|!~|!=|=)\s*"([^"]*)"`)
	grouping = regexp.MustCompile(`\b(by|on|without|ignoring|group_left)\s*\(([^)]*)\)`)
	// shown matches a label in a panel's legend, or in an alert's text.
	shown = regexp.MustCompile(`\{\{(?:\s*\$labels\.)?(\w+)\s*\}\}`)
)

// A catalog has the labels of every metric that Prometheus would hold, with their values as in [family].
type catalog map[string]map[string][]string

func newCatalog(t *testing.T) catalog {
	t.Helper()
	target := map[string][]string{"namespace": nil, "pod": nil} // The operator adds these.
	for _, monitor := range podMonitors(t) {
		for _, r := range monitor.Spec.PodMetricsEndpoints[0].Relabelings {
			target[r.TargetLabel] = append(target[r.TargetLabel], strings.Fields(r.Replacement)...)
		}
	}
	c := catalog{"up": target, residentMemory: target}
	for _, heading := range []string{"The companion", "The controller"} {
		for name, f := range documentedMetrics(t, heading) {
			for label, values := range target {
				if _, taken := f.Labels[label]; taken {
					t.Errorf("Prometheus would rename the label %s of %s", label, name)
				}
				f.Labels[label] = values
			}
			if f.Type == "histogram" {
				name, f.Labels["le"] = name+"_bucket", nil
			}
			c[name] = f.Labels
		}
	}
	return c
}

// check finds the names in a query, and in the text that shows its result, that do not exist. Syntax is for promtool.
func (c catalog) check(query, text string) error {
	var errs []error
	labels := map[string]bool{}
	for _, s := range selector.FindAllStringSubmatch(grouping.ReplaceAllString(query, ""), -1) {
		name, matchers, isCall := s[1], s[2], s[3] != ""
		if isCall || slices.Contains([]string{"and", "or", "unless", "offset"}, name) {
			continue
		}
		if c[name] == nil {
			errs = append(errs, fmt.Errorf("there is no metric %s", name))
		}
		for label := range c[name] {
			labels[label] = true
		}
		for _, m := range matcher.FindAllStringSubmatch(matchers, -1) {
			if values, ok := c[name][m[1]]; !ok || values != nil && !slices.Contains(values, m[3]) {
				errs = append(errs, fmt.Errorf("%s has no series with %s", name, m[0]))
			}
		}
	}
	groupings := grouping.FindAllStringSubmatch(query, -1)
	for _, g := range groupings {
		for _, label := range word.FindAllString(g[2], -1) {
			if !labels[label] {
				errs = append(errs, fmt.Errorf("there is no label %s to group by", label))
			}
		}
	}
	for _, s := range shown.FindAllStringSubmatch(text, -1) {
		if !labels[s[1]] || len(groupings) > 0 && !slices.Contains(word.FindAllString(groupings[0][2], -1), s[1]) {
			errs = append(errs, fmt.Errorf("the result has no label %s to show", s[1]))
		}
	}
	return errors.Join(errs...)
}

type rule struct {
	Alert       string            `json:"alert,omitempty"`
	Record      string            `json:"record,omitempty"`
	Expr        string            `json:"expr"`
	Annotations map[string]string `json:"annotations,omitempty"`
}

type ruleGroup struct {
	Name  string `json:"name"`
	Rules []rule `json:"rules"`
}

type ruleFile struct {
	Groups []ruleGroup `json:"groups"`
}

// chartAlerts returns the chart's PrometheusRule as a rule file, and the alerts in it.
func chartAlerts(t *testing.T, flags ...string) (path string, alerts []rule) {
	t.Helper()
	spec := render(t, "PrometheusRule", append(flags, "--set=monitoring.alerts.enabled=true")...)[0].Object["spec"]
	path = writeYAML(t, spec)
	content, err := os.ReadFile(path)
	var file ruleFile
	testenv.Require(t, errors.Join(err, yaml.Unmarshal(content, &file)))
	for _, group := range file.Groups {
		alerts = append(alerts, group.Rules...)
	}
	return path, alerts
}

func writeYAML(t *testing.T, value any) (path string) {
	t.Helper()
	path = filepath.Join(t.TempDir(), "file.yaml")
	content, err := yaml.Marshal(value)
	testenv.Require(t, errors.Join(err, os.WriteFile(path, content, 0o600)))
	return path
}

func promtool(t *testing.T, args ...string) {
	t.Helper()
	if out, err := exec.CommandContext(t.Context(), testenv.Program(t, "promtool"), args...).CombinedOutput(); err != nil {
		t.Errorf("promtool: %v\n%s", err, out)
	}
}

// dashboardQueries maps each query of a panel or a variable to the text that shows its result.
func dashboardQueries(t *testing.T) map[string]string {
	t.Helper()
	var dashboard struct {
		Templating struct {
			List []struct{ Name, Type, Query string }
		}
		Panels []struct {
			Targets []struct{ Expr, LegendFormat string }
		}
	}
	content := testenv.ReadFile(t, "deployment/dashboard/nodefit.json")
	testenv.Require(t, json.Unmarshal([]byte(content), &dashboard))
	queries, known, targets := map[string]string{}, []string{"__rate_interval", "__all"}, 0
	for _, variable := range dashboard.Templating.List {
		known = append(known, variable.Name)
		if m := regexp.MustCompile(`^label_values\((.*), (\w+)\)$`).FindStringSubmatch(variable.Query); m != nil {
			queries[m[1]] += "{{" + m[2] + "}}"
		} else if variable.Type != "datasource" {
			t.Errorf("cannot check the variable %s", variable.Name)
		}
	}
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			queries[strings.ReplaceAll(target.Expr, "$__rate_interval", "1m")] += target.LegendFormat
			targets++
		}
	}
	if all := strings.Count(content, `"expr"`); targets != all {
		t.Errorf("found %d of the dashboard's %d queries", targets, all)
	}
	for _, use := range regexp.MustCompile(`\$\{?(\w+)`).FindAllStringSubmatch(content, -1) {
		if !slices.Contains(known, use[1]) {
			t.Errorf("the dashboard has no variable %s", use[1])
		}
	}
	return queries
}

func TestQueriesParseAndUseOnlyWhatExists(t *testing.T) {
	queries, group := dashboardQueries(t), ruleGroup{Name: "dashboard"}
	for query := range queries {
		group.Rules = append(group.Rules, rule{Record: fmt.Sprint("query", len(group.Rules)), Expr: query})
	}
	file, alerts := chartAlerts(t)
	promtool(t, "check", "rules", file, writeYAML(t, ruleFile{[]ruleGroup{group}}))

	for _, alert := range alerts {
		queries[alert.Expr] += alert.Annotations["summary"] + alert.Annotations["description"]
	}
	c := newCatalog(t)
	for query, text := range queries {
		if err := c.check(query, text); err != nil {
			t.Errorf("%s: %v", query, err)
		}
	}
	for query, text := range map[string]string{
		`sum(nodefit_device)`:                "",
		`nodefit_devices{health="bad"}`:      "",
		`nodefit_devices{state="bad"}`:       "",
		`up{job="nodefit"}`:                  "",
		`sum by (kind) (nodefit_devices)`:    "",
		`sum by (state) (nodefit_devices)`:   "{{resource}}",
		`nodefit_leader == 0`:                "{{ $labels.resource }}",
		`rate(nodefit_allocations[1m]) > 10`: "",
	} {
		if c.check(query, text) == nil {
			t.Errorf("the check misses the mistake in %s %s", query, text)
		}
	}
}

// Its series are made up, to show that brief faults fire nothing. test/alerts has what the programs really export.
func TestEachAlertFiresOnItsFaultAndNoOther(t *testing.T) {
	// Values are a sample a minute for an hour, in promtool's notation.
	const zero, one, rising = "0x60", "1x60", "0+1x60"
	cases := map[string]struct{ series, good, bad string }{
		"NodefitNodePodDown":                {`up{job="nodefit-node"}`, one, zero},
		"NodefitPluginDown":                 {`nodefit_plugin_connected`, "1x57 0 0 0", zero},
		"NodefitResourceNotRegistered":      {`nodefit_resource_registered`, one, zero},
		"NodefitRegistrationFlapping":       {`nodefit_registrations_total`, "1x55 2x4", rising},
		"NodefitDeviceUnhealthy":            {`nodefit_devices{state="unhealthy"}`, "0x55 1x4", one},
		"NodefitAllocationsFailing":         {`nodefit_allocation_failures_total`, one, "0x55 1x4"},
		"NodefitPolicyRefused":              {`nodefit_policies_refused`, zero, one},
		"NodefitReportWritesFailing":        {`nodefit_report_writes_total{result="error"}`, "0x55 1x4", rising},
		"NodefitNoLeader":                   {`nodefit_leader`, one, "1x30"},
		"NodefitConfigInvalid":              {`nodefit_config_valid`, one, zero},
		"NodefitRuleInvalid":                {`nodefit_rules_invalid`, zero, one},
		"NodefitNodeWritesFailing":          {`nodefit_node_writes_total{result="error"}`, "0x55 1x4", rising},
		"NodefitReportsMissing":             {`nodefit_nodes_without_report`, "0x50 1x9", one},
		"NodefitBrakeOn":                    {`nodefit_nodes_braked`, zero, one},
		"NodefitWebhookCertificateExpiring": {`nodefit_admission_certificate_expiry_timestamp_seconds`, "86400x60", zero},
		"NodefitImageLookupsFailing":        {`nodefit_image_lookups_total{result="error"}`, "0x55 1x4", rising},
	}
	type object = map[string]any
	var tests []object
	file, alerts := chartAlerts(t)
	for _, alert := range alerts {
		if _, ok := cases[alert.Alert]; !ok {
			t.Errorf("%s has no case", alert.Alert)
		}
	}
	for _, faulty := range slices.Sorted(maps.Keys(cases)) {
		var input []object
		for name, c := range cases {
			input = append(input, object{"series": c.series, "values": map[bool]string{false: c.good, true: c.bad}[name == faulty]})
		}
		tests = append(tests, object{"name": faulty, "interval": "1m", "input_series": input, "promql_expr_test": []object{{
			"expr": `count by (alertname) (ALERTS{alertstate="firing"})`, "eval_time": "1h",
			"exp_samples": []object{{"labels": fmt.Sprintf("{alertname=%q}", faulty), "value": 1}},
		}}})
	}
	promtool(t, "test", "rules", writeYAML(t, object{"rule_files": []string{file}, "tests": tests}))
}

func TestChartLeavesOutDisabledAlerts(t *testing.T) {
	_, all := chartAlerts(t)
	_, fewer := chartAlerts(t, "--set=monitoring.alerts.disabled={NodefitBrakeOn}")
	if len(fewer) != len(all)-1 || slices.ContainsFunc(fewer, func(r rule) bool { return r.Alert == "NodefitBrakeOn" }) {
		t.Errorf("of %d alerts, these are left: %v", len(all), fewer)
	}
}
