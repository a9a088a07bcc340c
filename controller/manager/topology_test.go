package manager

import (
	"fmt"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/nodefit/nodefit/controller/internal/fleet"
	"github.com/nodefit/nodefit/internal/testing/testenv"
)

func TestTopologyOfAGoneNodeIsCollectedAndItsCRDIsOptional(t *testing.T) {
	t.Parallel()
	const topologies = "/apis/topology.node.k8s.io/v1alpha2/noderesourcetopologies"
	server, ctx := testenv.APIServer(t), t.Context()
	clients, err := fleet.NewClients(server.Config)
	testenv.Require(t, err)
	api := clients.Topology
	testenv.Require(t, api.Post().AbsPath("/api/v1/nodes").Body([]byte(`{"metadata": {"name": "here"}}`)).Do(ctx).Error())
	for name, owners := range map[string]string{"here": "", "gone": `{"apiVersion": "v1", "kind": "Node", "name": "gone", "uid": "1"}`} {
		testenv.Require(t, api.Post().AbsPath(topologies).Body(fmt.Appendf(nil, `{"apiVersion": "topology.node.k8s.io/v1alpha2",
			"kind": "NodeResourceTopology", "metadata": {"name": %q, "ownerReferences": [%s]}, "zones": []}`, name, owners)).Do(ctx).Error())
	}
	awaitGone := func(path string) {
		t.Helper()
		testenv.Eventually(t, patience, func() error {
			if err := api.Get().AbsPath(path).Do(ctx).Error(); !apierrors.IsNotFound(err) {
				return fmt.Errorf("%s is not gone (error: %w)", path, err)
			}
			return nil
		})
	}

	first := startReplica(t, server)
	awaitGone(topologies + "/gone")
	first.stop()
	testenv.Require(t, api.Get().AbsPath(topologies, "here").Do(ctx).Error())

	testenv.Require(t, api.Delete().AbsPath("/apis/apiextensions.k8s.io/v1/customresourcedefinitions/noderesourcetopologies.topology.node.k8s.io").Do(ctx).Error())
	awaitGone(topologies)
	startReplica(t, server).await("/readyz", "ok")
}
