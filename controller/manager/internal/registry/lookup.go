package registry

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"k8s.io/utils/lru"

	"github.com/nodefit/nodefit/controller/internal/registryconfig"
	"github.com/nodefit/nodefit/internal/text"
)

const (
	// These say how long a result is cached: for an image that is named by digest, for one that is named by tag, and for a failure.
	digestTTL  = 24 * time.Hour
	tagTTL     = 5 * time.Minute
	failureTTL = 5 * time.Second

	// sourceTimeout bounds the time at one source, which is a mirror or a registry, so that the next is tried if one hangs. lookUpTimeout
	// fits within the default time for which a pod waits behind its scheduling gate.
	sourceTimeout = 10 * time.Second
	lookUpTimeout = 25 * time.Second

	// maxThrottled bounds the accounts whose Retry-After is remembered. An account is one login at one host.
	maxThrottled = 1024

	// These are the values of the label of the metric lookUps.
	outcomeOK, outcomeRefused, outcomeError = "ok", "refused", "error"
)

// A generation holds the caches and connections for one value of the settings. A change of the settings starts a new generation, and
// look-ups in progress finish in the old one.
type generation struct {
	*Resolver // It has what outlasts a change of the settings: ctx, options, slots, lookUps, now and sourceTimeout.

	settings      *registryconfig.Settings
	cache         *cache
	readings      *lru.Cache            // each image's last platforms and digest at each source, to reuse while the digest stays
	retryAt       *lru.Cache            // when the last Retry-After ends, by account
	safeTransport func() *safeTransport // made on first use, since that reads the system's certificates
}

func (r *Resolver) newGeneration(settings *registryconfig.Settings) *generation {
	return &generation{
		Resolver: r, settings: settings, cache: newCache(r.now), readings: lru.New(maxEntries), retryAt: lru.New(maxThrottled),
		safeTransport: sync.OnceValue(func() *safeTransport { return newSafeTransport(settings) }),
	}
}

// lookUp finds the platforms of a pod's image, in two steps. Both ask the image's sources, which are its mirrors and its registry.
//
// The first step uses none of the pod's credentials, so all namespaces share its result. If a source refuses access, the second step uses
// the pod's pull secrets, and queries with the same credentials share its result.
func (g *generation) lookUp(query Query, image name.Reference) result {
	ctx, cancel := context.WithTimeout(g.ctx, lookUpTimeout)
	defer cancel()
	shared := g.cache.join(sharedKey(query), func() result { return g.lookUpShared(image) }).wait(ctx)
	if len(shared.refusedBy) == 0 { // The first step has succeeded, or has failed in a way that no login would mend.
		// Leave expires zero, so that the answer is not cached a second time under the query's key.
		return result{Answer: shared.Answer}
	}
	return g.lookUpForPod(ctx, query, image, shared)
}

// lookUpShared is the first step of a look-up. It tries the pull secret from the settings, and then anonymous access.
func (g *generation) lookUpShared(image name.Reference) result {
	sources := sourcesOf(g.settings, image.Context())
	if len(sources) == 0 {
		return g.failed(fmt.Errorf("%s is not in allowedRegistries", registryconfig.Canonical(image.Context().RegistryStr())))
	}
	var ring keyring // It collects the logins in pull secrets, and the problems with reading those.
	if g.settings.PullSecret != "" {
		ring.addSecret(g.ctx, g.options.Core, g.options.Namespace, g.settings.PullSecret)
	}
	// The empty login at the end is anonymous access.
	r := g.ask(image, sources, func(s source) []authn.AuthConfig { return append(ring.logins(s), authn.AuthConfig{}) })
	if len(r.refusedBy) > 0 {
		r.Err = withProblems(r.Err, ring.problems)
	}
	return r
}

// lookUpForPod is the second step of a look-up. It tries the pod's pull secrets at the sources that refused the first step.
func (g *generation) lookUpForPod(ctx context.Context, query Query, image name.Reference, shared result) result {
	var ring keyring
	ring.addPod(ctx, g.options.Core, query)
	var keyParts []string // The pod's logins make up the cache key, so pods with the same logins share the result.
	for _, s := range shared.refusedBy {
		for _, login := range ring.logins(s) {
			keyParts = append(keyParts, loginParts(s, login)...)
		}
	}
	// If the pod has no login for a source that refused, the first step's refusal is the result.
	forPod := result{Answer: shared.Answer, expires: g.now().Add(failureTTL)}
	if len(keyParts) == 0 {
		ring.problems = append(ring.problems, "the pod has no pull secret for it")
	} else {
		k := newKey(append([]string{"credentials", query.Image}, keyParts...)...)
		forPod = g.cache.join(k, func() result { return g.ask(image, shared.refusedBy, ring.logins) }).wait(ctx)
	}
	if forPod.Err != nil {
		forPod.Err = withProblems(forPod.Err, ring.problems)
	}
	return forPod
}

// ask tries the sources in turn, and returns the first answer or what went wrong at each. Several queries may wait for one ask, so it
// has its own timeout, and does not use any query's context.
func (g *generation) ask(image name.Reference, sources []source, logins func(source) []authn.AuthConfig) result {
	ctx, cancel := context.WithTimeout(g.ctx, lookUpTimeout)
	defer cancel()
	var failures []string
	var refusedBy []source
	for _, s := range sources {
		platforms, err := g.askSource(ctx, s, image.Identifier(), logins(s))
		switch {
		case err != nil:
			failures = append(failures, registryconfig.Canonical(s.host())+" "+describe(err))
			if refused(err) {
				refusedBy = append(refusedBy, s)
			}
		case platforms != nil:
			g.lookUps.WithLabelValues(outcomeOK).Inc()
			ttl := tagTTL
			if _, pinned := image.(name.Digest); pinned {
				ttl = digestTTL
			}
			return result{Answer: Answer{Platforms: platforms}, expires: g.now().Add(ttl)}
		default: // No login for this source, so it was not asked.
		}
	}
	r := g.failed(errors.New(strings.Join(failures, "; ")))
	r.refusedBy = refusedBy
	outcome := outcomeError
	if len(refusedBy) > 0 {
		outcome = outcomeRefused
	}
	g.lookUps.WithLabelValues(outcome).Inc()
	g.options.Log.Debug("image look-up failed", "image", image.Name(), "error", r.Err)
	return r
}

// askSource reads the platforms of a tag or digest from one source, and tries the logins until one is not refused. With no logins it
// returns neither platforms nor an error.
func (g *generation) askSource(ctx context.Context, s source, identifier string, logins []authn.AuthConfig) (platforms []Platform, err error) {
	ctx, cancel := context.WithTimeout(ctx, g.sourceTimeout)
	defer cancel()
	// readImage returns the previous reading if the image's digest has not changed. All logins share that reading. It leaks nothing, since
	// the source must first show the digest to this login.
	k := newKey(s.host(), s.repository.RepositoryStr(), s.mirrorOf, identifier)
	value, _ := g.readings.Get(k)
	previous, _ := value.(reading)
	for _, login := range logins {
		read := func() error {
			current, err := readImage(ctx, g.safeTransport(), s, identifier, login, previous)
			if err == nil {
				platforms = current.platforms
				g.readings.Add(k, current)
			}
			return err
		}
		// The call first waits for a slot, since few calls may go to one host at once. It then waits out the account's Retry-After, if any.
		account := newKey(loginParts(s, login)...)
		err = g.slots.run(ctx, registryconfig.Canonical(s.host()), func() error { return g.withRetryAfter(ctx, account, read) })
		if !refused(err) {
			break
		}
	}
	return platforms, err
}

// withRetryAfter waits until the account's last Retry-After has passed, then makes the call. It retries once if the call gets a
// short Retry-After.
func (g *generation) withRetryAfter(ctx context.Context, account key, call func() error) (err error) {
	for range 2 {
		if err := g.waitOutRetryAfter(ctx, account); err != nil {
			return err
		}
		err = call()
		throttled, ok := errors.AsType[*throttledError](err)
		if !ok || throttled.wait == 0 { // The wait is 0 if the registry has not said how long to stay away.
			break
		}
		g.retryAt.Add(account, g.now().Add(throttled.wait))
	}
	return err
}

// waitOutRetryAfter waits until the account's last Retry-After has passed. It fails at once if that would take more than maxPause.
func (g *generation) waitOutRetryAfter(ctx context.Context, account key) error {
	value, _ := g.retryAt.Get(account)
	until, isThrottled := value.(time.Time)
	if !isThrottled {
		return nil
	}
	wait := until.Sub(g.now())
	if wait > maxPause {
		return &throttledError{wait}
	}
	select {
	case <-time.After(wait):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (g *generation) failed(err error) result {
	return result{Answer: Answer{Err: err}, expires: g.now().Add(failureTTL)}
}

// withProblems adds to an error the reasons why credentials were missing.
func withProblems(err error, problems []string) error {
	if len(problems) == 0 {
		return err
	}
	return fmt.Errorf("%w (%s)", err, text.Shorten(strings.Join(problems, "; "), 400))
}

// loginParts returns the strings that identify an account, for use in a cache key.
func loginParts(s source, login authn.AuthConfig) []string {
	return []string{registryconfig.Canonical(s.host()), login.Username, login.Password, login.IdentityToken, login.RegistryToken}
}

// sharedKey is the cache key of a look-up's first step, which depends only on the image.
func sharedKey(query Query) key { return newKey("shared", query.Image) }

// queryKey is the cache key of a whole look-up, which also depends on where the pod's credentials come from.
func queryKey(query Query) key {
	parts := []string{"query", query.Image, query.Namespace, query.ServiceAccount}
	secrets := slices.Sorted(slices.Values(query.Secrets))
	return newKey(slices.Concat(parts, secrets)...)
}
