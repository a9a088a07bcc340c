package fakeregistry

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"

	"github.com/google/go-containerregistry/pkg/v1/types"
)

// Push stores an OCI index under a name such as "team/app:v1", and returns the image's full name. A platform is
// "linux/arm64" or "linux/arm/v7"; "unknown/unknown" makes an attestation, and "" an entry with no platform.
func (r *Registry) Push(repoAndTag string, platforms ...string) (image string) {
	r.tb.Helper()
	return r.pushIndex(repoAndTag, types.OCIImageIndex, types.OCIManifestSchema1, platforms)
}

// PushList is Push for a Docker manifest list.
func (r *Registry) PushList(repoAndTag string, platforms ...string) (image string) {
	r.tb.Helper()
	return r.pushIndex(repoAndTag, types.DockerManifestList, types.DockerManifestSchema2, platforms)
}

// PushSingle stores an image for one platform: a manifest with no index. A client must fetch its config blob to learn the platform.
func (r *Registry) PushSingle(repoAndTag, platform string) (image string) {
	r.tb.Helper()
	repo, tag := split(repoAndTag)
	r.putManifest(repo, tag, types.DockerManifestSchema2, r.manifest(repo, types.DockerManifestSchema2, platform))
	return r.Host + "/" + repoAndTag
}

// Digest returns the digest of what is stored under a name.
func (r *Registry) Digest(repoAndTag string) string {
	r.tb.Helper()
	repo, tag := split(repoAndTag)
	return r.do(http.MethodHead, repo+"/manifests/"+tag, "", "").Get("Docker-Content-Digest")
}

func (r *Registry) pushIndex(repoAndTag string, indexType, entryType types.MediaType, platforms []string) string {
	r.tb.Helper()
	repo, tag := split(repoAndTag)
	var entries []string
	for _, platform := range platforms {
		manifest := r.manifest(repo, entryType, platform)
		r.putManifest(repo, digest(manifest), entryType, manifest)
		entry := descriptor(entryType, manifest)
		if platform != "" {
			entry += `,"platform":` + platformJSON(platform)
		}
		if platform == "unknown/unknown" {
			entry += `,"annotations":{"vnd.docker.reference.type":"attestation-manifest"}`
		}
		entries = append(entries, "{"+entry+"}")
	}
	r.putManifest(repo, tag, indexType, fmt.Sprintf(`{"schemaVersion":2,"mediaType":%q,"manifests":[%s]}`, indexType, strings.Join(entries, ",")))
	return r.Host + "/" + repoAndTag
}

// manifest stores a config blob, and returns a manifest that refers to it.
func (r *Registry) manifest(repo string, mediaType types.MediaType, platform string) string {
	r.tb.Helper()
	config, configType := platformJSON(platform), types.OCIConfigJSON
	if mediaType == types.DockerManifestSchema2 {
		configType = types.DockerConfigJSON
	}
	r.do(http.MethodPost, repo+"/blobs/uploads/?digest="+digest(config), configType, config)
	return fmt.Sprintf(`{"schemaVersion":2,"mediaType":%q,"config":{%s},"layers":[]}`, mediaType, descriptor(configType, config))
}

func (r *Registry) putManifest(repo, reference string, mediaType types.MediaType, body string) {
	r.tb.Helper()
	r.do(http.MethodPut, repo+"/manifests/"+reference, mediaType, body)
}

// do sends a request straight to the registry's storage, so Lookups does not count it and no Interceptor sees it.
func (r *Registry) do(method, path string, mediaType types.MediaType, body string) http.Header {
	r.tb.Helper()
	request := httptest.NewRequest(method, "/v2/"+path, strings.NewReader(body))
	request.Header.Set("Content-Type", string(mediaType))
	reply := httptest.NewRecorder()
	r.store.ServeHTTP(reply, request)
	if reply.Code >= http.StatusMultipleChoices {
		r.tb.Fatalf("fakeregistry: %s %s: %d %s", method, path, reply.Code, reply.Body)
	}
	return reply.Header()
}

func split(repoAndTag string) (repo, tag string) {
	if repo, tag, ok := strings.Cut(repoAndTag, ":"); ok {
		return repo, tag
	}
	return repoAndTag, "latest"
}

func platformJSON(platform string) string {
	os, rest, _ := strings.Cut(platform, "/")
	architecture, variant, _ := strings.Cut(rest, "/")
	return fmt.Sprintf(`{"os":%q,"architecture":%q,"variant":%q}`, os, architecture, variant)
}

// descriptor returns the fields of an OCI descriptor as JSON without the braces, so that the caller can add fields.
func descriptor(mediaType types.MediaType, content string) string {
	return fmt.Sprintf(`"mediaType":%q,"size":%d,"digest":%q`, mediaType, len(content), digest(content))
}

func digest(content string) string { return fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(content))) }
