package compat

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/nodefit/nodefit/mocks/fakehost"
	"github.com/nodefit/nodefit/test/internal/cluster"
)

// In these command lines, $RELEASE stands for the release's source tree.
var (
	offlineCommands = []string{
		"validate -f $RELEASE/deployment/examples",
		"validate -f testdata/faulty.yaml",
		"import generic-device-plugin --domain example.com -f $RELEASE/controller/cli/testdata/import/generic-config.yaml",
		"import sriov --domain example.com -f $RELEASE/controller/cli/testdata/import/sriov-config.json",
		"import nfd -f $RELEASE/controller/cli/testdata/import/nfd.yaml",
		"import nfd --rules -f $RELEASE/controller/cli/testdata/import/nfd.yaml",
	}
	// The upgrade from the last release runs these on its cluster.
	clusterCommands = []string{
		"autoscaler",
		"devices",
		"doctor",
		"explain daemonset tracer",
		"explain node $NODE example.com/stick",
		"explain pod pending",
		"features $NODE",
		"plan --delete -f testdata/objects.yaml",
		"prune --dry-run",
		"rules",
		"suggest --all $NODE",
		"topology $NODE",
	}
)

// compareOutput runs both versions of a program on the same input, and compares their JSON and their exit codes.
func compareOutput(t *testing.T, program, line string, more ...string) breaks {
	t.Helper()
	release, working := trees(t)
	run := func(tr tree) (printed any, exitCode int) {
		args := append(strings.Fields(line), "--output=json")
		for i, arg := range args {
			args[i] = strings.NewReplacer("$RELEASE", string(release), "$NODE", cluster.NodeName).Replace(arg)
		}
		cmd := tr.command(t, program, append(args, more...)...)
		var stderr strings.Builder
		cmd.Stderr = &stderr
		out, err := cmd.Output()
		if !json.Valid(out) || slices.Contains([]string{"null", "[]", "{}"}, strings.TrimSpace(string(out))) {
			t.Fatalf("%s printed nothing to compare: %v\n%s%s", cmd, err, out, &stderr)
		}
		return decode[any](t, string(out)), cmd.ProcessState.ExitCode()
	}
	old, oldCode := run(release)
	now, nowCode := run(working)
	command := program + " " + line
	b := compareJSON(command+": ", old, now)
	if oldCode != nowCode {
		b.add(command, "the exit code was %d, and is %d", oldCode, nowCode)
	}
	return b
}

func TestScanJSON(t *testing.T) {
	for name, host := range map[string]*fakehost.Host{
		"Raspberry Pi": fakehost.RaspberryPi(t), "mini PC": fakehost.MiniPC(t), "server": fakehost.Server(t, 2),
	} {
		t.Run(name, func(t *testing.T) {
			compareOutput(t, "nodefit-plugin", "scan --policies $RELEASE/deployment/examples", "--host-root="+host.Root).report(t)
			compareOutput(t, "nodefit-plugin", "scan --policies testdata/faulty.yaml", "--host-root="+host.Root).report(t)
		})
	}
}

func TestOfflineJSON(t *testing.T) {
	for _, line := range offlineCommands {
		compareOutput(t, "kubectl-nodefit", line).report(t)
	}
}

func TestEveryCommandThatPrintsJSONIsCompared(t *testing.T) {
	release, _ := trees(t)
	for flag := range commandLine(t, release, "kubectl-nodefit") {
		command, printsJSON := strings.CutSuffix(strings.TrimPrefix(flag, "kubectl-nodefit "), " --output")
		runs := func(line string) bool { return strings.HasPrefix(line, command) }
		if printsJSON && !slices.ContainsFunc(slices.Concat(offlineCommands, clusterCommands), runs) {
			t.Errorf("no test compares the JSON of %s", command)
		}
	}
}
