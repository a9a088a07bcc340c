// Release builds nodefit's image, its SBOM and its chart with no container engine, and pushes them or writes them to files.
// Run it through `make release` or `make dist`.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/nodefit/nodefit/internal/program"
)

func main() { os.Exit(program.Main("release", run)) }

func run(ctx context.Context, args []string, stdout, stderr io.Writer) error {
	flags := program.NewFlags("release", "Builds the image, its SBOM and the chart of the checkout in the working directory.")
	version := flags.String("release", "", "the release's `version`, such as 1.2.3")
	platformList := flags.String("platforms", "", "the image's `platforms`, such as linux/amd64,linux/arm/v7")
	buildFlags := flags.String("build-flags", "", "`flags` for go build")
	ldflags := flags.String("ldflags", "", "`flags` for the linker")
	source := flags.String("source", "", "the `URL` of the source code, for the image's label")
	helm := flags.String("helm", "helm", "the `path` of Helm")
	registry := flags.String("registry", "", "the `registry`, and the path in it, at which the chart names the image")
	chartPath := flags.String("chart-path", "charts/nodefit", "the chart's `repository` below the registry's path")
	files := flags.String("files", "", "write files into this `directory`, and push nothing")
	if err := flags.Parse(args, stdout); err != nil {
		return err
	}
	platforms, err := parsePlatforms(*platformList)
	if err != nil {
		return err
	}
	if *registry == "" && *files == "" {
		return errors.New("set REGISTRY to a registry that your nodes can pull from, such as registry.example.com/team")
	}
	names, err := parseNames(*registry, *chartPath, *version)
	if err != nil {
		return err
	}
	var target *pusher // It stays nil if the release is written to files.
	if *files == "" {
		// Check the login first, since the build takes minutes.
		target, err = connect(ctx, names, *helm)
		if err != nil {
			return err
		}
	}

	stage, err := os.MkdirTemp("", "nodefit-release-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(stage)
	goFlags := append(strings.Fields(*buildFlags), "-ldflags", *ldflags)
	builds, err := compile(ctx, stage, platforms, goFlags, stderr)
	if err != nil {
		return err
	}
	r, err := assemble(names, *source, builds)
	if err != nil {
		return err
	}
	r.chart, err = packageChart(ctx, *helm, chartDir, names, r.digest)
	if err != nil {
		return err
	}
	if target == nil {
		return r.write(*files)
	}
	if err := target.push(ctx, r); err != nil {
		return err
	}
	_, err = fmt.Fprintf(stdout, "Pushed %s@%s, its SBOM and its chart. To install:\n\n"+
		"helm install nodefit oci://%s --version %s --namespace nodefit --create-namespace\n",
		names.image, r.digest, names.chart.Context(), *version)
	return err
}
