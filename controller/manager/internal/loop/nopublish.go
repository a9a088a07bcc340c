package loop

import (
	"net/http"

	"github.com/prometheus/client_golang/prometheus/promhttp"
	"k8s.io/client-go/transport"

	"github.com/nodefit/nodefit/controller/internal/config"
)

// BlockWrites wraps the transport of API clients, so that they can only read while the config file sets noPublish, which is the
// controller's dry run.
func BlockWrites(settings *config.Source) transport.WrapperFunc {
	return func(next http.RoundTripper) http.RoundTripper {
		return promhttp.RoundTripperFunc(func(request *http.Request) (*http.Response, error) {
			if request.Method == http.MethodGet || !settings.Get().NoPublish {
				return next.RoundTrip(request)
			}
			if request.Body != nil {
				request.Body.Close()
			}
			return nil, config.ErrNoPublish
		})
	}
}

// Paused reports whether noPublish is set. A loop that cannot log what it would write skips its work then.
func (e Env) Paused() bool { return e.Config.Get().NoPublish }
