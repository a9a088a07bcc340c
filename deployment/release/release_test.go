package main

import (
	"archive/tar"
	"bytes"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/validate"

	"github.com/nodefit/nodefit/internal/testing/fakeregistry"
	"github.com/nodefit/nodefit/internal/testing/testenv"
)

// newRelease returns a release for two platforms. Its one program has the given mode, and the platform's name for contents.
func newRelease(t *testing.T, registry string, mode os.FileMode) release {
	t.Helper()
	n, err := parseNames(registry, "charts/nodefit", "1.2.3")
	testenv.Require(t, err)
	platforms, err := parsePlatforms("linux/amd64,linux/arm")
	testenv.Require(t, err)
	info := &debug.BuildInfo{Path: "example.com/cmd/nodefit-plugin", GoVersion: "go1.26.1", Deps: []*debug.Module{
		{Path: "example.com/plain", Version: "v2.0.0+incompatible"},
		{Path: "example.com/old", Version: "v1.0.0", Replace: &debug.Module{Path: "example.com/fork", Version: "v1.0.1"}},
	}}
	var builds []build
	for _, platform := range platforms {
		root := t.TempDir()
		testenv.Require(t, os.WriteFile(filepath.Join(root, "nodefit-plugin"), []byte(platform.String()), mode))
		builds = append(builds, build{platform: platform, root: root, programs: []*debug.BuildInfo{info}})
	}
	r, err := assemble(n, "", builds)
	testenv.Require(t, err)
	r.chart, err = packageChart(t.Context(), testenv.Program(t, "helm"), "../helm/nodefit", n, r.digest)
	testenv.Require(t, err)
	return r
}

// helmWithNoLogins returns the path of Helm, and hides the user's own logins.
func helmWithNoLogins(t *testing.T) string {
	helm, home := testenv.Program(t, "helm"), t.TempDir()
	for _, variable := range []string{"HOME", "DOCKER_CONFIG", "XDG_CONFIG_HOME", "XDG_RUNTIME_DIR"} {
		t.Setenv(variable, home)
	}
	t.Setenv("REGISTRY_AUTH_FILE", "")
	t.Setenv("HELM_REGISTRY_CONFIG", filepath.Join(home, "helm.json"))
	// With a login there already, Helm does not turn to the desktop's keyring.
	testenv.Require(t, os.WriteFile(filepath.Join(home, "helm.json"), []byte(`{"auths": {"other.example": {"auth": "YTpi"}}}`), 0o600))
	return helm
}

func mustRunHelm(t *testing.T, args ...string) string {
	t.Helper()
	out, err := runHelm(t.Context(), testenv.Program(t, "helm"), args...)
	testenv.Require(t, err)
	return string(out)
}

// filesOf returns an image's files by their mode and path.
func filesOf(t *testing.T, image v1.Image) map[string]string {
	t.Helper()
	files, archive := map[string]string{}, tar.NewReader(mutate.Extract(image))
	for {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return files
		}
		testenv.Require(t, err)
		content, err := io.ReadAll(archive)
		testenv.Require(t, err)
		files[fmt.Sprintf("%o %s", header.Mode, header.Name)] = string(content)
	}
}

func TestAPushNeedsOnlyHelmsLoginAndGivesEachPlatformItsImage(t *testing.T) {
	helm, registry := helmWithNoLogins(t), fakeregistry.New(t)
	r := newRelease(t, registry.Host+"/team/", 0o700)
	registry.Intercept(fakeregistry.BasicAuth("owner", "secret"))
	if _, err := connect(t.Context(), r.names, helm); err == nil || !strings.Contains(err.Error(), "helm registry login "+registry.Host) {
		t.Fatalf("with no login: got %v, want to be told how to log in", err)
	}
	mustRunHelm(t, "registry", "login", registry.Host, "--plain-http", "--username=owner", "--password=secret")
	target, err := connect(t.Context(), r.names, helm)
	testenv.Require(t, err)
	testenv.Require(t, target.push(t.Context(), r))
	registry.Intercept(nil)

	for _, platform := range []v1.Platform{{OS: "linux", Architecture: "amd64"}, {OS: "linux", Architecture: "arm", Variant: "v7"}} {
		image, err := remote.Image(r.names.image, remote.WithPlatform(platform))
		testenv.Require(t, err)
		testenv.Require(t, validate.Image(image))
		files := filesOf(t, image)
		if got := files["755 nodefit-plugin"]; got != platform.String() {
			t.Errorf("%s has the program for %q", platform, got)
		}
		if !x509.NewCertPool().AppendCertsFromPEM([]byte(files["644 etc/ssl/certs/ca-certificates.crt"])) {
			t.Errorf("%s has no root certificates", platform)
		}
	}

	rendered := mustRunHelm(t, "template", "oci://"+registry.Host+"/team/charts/nodefit", "--plain-http")
	if want := registry.Host + "/team/nodefit:1.2.3@" + r.digest.String(); !strings.Contains(rendered, want) || strings.Contains(rendered, "localhost/nodefit") {
		t.Errorf("the chart does not name %s alone", want)
	}

	repository := r.names.image.Context()
	referrers, err := remote.Referrers(repository.Digest(r.digest.String()), remote.WithFilter("artifactType", spdxMediaType))
	testenv.Require(t, err)
	listed, err := referrers.IndexManifest()
	if err != nil || len(listed.Manifests) != 1 {
		t.Fatalf("the image's SBOMs are %+v, %v; want one", listed, err)
	}
	attached, err := remote.Image(repository.Digest(listed.Manifests[0].Digest.String()))
	testenv.Require(t, err)
	manifest, err := attached.Manifest()
	testenv.Require(t, err)
	if want, _, _ := v1.SHA256(bytes.NewReader(r.sbom)); manifest.Layers[0].Digest != want {
		t.Errorf("the attached file is %s, want the SBOM, %s", manifest.Layers[0].Digest, want)
	}
}

func TestFilesHaveTheImageThatTheirChartNames(t *testing.T) {
	r, dir := newRelease(t, "", 0o755), t.TempDir()
	testenv.Require(t, r.write(dir))
	testenv.Require(t, exec.CommandContext(t.Context(), "tar", "-xf", filepath.Join(dir, "nodefit-image_1.2.3.tar"), "-C", dir).Run())
	archive, err := layout.ImageIndexFromPath(dir)
	testenv.Require(t, err)
	testenv.Require(t, validate.Index(archive))
	index, err := archive.IndexManifest()
	testenv.Require(t, err)
	name := index.Manifests[0].Annotations["io.containerd.image.name"]
	if !strings.Contains(mustRunHelm(t, "template", filepath.Join(dir, "nodefit-1.2.3.tgz")), fmt.Sprintf("image: %q", name)) {
		t.Errorf("the chart does not name the archive's image, %q", name)
	}
	// The workflow builds the image once for the files and once for the registry.
	if again := newRelease(t, "registry.example.com", 0o700); again.digest != index.Manifests[0].Digest {
		t.Errorf("a second build has the digest %s, and the archive %s", again.digest, index.Manifests[0].Digest)
	}
}

func TestTheSBOMListsEachModuleOnce(t *testing.T) {
	r := newRelease(t, "", 0o755)
	var doc sbom
	testenv.Require(t, json.Unmarshal(r.sbom, &doc))
	var got []string
	for _, p := range doc.Packages {
		got = append(got, p.ExternalRefs[0].Locator)
		if !slices.ContainsFunc(doc.Relationships, func(r spdxRelationship) bool { return r.To == p.ID }) {
			t.Errorf("nothing leads to %s", p.Name)
		}
	}
	want := []string{
		"pkg:oci/nodefit@sha256%3A" + r.digest.Hex,
		"pkg:golang/example.com/cmd/nodefit-plugin@v1.2.3?goarch=amd64",
		"pkg:golang/stdlib@1.26.1",
		"pkg:golang/example.com/plain@v2.0.0%2Bincompatible",
		"pkg:golang/example.com/fork@v1.0.1",
		"pkg:golang/example.com/cmd/nodefit-plugin@v1.2.3?goarch=armv7",
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("packages (-want +got):\n%s", diff)
	}
}

func TestBadSettingsAreRefusedByName(t *testing.T) {
	// With no Helm, a setting that got through could go no further.
	good := []string{"--release=1.2.3", "--platforms=linux/amd64", "--registry=127.0.0.1:1", "--helm=" + filepath.Join(t.TempDir(), "none")}
	for flag, want := range map[string]string{
		"--registry=":                            "set REGISTRY",
		"--registry=team":                        `REGISTRY "team"`,
		"--registry=oci://127.0.0.1:1":           "has a scheme",
		"--registry=127.0.0.1:1/Team":            `REGISTRY "127.0.0.1:1/Team"`,
		"--release=v1.2.3":                       `VERSION "v1.2.3"`,
		"--release=1.2.3+build":                  `VERSION "1.2.3+build"`,
		"--chart-path=nodefit":                   "the image's own repository",
		"--chart-path=a b":                       `CHART_PATH "a b"`,
		"--platforms=":                           "names no platform",
		"--platforms=darwin/arm64":               `"darwin/arm64"`,
		"--platforms=linux/arm,linux/arm/v7":     "linux/arm/v7 twice",
		"--platforms=linux/arm64,linux/arm64/v8": "linux/arm64 twice",
		"--platforms=linux/riscv64/v2":           "has a variant",
	} {
		err := run(t.Context(), append(slices.Clone(good), flag), io.Discard, io.Discard)
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want an error with %s", flag, err, want)
		}
	}
}

func TestThePlatformAloneChoosesTheInstructions(t *testing.T) {
	t.Setenv("GOAMD64", "v4")
	t.Setenv("GOARM64", "v9.0")
	t.Setenv("GOARM", "5")
	for _, tc := range []struct{ platform, variable, want string }{
		{"linux/amd64", "GOAMD64", "v1"},
		{"linux/amd64/v3", "GOAMD64", "v3"},
		{"linux/arm64/v8", "GOARM64", "v8.0"},
		{"linux/arm", "GOARM", "7"},
	} {
		platforms, err := parsePlatforms(tc.platform)
		testenv.Require(t, err)
		cmd := exec.CommandContext(t.Context(), "go", "env", tc.variable)
		cmd.Env = append(os.Environ(), goEnv(platforms[0])...)
		if got, err := cmd.Output(); strings.TrimSpace(string(got)) != tc.want {
			t.Errorf("for %s, %s is %q, want %s: %v", tc.platform, tc.variable, got, tc.want, err)
		}
	}
}
