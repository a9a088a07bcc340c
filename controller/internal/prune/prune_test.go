package prune_test

import (
	"net/http"
	"sync"
	"testing"

	"k8s.io/client-go/rest"

	"github.com/nodefit/nodefit/controller/internal/fleet"
	"github.com/nodefit/nodefit/controller/internal/node"
	"github.com/nodefit/nodefit/controller/internal/prune"
	"github.com/nodefit/nodefit/internal/testing/rig"
)

// beforePatch calls a function before it passes a patch on.
type beforePatch struct {
	next http.RoundTripper
	call func()
}

func (b beforePatch) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.Method == http.MethodPatch {
		b.call()
	}
	return b.next.RoundTrip(request)
}

func TestWhatIsReportedIsWhatWasRemovedAfterAConflict(t *testing.T) {
	r := rig.New(t)
	r.AddNode("n1", map[string]string{"example.com/a": "old"})
	r.PatchNode("n1", "metadata: {annotations: {nodefit.io/device-labels: example.com/a}}")
	edit := sync.OnceFunc(func() { r.PatchNode("n1", "metadata: {labels: {example.com/a: new}}") })
	config := rest.CopyConfig(r.Server.Config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return beforePatch{next, edit} })
	clients, err := fleet.NewClients(config)
	r.Must(err)

	var removed []string
	r.Must(prune.Run(t.Context(), clients.Core, prune.Options{Done: func(_ string, changes node.Changes) {
		for _, c := range changes {
			removed = append(removed, c.Name+"="+*c.Old)
		}
	}}))
	if len(removed) != 1 || removed[0] != "example.com/a=new" {
		t.Errorf("reported %q, want example.com/a=new", removed)
	}
	if labels := r.Node("n1").Labels; len(labels) > 0 {
		t.Errorf("left are %v", labels)
	}
}
