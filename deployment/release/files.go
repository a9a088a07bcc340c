package main

import (
	"errors"
	"os"
	"path/filepath"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
)

// write puts the image's archive, its software bill of materials (SBOM) and the chart into a directory.
func (r release) write(dir string) error {
	image := filepath.Join(dir, "nodefit-image_"+r.names.version)
	return errors.Join(
		r.writeArchive(image+".tar"),
		os.WriteFile(image+".spdx.json", r.sbom, 0o644),
		os.WriteFile(filepath.Join(dir, chartFile(r.names.version)), r.chart.archive, 0o644),
	)
}

// writeArchive writes the image as a tar file of an OCI image layout. The image is named localhost/nodefit:<version>, which is the chart's
// default, so a node that imports the file needs no registry.
func (r release) writeArchive(path string) error {
	dir, err := os.MkdirTemp("", "nodefit-layout-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	image := localRegistry + "/nodefit:" + r.names.version
	named := v1.Descriptor{Annotations: map[string]string{"io.containerd.image.name": image, "org.opencontainers.image.ref.name": image}}
	// The layout's top index has one entry: the multi-platform image, with its name.
	contents := mutate.AppendManifests(empty.Index, mutate.IndexAddendum{Add: r.index, Descriptor: named})
	if _, err := layout.Write(dir, contents); err != nil {
		return err
	}
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	return errors.Join(writeTar(file, dir), file.Close())
}
