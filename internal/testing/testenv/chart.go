package testenv

import (
	"bytes"
	"fmt"
	"os/exec"
	"testing"
)

// HelmTemplate renders the chart as the release nodefit. The error includes what Helm said.
func HelmTemplate(tb testing.TB, flags ...string) ([]byte, error) {
	tb.Helper()
	chart, err := Path("deployment/helm/nodefit")
	Require(tb, err)
	cmd := exec.CommandContext(tb.Context(), Program(tb, "helm"), append([]string{"template", "nodefit", chart}, flags...)...)
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("%w: %s", err, &stderr)
	}
	return out, nil
}
