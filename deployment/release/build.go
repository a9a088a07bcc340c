package main

import (
	"cmp"
	"context"
	"debug/buildinfo"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime/debug"
	"slices"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
)

// A build is the image's programs for one platform.
type build struct {
	platform v1.Platform
	root     string // the directory that becomes the image's /
	// programs has each program's modules and their versions, for the bill of materials.
	programs []*debug.BuildInfo
}

// platformPattern captures the architecture and the optional variant, such as arm and v7 in linux/arm/v7.
var platformPattern = regexp.MustCompile(`^linux/([a-z0-9]+)(?:/(v\d))?$`)

func parsePlatforms(list string) ([]v1.Platform, error) {
	var platforms []v1.Platform
	for entry := range strings.FieldsSeq(strings.ReplaceAll(list, ",", " ")) {
		parts := platformPattern.FindStringSubmatch(entry)
		if parts == nil {
			return nil, fmt.Errorf("PLATFORMS: %q is not like linux/amd64 or linux/arm/v7", entry)
		}
		platform := v1.Platform{OS: "linux", Architecture: parts[1], Variant: parts[2]}
		if platform.Architecture == "arm" && platform.Variant == "" {
			platform.Variant = "v7"
		}
		if platform.Architecture == "arm64" && platform.Variant == "v8" { // This is another name for linux/arm64.
			platform.Variant = ""
		}
		if platform.Variant != "" && platform.Architecture != "arm" && platform.Architecture != "amd64" {
			return nil, fmt.Errorf("PLATFORMS: %q has a variant, and only those of arm and amd64 can be built", entry)
		}
		if slices.ContainsFunc(platforms, platform.Equals) {
			return nil, fmt.Errorf("PLATFORMS has %s twice", platform)
		}
		platforms = append(platforms, platform)
	}
	if len(platforms) == 0 {
		return nil, fmt.Errorf("PLATFORMS %q names no platform", list)
	}
	return platforms, nil
}

// compile builds the programs for each platform, below the directory stage.
func compile(ctx context.Context, stage string, platforms []v1.Platform, goFlags []string, progress io.Writer) ([]build, error) {
	var builds []build
	for _, platform := range platforms {
		fmt.Fprintln(progress, "Building the image for", platform)
		root := filepath.Join(stage, platform.Architecture+platform.Variant)
		args := slices.Concat([]string{"build"}, goFlags, []string{"-o", root + "/", "./cmd/nodefit-..."})
		cmd := exec.CommandContext(ctx, "go", args...)
		cmd.Env = append(os.Environ(), goEnv(platform)...)
		cmd.Stderr = progress
		if err := cmd.Run(); err != nil {
			return nil, fmt.Errorf("go build for %s: %w", platform, err)
		}
		programs, err := readPrograms(root)
		if err != nil {
			return nil, err
		}
		builds = append(builds, build{platform: platform, root: root, programs: programs})
	}
	return builds, nil
}

// goEnv returns the variables that make Go build for a platform. It always names the variant, since the builder's own environment may
// ask for instructions that not every node has.
func goEnv(platform v1.Platform) []string {
	env := []string{"CGO_ENABLED=0", "GOOS=linux", "GOARCH=" + platform.Architecture}
	switch platform.Architecture {
	case "amd64":
		return append(env, "GOAMD64="+cmp.Or(platform.Variant, "v1"))
	case "arm64":
		return append(env, "GOARM64=v8.0")
	case "arm":
		return append(env, "GOARM="+strings.TrimPrefix(platform.Variant, "v"))
	}
	return env
}

func readPrograms(dir string) ([]*debug.BuildInfo, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	var programs []*debug.BuildInfo
	for _, entry := range entries {
		info, err := buildinfo.ReadFile(filepath.Join(dir, entry.Name()))
		if err != nil {
			return nil, err
		}
		programs = append(programs, info)
	}
	return programs, nil
}
