package main

import (
	"fmt"
	"strings"

	"github.com/Masterminds/semver/v3"
	"github.com/google/go-containerregistry/pkg/name"
)

// localRegistry is the registry of the chart's default image, and of the image in the archive. Nobody can publish there.
const localRegistry = "localhost"

// names says what a release is called in its registry.
type names struct {
	version      string
	image, chart name.Tag
	// inRegistry is false for a release that is only files.
	inRegistry bool
}

func parseNames(registry, chartPath, version string) (names, error) {
	// Helm needs a semantic version, and an image's tag cannot contain the + that starts build metadata.
	if parsed, err := semver.StrictNewVersion(version); err != nil || parsed.Metadata() != "" {
		return names{}, fmt.Errorf("VERSION %q is not like 1.2.3 or 1.2.3-rc.1", version)
	}
	n := names{version: version, inRegistry: registry != ""}
	if !n.inRegistry {
		registry = localRegistry
	}
	if strings.Contains(registry, "://") {
		return names{}, fmt.Errorf("REGISTRY %q has a scheme: start it with the host", registry)
	}
	registry = strings.TrimSuffix(registry, "/")
	// Without strict validation, a name with no host would go to Docker Hub.
	var err error
	n.image, err = name.NewTag(registry+"/nodefit:"+version, name.StrictValidation)
	if err != nil {
		return names{}, fmt.Errorf("REGISTRY %q is not like registry.example.com/team: %w", registry, err)
	}
	n.chart, err = name.NewTag(registry+"/"+chartPath+":"+version, name.StrictValidation)
	if err != nil {
		return names{}, fmt.Errorf("CHART_PATH %q is not like charts/nodefit: %w", chartPath, err)
	}
	if n.chart.Name() == n.image.Name() {
		return names{}, fmt.Errorf("CHART_PATH %q is the image's own repository", chartPath)
	}
	return n, nil
}

// imageRepository returns the image's name without its tag, spelt as it was given. The library's own n.image.Context() would turn
// docker.io into index.docker.io, which nodes' mirrors do not match.
func (n names) imageRepository() string { return strings.TrimSuffix(n.image.String(), ":"+n.version) }
