package main

import (
	"bytes"
	"encoding/pem"
	"fmt"
	"io"
	"os"
	"path/filepath"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"golang.org/x/crypto/x509roots/fallback/bundle"
)

// A release is what gets pushed or written.
type release struct {
	names  names
	index  v1.ImageIndex // the multi-platform image
	digest v1.Hash       // of index
	sbom   []byte
	chart  chart
}

// assemble makes the image and the SBOM of a release. The caller adds the chart, which needs the image's digest. That digest depends only
// on the arguments and the builds' contents, so a release can be reproduced. sourceURL is optional, and becomes a label.
func assemble(n names, sourceURL string, builds []build) (release, error) {
	labels := map[string]string{"org.opencontainers.image.version": n.version}
	if sourceURL != "" {
		labels["org.opencontainers.image.source"] = sourceURL
	}
	r := release{names: n, index: empty.Index}
	for _, b := range builds {
		image, err := b.image(labels)
		if err != nil {
			return release{}, fmt.Errorf("the image for %s: %w", b.platform, err)
		}
		r.index = mutate.AppendManifests(r.index, mutate.IndexAddendum{Add: image, Descriptor: v1.Descriptor{Platform: &b.platform}})
	}
	var err error
	r.digest, err = r.index.Digest()
	if err != nil {
		return release{}, err
	}
	r.sbom, err = newSBOM(n.version, r.digest, builds)
	return r, err
}

// image returns the build's image, with the same files and settings as the Dockerfile's.
func (b build) image(labels map[string]string) (v1.Image, error) {
	if err := writeRootCertificates(filepath.Join(b.root, "etc/ssl/certs/ca-certificates.crt")); err != nil {
		return nil, err
	}
	var files bytes.Buffer
	if err := writeTar(&files, b.root); err != nil {
		return nil, err
	}
	open := func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(files.Bytes())), nil }
	layer, err := tarball.LayerFromOpener(open, tarball.WithMediaType(types.OCILayer), tarball.WithCompressedCaching)
	if err != nil {
		return nil, err
	}
	base := mutate.ConfigMediaType(mutate.MediaType(empty.Image, types.OCIManifestSchema1), types.OCIConfigJSON)
	base, err = mutate.ConfigFile(base, &v1.ConfigFile{
		OS: b.platform.OS, Architecture: b.platform.Architecture, Variant: b.platform.Variant,
		Created: v1.Time{Time: fixedTime},
		RootFS:  v1.RootFS{Type: "layers"},
		Config:  v1.Config{Entrypoint: []string{"/nodefit-plugin"}, User: "65532:65532", Labels: labels},
	})
	if err != nil {
		return nil, err
	}
	return mutate.AppendLayers(base, layer)
}

// writeRootCertificates writes Mozilla's root certificates, with which the controller verifies image registries. The build machine's
// certificates are not used, since they may include a company's private ones.
func writeRootCertificates(path string) error {
	var roots []byte
	for root := range bundle.Roots() {
		if root.Constraint == nil { // Skip a root that is trusted only in part: a PEM file cannot say so.
			roots = append(roots, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: root.Certificate})...)
		}
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	return os.WriteFile(path, roots, 0o644)
}
