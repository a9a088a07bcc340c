package preview

import (
	"context"
	"testing"
	"time"

	"github.com/nodefit/nodefit/api/v1alpha1"
	"github.com/nodefit/nodefit/controller/internal/fleet"
	"github.com/nodefit/nodefit/internal/testing/rig"
)

func TestAnInterruptedRunDeletesItsPreviewAndThoseThatHaveExpired(t *testing.T) {
	r := rig.New(t)
	clients, err := fleet.NewClients(r.Server.Config)
	r.Must(err)
	asker := Asker{Client: clients.Nodefit, Timeout: time.Hour, Warn: func(err error) { t.Error(err) }}
	list := func() []v1alpha1.Preview {
		var all v1alpha1.PreviewList
		r.Must(r.List(t.Context(), &all))
		return all.Items
	}
	r.ApplyYAML("{apiVersion: nodefit.io/v1alpha1, kind: Preview, metadata: {name: left}, spec: {nodeSelectors: []}}")
	left := list()[0]

	ctx, interrupt := context.WithCancel(t.Context())
	done := make(chan error)
	go func() {
		done <- asker.Ask(ctx, &v1alpha1.PreviewSpec{NodeSelectors: []string{""}}, []string{"down"}, func(a Answer) { t.Errorf("%s has answered", a.Report.Name) })
	}()
	rig.Await(r, 2, func() int { return len(list()) })
	interrupt()
	if err, all := <-done, list(); err == nil || len(all) != 1 || all[0].Name != left.Name {
		t.Fatalf("it returned %v, and left %v", err, all)
	}

	var later v1alpha1.Preview
	later.Name, later.CreationTimestamp.Time = "later", left.Expiry().Add(time.Second)
	asker.cleanUp(t.Context(), &later)
	if all := list(); len(all) > 0 {
		t.Errorf("it left %v", all)
	}
}
