package cli_test

import (
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/nodefit/nodefit/controller/cli"
	"github.com/nodefit/nodefit/internal/program"
	"github.com/nodefit/nodefit/internal/testing/rig"
	"github.com/nodefit/nodefit/internal/testing/testenv"
)

// result is what a run of the program came to.
type result struct {
	*testing.T
	stdout, stderr string
	err            error
}

// run gives the program no cluster, unless args name one.
func run(t *testing.T, stdin string, args ...string) result {
	t.Helper()
	var stdout, stderr strings.Builder
	err := cli.Reading(strings.NewReader(stdin))(t.Context(), append([]string{"--kubeconfig=" + filepath.Join(t.TempDir(), "none")}, args...), &stdout, &stderr)
	return result{t, stdout.String(), stderr.String(), err}
}

// on runs a command line, split at spaces, against a rig.
func on(r *rig.Rig, line string) result {
	r.Helper()
	return run(r.T, "", append(strings.Fields(line), "--kubeconfig="+r.Server.Kubeconfig)...)
}

var padding = regexp.MustCompile(` {3,}`)

// prints checks that it succeeded with just this output, in which " | " stands between columns.
func (r result) prints(want string) {
	r.Helper()
	if got := strings.TrimSpace(padding.ReplaceAllString(r.stdout, " | ")); r.err != nil || got != strings.TrimSpace(want) {
		r.Errorf("got %v and\n%s\nwant\n%s", r.err, got, want)
	}
}

// fails checks that it failed with an error that has some text.
func (r result) fails(want string) {
	r.Helper()
	if r.err == nil || !strings.Contains(r.err.Error(), want) {
		r.Errorf("got %v and\n%s\nwant an error with %q", r.err, r.stdout, want)
	}
}

// file writes one for the length of the test.
func file(t *testing.T, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "f.yaml")
	testenv.Require(t, os.WriteFile(path, []byte(content), 0o644))
	return path
}

func TestMistakesOnTheCommandLineAreToldFromFailures(t *testing.T) {
	for line, usage := range map[string]bool{"restrat": true, "restart": true, "restart a": true, "restart a --nod=n": true, "restart a --node=n": false} {
		err := run(t, "", strings.Fields(line)...).err
		if _, is := errors.AsType[program.UsageError](err); err == nil || is != usage {
			t.Errorf("%s: %v", line, err)
		}
	}
}

func TestRestart(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	r.AddNode("n1", map[string]string{"pool": "a"})
	r.AddNode("n2", nil)
	r.ApplyYAML(`{apiVersion: nodefit.io/v1alpha1, kind: NodeAgent, metadata: {name: a},
	  spec: {daemonSet: {namespace: default, name: d}, nodes: [{selector: {matchLabels: {pool: a}}}]}}`)
	stop := r.StartController()
	rig.Await(r, "true", func() string { return r.Node("n1").Labels["run.nodefit.io/a"] })
	on(r, "restart a --node n1").prints("nodeagent/a restarted on n1")
	on(r, "restart a --node n2").fails("a is not wanted on node n2")
	on(r, "restart b --node n1").fails(`"b" not found`)
	stop()
	on(r, "restart a --node n1 --timeout 1ms").fails("the request stands")

	completed := run(t, "", "__complete", "restart", "--kubeconfig="+r.Server.Kubeconfig, "a", "--node", "n")
	completed.prints("n1\nn2\n:4")
}
