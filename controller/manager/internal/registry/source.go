package registry

import (
	"strings"

	"github.com/google/go-containerregistry/pkg/name"

	"github.com/nodefit/nodefit/controller/internal/registryconfig"
)

// A source is one place to ask for an image: its own registry, or a mirror of that registry.
type source struct {
	repository name.Repository
	mirrorOf   string // the image's own registry, if this is a mirror
}

func (s source) host() string { return s.repository.RegistryStr() }

// sourcesOf returns where to ask for a repository: first the mirrors that the settings list for its registry, and then the registry itself,
// if the settings allow it. The result may be empty.
func sourcesOf(settings *registryconfig.Settings, repository name.Repository) []source {
	var sources []source
	// location is a host with an optional path prefix, such as "mirror.example.com/dockerhub".
	add := func(location, mirrorOf string) {
		host, prefix, _ := strings.Cut(location, "/")
		var options []name.Option
		if settings.Insecure(host) {
			options = append(options, name.Insecure)
		}
		if registry, err := name.NewRegistry(host, options...); err == nil {
			sources = append(sources, source{registry.Repo(prefix, repository.RepositoryStr()), mirrorOf})
		}
	}
	origin := repository.RegistryStr()
	for host, mirrors := range settings.Mirrors {
		if registryconfig.Canonical(host) == registryconfig.Canonical(origin) {
			for _, mirror := range mirrors {
				add(mirror, registryconfig.Canonical(origin))
			}
		}
	}
	if settings.Allowed(origin) {
		add(origin, "")
	}
	return sources
}
