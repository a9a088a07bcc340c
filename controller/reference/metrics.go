package main

import (
	"regexp"
	"slices"
	"strings"
)

// Metrics are found in the text of the Go files, where each is defined by Prometheus' options or by a call of gauge or counter. Both
// patterns capture the name and the help text. A help text ends with the metric's labels and the values that they may have, as in "Labels:
// resource; state: healthy, unhealthy." test/e2e compares the page with the metrics that are really served.
var (
	metricOptions = regexp.MustCompile(`Name: +"nodefit_(\w+)",\s+Help: +"(.*?)"`)
	metricCall    = regexp.MustCompile(`\b(?:gauge|counter)\("(?:nodefit_)?(\w+)",\s+"(.*?)"`)
)

// labelName matches the word that starts each label in a help text: resource and state in the example above.
var labelName = regexp.MustCompile(`(^|; )(\w+)`)

// metricTables returns a table for each program.
func (s *source) metricTables() string {
	rows := map[string][]string{}
	for _, f := range s.files {
		matches := slices.Concat(metricOptions.FindAllStringSubmatch(f.text, -1), metricCall.FindAllStringSubmatch(f.text, -1))
		for _, match := range matches {
			name, helpText := "nodefit_"+match[1], match[2]
			meaning, labels, _ := strings.Cut(helpText, " Labels: ")
			labels = labelName.ReplaceAllString(strings.TrimSuffix(labels, "."), "$1`$2`") // Put each label's name in backquotes.
			server := serverOf(f.path, name)
			rows[server] = append(rows[server], row(quoted(name), metricType(name), labels, markdown(meaning)))
		}
	}
	var page strings.Builder
	page.WriteString(markdown("docs/metrics.md says how to scrape these.") + "\n")
	for _, server := range []string{"The companion", "The controller", "The controller, with host setup"} {
		slices.Sort(rows[server])
		page.WriteString("\n## " + server + "\n\n" + header("Metric", "Type", "Labels", "Meaning") + strings.Join(rows[server], ""))
	}
	return page.String()
}

// serverOf returns the heading of the program that serves a metric, given the file that defines the metric.
func serverOf(path, name string) string {
	switch {
	case strings.HasPrefix(path, "controller/companion/"):
		return "The companion"
	case strings.HasPrefix(name, "nodefit_setup_"):
		return "The controller, with host setup"
	default:
		return "The controller"
	}
}

// metricType follows Prometheus' conventions for names.
func metricType(name string) string {
	switch {
	case strings.HasSuffix(name, "_total"):
		return "counter"
	case strings.HasSuffix(name, "_duration_seconds"):
		return "histogram"
	default:
		return "gauge"
	}
}
