package registry

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/client-go/rest"

	"github.com/nodefit/nodefit/controller/internal/registryconfig"
	"github.com/nodefit/nodefit/internal/text"
)

const maxImageLength = 1024

// A Query asks about an image on behalf of a pod.
type Query struct {
	Image, Namespace string
	ServiceAccount   string   // empty means "default"
	Secrets          []string // the pod's imagePullSecrets
}

// A Platform is spelled as in a node's kubernetes.io/os and kubernetes.io/arch labels.
type Platform struct {
	OS           string `json:"os"`
	Architecture string `json:"architecture"`
}

// An Answer has either platforms or an error.
type Answer struct {
	// Platforms are sorted, and each is there once.
	Platforms []Platform
	// Err means unknown, never incompatible. Its text is fit for an Event: it holds no credential and nothing that a
	// server sent. It leaves naming the image to the caller.
	Err error
}

// Options are what a Resolver needs.
type Options struct {
	// Core is a client of the core/v1 API, for single GETs of Secrets and ServiceAccounts.
	Core rest.Interface
	// Namespace is where Settings.PullSecret is.
	Namespace string
	// Settings is called for every query, and returns valid settings that are never modified. A change empties the cache.
	Settings func() *registryconfig.Settings
	Metrics  prometheus.Registerer
	Log      *slog.Logger
}

// A Resolver looks images up and caches the answers. It is safe for concurrent use.
type Resolver struct {
	ctx     context.Context // Look-ups run under this context, since several callers may wait for one.
	options Options
	slots   *slots // bounds the calls in progress
	lookUps *prometheus.CounterVec

	now           func() time.Time
	sourceTimeout time.Duration

	mu     sync.Mutex
	latest *generation // the caches and connections for the latest settings
}

// New returns a Resolver whose look-ups end with ctx.
func New(ctx context.Context, options Options) *Resolver {
	if options.Log == nil {
		options.Log = slog.New(slog.DiscardHandler)
	}
	r := &Resolver{
		ctx: ctx, options: options, slots: newSlots(), now: time.Now, sourceTimeout: sourceTimeout,
		lookUps: promauto.With(options.Metrics).NewCounterVec(prometheus.CounterOpts{
			Name: "nodefit_image_lookups_total",
			Help: "Look-ups at a registry and its mirrors. Refused is 401, 403, 404 or 429, so an image that needs a pod's secret counts as refused, then ok. Labels: result: ok, refused, error.",
		}, []string{"result"}),
	}
	for _, outcome := range []string{outcomeOK, outcomeRefused, outcomeError} {
		r.lookUps.WithLabelValues(outcome) // Start at zero, or rate() would miss the first look-up.
	}
	context.AfterFunc(ctx, func() {
		r.mu.Lock()
		last := r.latest
		r.mu.Unlock()
		if last != nil {
			last.safeTransport().closeIdle()
		}
	})
	return r
}

// Cached returns a fresh answer, which may be a recent failure, if there is one. It does no I/O.
func (r *Resolver) Cached(query Query) (Answer, bool) {
	if found, ok := r.current().cached(query); ok {
		return found.answer(), true
	}
	// Answer an invalid name at once, since no look-up would ever cache an answer for it.
	_, err := parseImage(query.Image)
	return Answer{Err: err}, err != nil
}

// Prefetch starts a look-up in the background, unless there is a fresh answer or too many are waiting.
func (r *Resolver) Prefetch(query Query) { r.start(query) }

// Resolve returns the cached answer or waits for a look-up. If ctx ends first, Err wraps its error and the look-up
// goes on.
func (r *Resolver) Resolve(ctx context.Context, query Query) Answer {
	return r.start(query).wait(ctx).answer()
}

// start returns a flight, which is a look-up to wait for. It may be complete already, or another caller may have started it.
func (r *Resolver) start(query Query) *flight {
	g := r.current()
	if found, ok := g.cached(query); ok {
		return completed(found)
	}
	image, err := parseImage(query.Image)
	if err != nil {
		return completed(result{Answer: Answer{Err: err}})
	}
	query.Secrets = slices.Clone(query.Secrets) // The look-up may outlive this call.
	// admit runs the function in the background, unless the same query is under way already or too many are waiting.
	return g.cache.admit(queryKey(query), registryconfig.Canonical(image.Context().RegistryStr()), func() result {
		return g.lookUp(query, image)
	})
}

// current returns the caches and connections for the current settings. If the settings have changed, it starts with empty ones.
func (r *Resolver) current() *generation {
	r.mu.Lock()
	defer r.mu.Unlock()
	settings := r.options.Settings()
	if settings == nil {
		settings = &registryconfig.Settings{}
	}
	if r.latest == nil || !sameSettings(r.latest.settings, settings) {
		r.latest = r.newGeneration(settings)
	}
	return r.latest
}

func sameSettings(a, b *registryconfig.Settings) bool {
	return a == b || equality.Semantic.DeepEqual(a, b)
}

// cached returns a fresh result for a query, if there is one. It looks in two entries. One is shared by all pods with the image, and comes
// from a look-up without any pod's credentials. The other is the query's own.
func (g *generation) cached(query Query) (result, bool) {
	shared, known := g.cache.get(sharedKey(query))
	if known && shared.Err == nil {
		return shared, true
	}
	if own, ok := g.cache.get(queryKey(query)); ok {
		return own, true
	}
	// A shared failure answers the query, unless a registry refused access: the pod's own secrets might overcome that.
	if known && len(shared.refusedBy) == 0 {
		return shared, true
	}
	return result{}, false
}

// answer returns a copy that the caller may change.
func (r result) answer() Answer { return Answer{Platforms: slices.Clone(r.Platforms), Err: r.Err} }

// parseImage reads a reference as runtimes do: of a tag and a digest, the digest counts.
func parseImage(image string) (name.Reference, error) {
	if len(image) <= maxImageLength {
		if reference, err := name.ParseReference(image); err == nil && staysInRegistry(reference) {
			return reference, nil
		}
	}
	return nil, fmt.Errorf("%s is not a valid image reference", quote(image))
}

// staysInRegistry refuses path elements such as "..", which the library lets through, and which would lead out of /v2/.
func staysInRegistry(image name.Reference) bool {
	repository := image.Context()
	return registryconfig.ValidHost(repository.RegistryStr()) &&
		registryconfig.RepositoryPath.MatchString(repository.RepositoryStr()) &&
		!strings.HasPrefix(image.Identifier(), ".")
}

func quote(s string) string { return strconv.Quote(text.Shorten(s, 100)) }
