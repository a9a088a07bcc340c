package reconcile_test

import (
	"fmt"
	"testing"

	"github.com/nodefit/nodefit/internal/testing/testenv"
)

func TestEtcdIsRestored(t *testing.T) {
	t.Parallel()
	server := testenv.APIServer(t)
	c := newCluster(t, server)
	c.addNode("n1", "")
	c.create(rules, "r", "", labelRule("x.io/l: copied"))
	restore := server.Backup(t)

	for i := range 100 { // so that the restored versions do not catch up
		c.patch(features+"n1", fmt.Sprintf("metadata: {annotations: {x.io/count: '%d'}}", i))
	}
	c.patch(rules+"r", labelRule("x.io/l: lost"))
	c.start(nil)
	c.await("n1", "x.io/l=lost @feature-labels")

	// The Node gets back the version that the controller has replaced, and the rule gets the same generation again.
	restore()
	c.patch(rules+"r", labelRule("x.io/l: new"))
	c.await("n1", "x.io/l=new @feature-labels")
	c.awaitText(brakeRecord, `"engaged":"false"`)
}
