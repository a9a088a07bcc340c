package loop

import (
	"net/http"

	"github.com/prometheus/client_golang/prometheus/promhttp"
	"k8s.io/client-go/transport"

	"github.com/nodefit/nodefit/controller/internal/config"
)

// BlockWrites wraps the transport of API clients, so that they can only read while noPublish is set.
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

// Paused reports whether noPublish is set. Loops that have no dry run to log skip their work while it is.
func (e Env) Paused() bool { return e.Config.Get().NoPublish }
