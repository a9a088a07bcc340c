package main

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"sigs.k8s.io/yaml"
)

const chartDir = "deployment/helm/nodefit"

// A chart is a packaged Helm chart.
type chart struct {
	archive  []byte
	metadata []byte // its Chart.yaml, as JSON
}

// packageChart packages the chart in the directory source. If the release goes to a registry, the chart names the image by its digest.
func packageChart(ctx context.Context, helm, source string, n names, digest v1.Hash) (chart, error) {
	stage, err := os.MkdirTemp("", "nodefit-chart-")
	if err != nil {
		return chart{}, err
	}
	defer os.RemoveAll(stage)
	dir := filepath.Join(stage, "nodefit")
	if err := os.CopyFS(dir, os.DirFS(source)); err != nil {
		return chart{}, fmt.Errorf("copy %s: %w", source, err)
	}
	if n.inRegistry {
		if err := pinImage(filepath.Join(dir, "values.yaml"), n.imageRepository(), digest); err != nil {
			return chart{}, err
		}
	}
	if _, err := runHelm(ctx, helm, "package", dir, "--version", n.version, "--app-version", n.version, "--destination", stage); err != nil {
		return chart{}, err
	}
	path := filepath.Join(stage, chartFile(n.version))
	metadata, err := runHelm(ctx, helm, "show", "chart", path)
	if err != nil {
		return chart{}, err
	}
	var c chart
	c.metadata, err = yaml.YAMLToJSON(metadata)
	if err != nil {
		return chart{}, fmt.Errorf("helm show chart: %w", err)
	}
	c.archive, err = os.ReadFile(path)
	return c, err
}

func chartFile(version string) string { return "nodefit-" + version + ".tgz" }

// pinImage writes the image's repository and digest into values.yaml. It edits the file as text, since `helm show values` prints the file's
// comments and layout.
func pinImage(path, repository string, digest v1.Hash) error {
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	values := string(data)
	for _, line := range []struct{ old, pinned string }{
		{"  repository: " + localRegistry + "/nodefit\n", fmt.Sprintf("  repository: %q\n", repository)},
		{"  digest: \"\"\n", fmt.Sprintf("  digest: %q\n", digest)},
	} {
		if count := strings.Count(values, line.old); count != 1 {
			return fmt.Errorf("values.yaml has the line %q %d times, not once", line.old, count)
		}
		values = strings.Replace(values, line.old, line.pinned, 1)
	}
	return os.WriteFile(path, []byte(values), 0o644)
}

func runHelm(ctx context.Context, helm string, args ...string) ([]byte, error) {
	cmd := exec.CommandContext(ctx, helm, args...)
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("helm %s: %w: %s", args[0], err, bytes.TrimSpace(stderr.Bytes()))
	}
	return out, nil
}
