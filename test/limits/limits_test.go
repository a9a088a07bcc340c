package limits

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/nodefit/nodefit/internal/testing/testenv"
	"github.com/nodefit/nodefit/mocks/fakehost"
)

// waitTimeout bounds each wait by the clock, on a machine that may be busy.
const waitTimeout = 5 * time.Minute

// program is one of cmd/, and the mebibytes of data that it may map.
type program struct {
	name   string
	memory int
}

var (
	plugin     = program{"nodefit-plugin", 128} // the chart's limit
	controller = program{"nodefit-controller", 128}
	cli        = program{"kubectl-nodefit", 256}
)

// command returns the program under its caps, with no cluster to be found. Go exits with 2
// when memory runs out, and the kernel kills it when time does.
func (p program) command(t *testing.T, cpuSeconds int, args ...string) *exec.Cmd {
	t.Helper()
	binary := testenv.Binary(t, p.name)
	ctx, cancel := context.WithTimeout(t.Context(), waitTimeout)
	t.Cleanup(cancel)
	caps := fmt.Sprintf(`ulimit -d %d && ulimit -t %d && exec "$@"`, p.memory<<10, cpuSeconds)
	cmd := exec.CommandContext(ctx, "sh", append([]string{"-c", caps, "sh", binary}, args...)...)
	cmd.Env = []string{"HOME=" + t.TempDir(), "GOMAXPROCS=2"}
	return cmd
}

// refuses checks that the program fails, with the expected text in an output of sensible size. It returns the output.
func (p program) refuses(t *testing.T, want string, args ...string) string {
	t.Helper()
	cmd := p.command(t, 10, args...)
	out, err := cmd.CombinedOutput()
	if cmd.ProcessState.ExitCode() != 1 || !strings.Contains(string(out), want) || len(out) > 1<<20 {
		t.Errorf("%s: %v, with %d bytes of output, want %q in\n%.600s", p.name, err, len(out), want, out)
	}
	return string(out)
}

func file(t *testing.T, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "f.yaml")
	testenv.Require(t, os.WriteFile(path, []byte(content), 0o644))
	return path
}

// numbered repeats text n times, with each # replaced by the count so far.
func numbered(n int, text string) string {
	var all strings.Builder
	for i := range n {
		all.WriteString(strings.ReplaceAll(text, "#", strconv.Itoa(i)))
	}
	return all.String()
}

func policy(name, spec string) string {
	return "---\n{apiVersion: nodefit.io/v1alpha1, kind: DevicePolicy, metadata: {name: " + name + "}, spec: {" + spec + "}}\n"
}

func TestFilesThatNoProgramReads(t *testing.T) {
	bomb := "a0: &a0 [x]\n"
	for i := range 30 {
		bomb += fmt.Sprintf("a%d: &a%[1]d [%s]\n", i+1, strings.Repeat(fmt.Sprintf("*a%d,", i), 9))
	}
	sparse := file(t, "")
	testenv.Require(t, os.Truncate(sparse, 8<<30))
	const values = "f.yaml: expands to more than the limit of"
	for name, c := range map[string]struct{ path, want string }{
		"8 GiB":                  {sparse, "f.yaml: is larger than the limit of 4 MiB"},
		"aliases of aliases":     {file(t, bomb), values},
		"an alias of itself":     {file(t, "&a [*a, *a]"), values},
		"aliases of long text":   {file(t, "[&a "+strings.Repeat("x", 1<<20)+strings.Repeat(", *a", 10_000)+"]"), values + " 4 MiB"},
		"aliases as documents":   {file(t, "{kind: List, items: [&a ["+strings.Repeat("x,", 10_000)+"]"+strings.Repeat(",*a", 10_000)+"]}"), values},
		"two million values":     {file(t, "["+strings.Repeat("x,", 2_000_000)+"]"), values},
		"a million documents":    {file(t, strings.Repeat("---\n", 1_000_000)), values},
		"a million comments":     {file(t, "a:\n"+strings.Repeat("#\n\n", 1_000_000)), values},
		"a million levels":       {file(t, strings.Repeat("[", 1_000_000)), values},
		"twenty thousand levels": {file(t, strings.Repeat("[", 20_000)), "exceeded max depth"},
	} {
		t.Run(name, func(t *testing.T) {
			root := fakehost.New(t).Root
			plugin.refuses(t, c.want, "scan", "--host-root", root, "--policies", c.path)
			plugin.refuses(t, c.want, "scan", "--host-root", root, "--config", c.path)
			controller.refuses(t, c.want, "--config", c.path, "--kubeconfig", filepath.Join(root, "none"))
			cli.refuses(t, c.want, "validate", "-f", c.path)
		})
	}
}

func TestSettingsThatPassTheParser(t *testing.T) {
	for name, c := range map[string]struct{ value, want string }{
		"one key many times": {"{" + strings.Repeat("a,", 20_000) + "}", "core.sleepInterval.a: is given twice"},
		"many keys":          {"{" + numbered(24_000, "k#,") + "}", "core.sleepInterval: must be a duration"},
		"nesting":            {strings.Repeat("[", 5000) + strings.Repeat("]", 5000), "core.sleepInterval" + strings.Repeat("[0]", 62) + ": is nested more than 64 levels deep"},
		"just within":        {"{" + strings.Repeat("a,", 49_990) + "}", "expands to more than the limit of 50000 values"},
	} {
		t.Run(name, func(t *testing.T) {
			plugin.refuses(t, c.want, "scan", "--host-root", fakehost.New(t).Root, "--config", file(t, "core: {sleepInterval: "+c.value+"}"))
		})
	}
}

func TestPolicies(t *testing.T) {
	const virtual = "devices: [{virtual: {}}]"
	h := fakehost.New(t)
	for i := range uint32(100) {
		h.Char(fmt.Sprint("/dev/tty", i), 4, i)
	}
	for name, c := range map[string]struct{ content, want string }{
		"a million shares":       {policy("p", "shares: 1000000, "+virtual), "spec.shares: is 1000000, and must be from 1 to 10000"},
		"a million by a glob":    {policy("p", "shares: 10000, devices: [{paths: [{path: /dev/tty*}]}]"), "1000000 shares of 100 devices make a list of"},
		"a million by policies":  {numbered(100, policy("p#", "shares: 10000, "+virtual)), "this node would have 110000 shares, and the limit is 100000"},
		"devices":                {numbered(200, policy("p#", "devices: [{paths: [{path: /dev/tty*}]}]")), "this node would have 8200 devices, and the limit is 8192"},
		"policies":               {numbered(1000, policy("p#", virtual)), "this node already has 256 policies, which is the limit"},
		"documents":              {strings.Repeat("--- x\n", 40_000), "past their limit of 1024 documents"},
		"entries":                {policy("p", "devices: ["+strings.Repeat("{virtual: {}},", 10_000)+"]"), "spec.devices: has 10000 items, and the limit is 64"},
		"a variable":             {policy("p", "env: {A: "+strings.Repeat("x", 1<<20)+"}, "+virtual), "spec.env.A: is 1048577 bytes long"},
		"a long value is quoted": {policy("p", "allocation: "+strings.Repeat("x", 1<<20)+", "+virtual), `spec.allocation: "xxx`},
	} {
		t.Run(name, func(t *testing.T) {
			plugin.refuses(t, c.want, "scan", "--host-root", h.Root, "--policies", file(t, c.content))
		})
	}
}

func TestADirectoryOfPolicies(t *testing.T) {
	for _, c := range []struct {
		files         int
		content, want string
	}{
		{1025, "", "has 1025 files, and the limit is 1024"},
		{100, "[" + strings.Repeat("x,", 40_000) + "]", "with the files before it, expands to more than the limit of 50000 values"},
	} {
		h := fakehost.New(t)
		for i := range c.files {
			h.File(fmt.Sprintf("/policies/%d.yaml", i), c.content)
		}
		plugin.refuses(t, c.want, "scan", "--host-root", h.Root, "--policies", h.Path("/policies"))
	}
}

// plan runs the controller's own evaluator, with no cluster.
func TestRulesAndReports(t *testing.T) {
	const head = "{apiVersion: nfd.k8s-sigs.io/v1alpha1, "
	template := func(text string) string {
		return "{name: t, labelsTemplate: " + strconv.Quote(text) + ", matchFeatures: [{feature: cpu.cpuid, matchName: {op: Exists}}]}"
	}
	const work = "the template does too much work"
	for name, c := range map[string]struct{ rules, labels, want string }{
		"loops":         {rules: template(`{{range 2000000000}}{{range 2000000000}}{{end}}{{end}}`), want: work},
		"recursion":     {rules: template(`{{define "a"}}{{template "a"}}{{template "a"}}{{end}}{{template "a"}}`), want: work},
		"doubling":      {rules: template(`{{$s := "a"}}{{range 60}}{{$s = print $s $s}}{{end}}`), want: work},
		"a long action": {rules: template(`{{range 2000000000}}{{if and` + strings.Repeat(" 1", 30_000) + `}}{{end}}{{end}}`), want: work},
		"comparisons": {
			rules: template(`{{$a := repeat 3000000 "a"}}{{$b := repeat 3000000 "a"}}{{range 99999}}{{if eq $a` + strings.Repeat(" $b", 9) + `}}{{end}}{{end}}`),
			want:  work,
		},
		"output": {rules: template(`{{range 2000000000}}a=0123456789{{end}}`), want: "the template yields more than 256 KiB"},
		"regular expressions": {
			rules: "{name: r, matchFeatures: [{feature: cpu.cpuid, matchName: {op: InRegexp, value: [" + strings.Repeat(`"a{1000}",`, 50_000) + "]}}]}",
			want:  "regular expressions have more than 200000 parts",
		},
		"rules":              {rules: numbered(20_000, "{name: r#},"), want: "only the cluster's first 5000 rules are evaluated"},
		"labels from rules":  {rules: "{name: r, labels: {" + numbered(50_000, "l#: x,") + "}}", want: "a node takes 2000 labels"},
		"labels in a report": {rules: "{name: r, labels: {last: x}}", labels: numbered(50_000, "l#: x,"), want: "a node takes 2000 labels"},
		"bad labels":         {rules: "{name: r, labels: {" + numbered(50_000, "l#: x y,") + "}}", want: "only the first 100 refusals"},
	} {
		t.Run(name, func(t *testing.T) {
			report := head + `kind: NodeFeature, metadata: {namespace: nodefit, name: n, labels: {nfd.node.kubernetes.io/node-name: n}},
  spec: {features: {flags: {cpu.cpuid: {elements: {AVX2: {}}}}}, labels: {` + c.labels + "}}}"
			rules := head + "kind: NodeFeatureRule, metadata: {name: r}, spec: {rules: [" + c.rules + "]}}"
			cli.refuses(t, c.want, "plan", "-f", file(t, rules), "--reports", file(t, report))
		})
	}
}

func TestErrorsStayTextOnATerminal(t *testing.T) {
	missing := filepath.Join(t.TempDir(), "a\x1b[2J\u009b")
	for _, out := range []string{
		plugin.refuses(t, `a\x1b[2J\u009b`, "scan", "--host-root", fakehost.New(t).Root, "--config", missing),
		cli.refuses(t, `a\x1b[2J\u009b`, "validate", "-f", missing),
		cli.refuses(t, `a\u001b[2J\u009b`, "validate", "-f", missing, "-o", "json"),
		cli.refuses(t, `a\e[2J\x9B`, "validate", "-f", missing, "-o", "yaml"),
	} {
		if strings.ContainsAny(out, "\x1b\u009b") {
			t.Errorf("a terminal would act on %q", out)
		}
	}
}
