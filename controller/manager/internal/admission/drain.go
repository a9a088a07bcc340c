package admission

import (
	"context"
	"net/http"
	"time"

	"github.com/nodefit/nodefit/internal/latest"
)

// maxDrain bounds the wait for the calls to stop. It is within a pod's default grace period.
const maxDrain = 20 * time.Second

// A drain lets a replica exit without failing a call, since a failed call admits its pod unchanged. API servers keep calling until they
// learn that the replica has left the Service, and do not retry a call on a kept-alive connection that has been closed.
type drain struct {
	ending <-chan struct{} // closed when the replica begins to shut down
	quiet  time.Duration   // how long there must be no call before the replica stops listening
	called latest.Signal   // fires for each call that arrives after ending
}

func newDrain(ctx context.Context, quiet time.Duration) drain {
	return drain{ending: ctx.Done(), quiet: quiet, called: latest.NewSignal()}
}

// wrap asks each caller to close its connection once the replica is ending.
func (d drain) wrap(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		select {
		case <-d.ending:
			w.Header().Set("Connection", "close")
			d.called.Fire()
		default:
		}
		next.ServeHTTP(w, r)
	})
}

// wait returns when the replica is ending, and the calls have stopped.
func (d drain) wait() {
	<-d.ending
	limit := time.After(maxDrain)
	for {
		select {
		case <-d.called:
		case <-time.After(d.quiet):
			return
		case <-limit:
			return
		}
	}
}
