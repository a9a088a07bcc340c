package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"github.com/docker/cli/cli/config"
	"github.com/docker/cli/cli/config/configfile"
	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
)

// helmLogins holds the credentials that `helm registry login` has stored, in the format of Docker's config file. It lets someone who has no
// Docker push a release.
type helmLogins struct{ file *configfile.ConfigFile }

func readHelmLogins(ctx context.Context, helm string) (helmLogins, error) {
	out, err := runHelm(ctx, helm, "env", "HELM_REGISTRY_CONFIG")
	if err != nil {
		return helmLogins{}, err
	}
	path := strings.TrimSpace(string(out))
	stored, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return helmLogins{file: configfile.New(path)}, nil
	} else if err != nil {
		return helmLogins{}, err
	}
	defer stored.Close()
	file, err := config.LoadFromReader(stored)
	if err != nil {
		return helmLogins{}, fmt.Errorf("%s: %w", path, err)
	}
	return helmLogins{file: file}, nil
}

// Resolve implements [authn.Keychain].
func (h helmLogins) Resolve(target authn.Resource) (authn.Authenticator, error) {
	host := target.RegistryStr()
	if host == name.DefaultRegistry { // The login for Docker Hub is stored under a URL, and not under the host's name.
		host = authn.DefaultAuthKey
	}
	login, err := h.file.GetAuthConfig(host)
	if err != nil {
		return nil, fmt.Errorf("read Helm's login for %s: %w", host, err)
	}
	if login.Password == "" && login.IdentityToken == "" {
		return authn.Anonymous, nil
	}
	return authn.FromConfig(authn.AuthConfig{Username: login.Username, Password: login.Password, IdentityToken: login.IdentityToken}), nil
}
