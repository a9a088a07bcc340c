package registry

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/rest"

	"github.com/nodefit/nodefit/controller/internal/registryconfig"
)

const (
	maxSecrets = 16 // read for one look-up
	maxLogins  = 8  // tried at one registry or mirror
)

// A keyring holds the registry credentials for one look-up of an image, which it reads from pull secrets. It is not kept afterwards.
type keyring struct {
	credentials []credential
	// problems lists the credentials that could not be read. They are reported only if a registry then refuses.
	problems []string
}

type credential struct {
	host, path string // a pattern for [registryconfig.MatchHost], and a prefix of the repository
	login      authn.AuthConfig
}

// isFor reports whether the credential is meant for a source, which is a repository in an image's registry or in a mirror of it.
func (c *credential) isFor(s source) bool {
	return registryconfig.MatchHost(c.host, s.host()) && strings.HasPrefix(s.repository.RepositoryStr()+"/", c.path)
}

// addPod adds the pull secrets of a pod and then those of its service account.
func (k *keyring) addPod(ctx context.Context, core rest.Interface, query Query) {
	names := slices.Clone(query.Secrets)
	accountName := query.ServiceAccount
	if accountName == "" {
		accountName = "default"
	}
	var account corev1.ServiceAccount
	if k.get(ctx, core, "ServiceAccount", query.Namespace, accountName, &account) {
		for _, secret := range account.ImagePullSecrets {
			names = append(names, secret.Name)
		}
	}
	read := map[string]bool{}
	for _, name := range names {
		if name == "" || read[name] {
			continue
		}
		if len(read) == maxSecrets {
			k.problems = append(k.problems, fmt.Sprintf("only the first %d pull secrets are read", maxSecrets))
			return
		}
		read[name] = true
		k.addSecret(ctx, core, query.Namespace, name)
	}
}

func (k *keyring) addSecret(ctx context.Context, core rest.Interface, namespace, name string) {
	var secret corev1.Secret
	if !k.get(ctx, core, "Secret", namespace, name, &secret) {
		return
	}
	credentials, ok := parseSecret(&secret)
	if !ok {
		k.problems = append(k.problems, fmt.Sprintf("Secret %s/%s is not a valid pull secret", namespace, name))
	}
	k.credentials = append(k.credentials, credentials...)
}

// get reads a Secret or a ServiceAccount. If that fails, it adds the reason to k.problems and returns false.
func (k *keyring) get(ctx context.Context, core rest.Interface, kind, namespace, name string, into runtime.Object) bool {
	if len(validation.IsDNS1123Subdomain(name)) > 0 {
		k.problems = append(k.problems, fmt.Sprintf("%s is not the name of a %s", quote(name), kind))
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, sourceTimeout)
	defer cancel()
	err := core.Get().Namespace(namespace).Resource(strings.ToLower(kind) + "s").Name(name).Do(ctx).Into(into)
	problem := "%s %s/%s could not be read from the API server"
	switch {
	case err == nil:
		return true
	case apierrors.IsNotFound(err):
		problem = "%s %s/%s does not exist"
	case apierrors.IsForbidden(err):
		problem = "nodefit is not allowed to read %s %s/%s"
	}
	k.problems = append(k.problems, fmt.Sprintf(problem, kind, namespace, name))
	return false
}

// parseSecret reads both formats of pull secret. A bad entry makes ok false, but the other entries are still returned.
func parseSecret(secret *corev1.Secret) (credentials []credential, ok bool) {
	var config struct {
		Auths map[string]json.RawMessage `json:"auths"`
	}
	switch secret.Type {
	case corev1.SecretTypeDockerConfigJson:
		ok = json.Unmarshal(secret.Data[corev1.DockerConfigJsonKey], &config) == nil
	case corev1.SecretTypeDockercfg:
		ok = json.Unmarshal(secret.Data[corev1.DockerConfigKey], &config.Auths) == nil
	default:
		return nil, false
	}
	// Go in reverse order, so that a longer path comes before its prefix, and a name before a wildcard.
	for _, key := range slices.Backward(slices.Sorted(maps.Keys(config.Auths))) {
		var c credential
		if json.Unmarshal(config.Auths[key], &c.login) != nil {
			ok = false
			continue
		}
		// A key such as "https://registry.example.com/v2/team" gives the host registry.example.com and the path team.
		c.host, c.path, _ = strings.Cut(strings.TrimPrefix(strings.TrimPrefix(key, "https://"), "http://"), "/")
		if version, rest, _ := strings.Cut(c.path, "/"); version == "v1" || version == "v2" {
			c.path = rest
		}
		credentials = append(credentials, c)
	}
	return credentials, ok
}

// logins returns the credentials that are meant for one registry or mirror. A registry's credentials are not used for its mirrors.
func (k *keyring) logins(s source) []authn.AuthConfig {
	var logins []authn.AuthConfig
	for _, c := range k.credentials {
		usable := c.isFor(s) && c.login != (authn.AuthConfig{})
		if usable && len(logins) < maxLogins && !slices.Contains(logins, c.login) {
			logins = append(logins, c.login)
		}
	}
	return logins
}
