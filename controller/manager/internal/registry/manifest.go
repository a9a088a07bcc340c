package registry

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

const (
	maxIndexEntries = 1000
	maxPlatforms    = 64

	accept = string(types.OCIImageIndex + "," + types.DockerManifestList + "," + types.OCIManifestSchema1 + "," + types.DockerManifestSchema2)

	// A reason is an error whose text follows the registry's host in a message.
	errNotImage   reason = "sent neither an image index nor an image manifest"
	errNoPlatform reason = "has the image, but it names no platform that a node could have"
	errTooMany    reason = "has the image, but it has more than 1000 entries or 64 platforms"
	errDigest     reason = "sent content that does not match its digest"
)

// manifest has the fields that matter of both things that a registry may return for an image. An index, or manifest list, has an entry for
// each platform in Manifests. A single manifest has Config, which points to the blob that names its platform. They are told apart by their
// fields, since servers get media types wrong.
type manifest struct {
	// Manifests is an array, because a megabyte of "{}," would grow a slice to fifty times that size. The decoder drops what does not
	// fit, and the one extra element shows that the index is too long.
	Manifests *[maxIndexEntries + 1]*struct {
		Platform    Platform `json:"platform"`
		Annotations struct {
			// ReferenceType marks BuildKit's attestations.
			ReferenceType string `json:"vnd.docker.reference.type"`
		} `json:"annotations"`
	} `json:"manifests"`
	Config struct {
		Digest string `json:"digest"`
	} `json:"config"`
}

// A session reads one repository with one credential.
type session struct {
	source source
	client http.Client
}

// A reading is the platforms of an image, and the digest of the manifest that they were read from.
type reading struct {
	digest    string
	platforms []Platform
}

// readImage asks a registry or mirror for the image with the given tag or digest. It first checks with HEAD whether the last reading is
// still current, since registries do not count HEAD as a pull.
func readImage(
	ctx context.Context, base http.RoundTripper, from source, identifier string, login authn.AuthConfig, last reading,
) (reading, error) {
	auth := authn.Anonymous
	if login != (authn.AuthConfig{}) {
		auth = authn.FromConfig(login)
	}
	authorized, err := transport.NewWithContext(ctx, from.repository.Registry, auth,
		transport.NewUserAgent(base, "nodefit"), []string{from.repository.Scope(transport.PullScope)})
	if err != nil {
		return reading{}, err
	}
	s := session{from, http.Client{Transport: authorized}}

	if last.digest != "" {
		response, err := s.send(ctx, http.MethodHead, "manifests", identifier)
		if err != nil {
			return reading{}, err
		}
		response.Body.Close()
		if response.StatusCode == http.StatusOK && response.Header.Get("Docker-Content-Digest") == last.digest {
			return last, nil
		}
	}
	var top manifest
	digest, err := s.get(ctx, "manifests", identifier, &top)
	if err != nil {
		return reading{}, err
	}
	platforms, err := s.platformsOf(ctx, &top)
	return reading{digest, platforms}, err
}

// platformsOf returns the platforms of an index, or the one platform of a single manifest.
func (s *session) platformsOf(ctx context.Context, top *manifest) ([]Platform, error) {
	if top.Manifests == nil {
		return s.readConfig(ctx, top.Config.Digest)
	}
	if top.Manifests[maxIndexEntries] != nil {
		return nil, errTooMany
	}
	var found []Platform
	for _, entry := range top.Manifests {
		if entry != nil && entry.Annotations.ReferenceType == "" {
			found = append(found, entry.Platform)
		}
	}
	return normalize(found)
}

// readConfig returns the platform of a single manifest, which only its config blob tells.
func (s *session) readConfig(ctx context.Context, digest string) ([]Platform, error) {
	if _, err := v1.NewHash(digest); err != nil {
		return nil, errNotImage
	}
	var config Platform
	if _, err := s.get(ctx, "blobs", digest, &config); err != nil {
		return nil, err
	}
	return normalize([]Platform{config})
}

// send requests /v2/<repository>/<kind>/<identifier>. kind is "manifests" or "blobs", and identifier is a tag or a digest.
func (s *session) send(ctx context.Context, method, kind, identifier string) (*http.Response, error) {
	// The transport turns to HTTP if that is what an insecure registry speaks.
	location := url.URL{
		Scheme: "https", Host: s.source.host(), Path: "/v2/" + s.source.repository.RepositoryStr() + "/" + kind + "/" + identifier,
	}
	if s.source.mirrorOf != "" {
		// Name the image's own registry, as containerd does, because one mirror may serve several.
		location.RawQuery = url.Values{"ns": {s.source.mirrorOf}}.Encode()
	}
	request, err := http.NewRequestWithContext(ctx, method, location.String(), nil)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Accept", accept+",*/*;q=0.1")
	return s.client.Do(request)
}

// get decodes a manifest or a blob, checks it against its identifier if that is a digest, and returns its digest.
func (s *session) get(ctx context.Context, kind, identifier string, into any) (digest string, err error) {
	response, err := s.send(ctx, http.MethodGet, kind, identifier)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return "", &transport.Error{StatusCode: response.StatusCode}
	}
	body, err := io.ReadAll(response.Body) // The transport limits the size of a reply.
	if err != nil {
		return "", err
	}
	if strings.Contains(identifier, ":") && !hasDigest(body, identifier) { // A digest has a colon, as in sha256:ab12, and a tag has none.
		return "", errDigest
	}
	if json.Unmarshal(body, into) != nil {
		return "", errNotImage
	}
	return fmt.Sprintf("sha256:%x", sha256.Sum256(body)), nil
}

func hasDigest(content []byte, digest string) bool {
	algorithm, want, _ := strings.Cut(digest, ":")
	hasher, err := v1.Hasher(algorithm)
	if err != nil {
		return false
	}
	hasher.Write(content)
	return hex.EncodeToString(hasher.Sum(nil)) == want
}

var (
	// platformWord is what an OS or an architecture must look like, since both end up in label values and Events.
	platformWord = regexp.MustCompile(`^[a-z0-9]{1,32}$`)
	// architectureAliases maps other spellings that container runtimes accept to the names in nodes' labels.
	architectureAliases = map[string]string{
		"x86_64": "amd64", "x86-64": "amd64", "aarch64": "arm64", "armhf": "arm", "armel": "arm", "i386": "386",
	}
)

// normalize returns the platforms that a node could have, sorted and each once.
func normalize(found []Platform) ([]Platform, error) {
	// Skip wasm: no node has that architecture, and WebAssembly runs wherever there is a runtime for it.
	usable := func(word string) bool { return word != "unknown" && word != "wasm" && platformWord.MatchString(word) }
	var platforms []Platform
	for _, p := range found {
		p.OS, p.Architecture = strings.ToLower(p.OS), strings.ToLower(p.Architecture)
		if usual, isAlias := architectureAliases[p.Architecture]; isAlias {
			p.Architecture = usual
		}
		if !usable(p.OS) || !usable(p.Architecture) || slices.Contains(platforms, p) {
			continue
		}
		platforms = append(platforms, p)
		if len(platforms) > maxPlatforms {
			return nil, errTooMany
		}
	}
	if len(platforms) == 0 {
		return nil, errNoPlatform
	}
	slices.SortFunc(platforms, func(a, b Platform) int {
		return cmp.Or(cmp.Compare(a.OS, b.OS), cmp.Compare(a.Architecture, b.Architecture))
	})
	return platforms, nil
}
