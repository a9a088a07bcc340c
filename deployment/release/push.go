package main

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/partial"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

const (
	helmConfigType  = "application/vnd.cncf.helm.config.v1+json"
	helmContentType = "application/vnd.cncf.helm.chart.content.v1.tar+gzip"
	emptyConfigType = "application/vnd.oci.empty.v1+json"
)

// A pusher writes to a registry.
type pusher struct{ remote *remote.Pusher }

// connect checks that a release may be pushed under its names, with the login of Helm, Docker or Podman.
func connect(ctx context.Context, n names, helm string) (*pusher, error) {
	fromHelm, err := readHelmLogins(ctx, helm)
	if err != nil {
		return nil, err
	}
	logins := authn.NewMultiKeychain(fromHelm, authn.DefaultKeychain)
	for _, tag := range []name.Tag{n.image, n.chart} {
		if err := remote.CheckPushPermission(tag, logins, http.DefaultTransport); err != nil {
			return nil, fmt.Errorf("cannot push %s: %w\nIf the registry needs a login, run: helm registry login %s", tag, err, tag.RegistryStr())
		}
	}
	p, err := remote.NewPusher(remote.WithAuthFromKeychain(logins))
	return &pusher{remote: p}, err
}

// push pushes the chart last, so that no chart names an image that is not there.
func (p *pusher) push(ctx context.Context, r release) error {
	if err := p.remote.Push(ctx, r.names.image, r.index); err != nil {
		return fmt.Errorf("push %s: %w", r.names.image, err)
	}
	if err := p.pushSBOM(ctx, r); err != nil {
		return fmt.Errorf("push the SBOM of %s: %w", r.names.image, err)
	}
	if err := p.pushChart(ctx, r.names.chart, r.chart); err != nil {
		return fmt.Errorf("push %s: %w", r.names.chart, err)
	}
	return nil
}

// pushSBOM pushes the SBOM as an OCI referrer: a manifest whose subject is the image. Where a registry has no API for referrers,
// go-containerregistry lists the SBOM under a tag.
func (p *pusher) pushSBOM(ctx context.Context, r release) error {
	repository := r.names.image.Context()
	manifest, err := p.upload(ctx, repository, static.NewLayer([]byte("{}"), emptyConfigType), static.NewLayer(r.sbom, spdxMediaType))
	if err != nil {
		return err
	}
	manifest.ArtifactType = spdxMediaType
	manifest.Subject, err = partial.Descriptor(r.index)
	if err != nil {
		return err
	}
	digest, err := partial.Digest(manifest)
	if err != nil {
		return err
	}
	return p.remote.Put(ctx, repository.Digest(digest.String()), manifest)
}

func (p *pusher) pushChart(ctx context.Context, tag name.Tag, c chart) error {
	manifest, err := p.upload(ctx, tag.Context(), static.NewLayer(c.metadata, helmConfigType), static.NewLayer(c.archive, helmContentType))
	if err != nil {
		return err
	}
	return p.remote.Put(ctx, tag, manifest)
}

// An artifact is the manifest of something other than an image, here the SBOM or the chart. Its two methods let remote.Pusher push it.
type artifact struct{ v1.Manifest }

func (a artifact) RawManifest() ([]byte, error)        { return json.Marshal(a.Manifest) }
func (a artifact) MediaType() (types.MediaType, error) { return a.Manifest.MediaType, nil }

// upload uploads an artifact's two blobs, and returns its manifest.
func (p *pusher) upload(ctx context.Context, repository name.Repository, config, content v1.Layer) (artifact, error) {
	var blobs []v1.Descriptor
	for _, blob := range []v1.Layer{config, content} {
		if err := p.remote.Upload(ctx, repository, blob); err != nil {
			return artifact{}, err
		}
		descriptor, err := partial.Descriptor(blob)
		if err != nil {
			return artifact{}, err
		}
		blobs = append(blobs, *descriptor)
	}
	return artifact{v1.Manifest{SchemaVersion: 2, MediaType: types.OCIManifestSchema1, Config: blobs[0], Layers: blobs[1:]}}, nil
}
