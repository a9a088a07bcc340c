package companion_test

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	nrt "github.com/k8stopologyawareschedwg/noderesourcetopology-api/pkg/apis/topology/v1alpha2"
	podresourcesv1 "k8s.io/kubelet/pkg/apis/podresources/v1"

	"github.com/nodefit/nodefit/controller/companion"
	"github.com/nodefit/nodefit/internal/testing/testenv"
	nodefitv1 "github.com/nodefit/nodefit/proto/nodefit/v1"
)

// topology gives the policy, and then what is allocatable and available.
func (n *node) topology() string {
	object := stored[nrt.NodeResourceTopology](n, n.topologies)
	summary := fmt.Sprint(object.TopologyPolicies)
	for _, zone := range object.Zones {
		for _, r := range zone.Resources {
			summary += fmt.Sprintf(" %s=%s/%s", r.Name, &r.Allocatable, &r.Available)
		}
	}
	return summary
}

func TestTopologyFollowsTheKubelet(t *testing.T) {
	t.Parallel()
	const topologyWrites = writes + " noderesourcetopologies"
	n := newNode(t, testenv.APIServer(t), "numa")
	p := n.startPlugin()
	news := func(allocations, endings uint64) {
		p.kubelet.Set(&nodefitv1.WatchKubeletResponse{Allocations: allocations, Endings: endings, TopologyPolicy: "restricted", TopologyScope: "container"})
	}
	args := []string{"--topology", "--topology-exclude=numa=memory", "--topology-exclude=other=cpu"}
	stop := n.startCompanion(args...)

	// With no pod-resources socket and no settings, the node is ready all the same.
	n.awaitReady()
	n.awaitPage("/metrics", http.StatusOK, "nodefit_kubelet_settings_known 0")
	equal(t, 0, len(n.requested(topologyWrites)))
	k := n.startKubelet()
	await(t, "[] cpu=1/1", n.topology)

	k.stop()
	news(0, 0)
	k = n.startKubelet()
	await(t, "[RestrictedContainerLevel] cpu=1/1", n.topology)

	// A late plugin, and then a pod that the API server does not know.
	k.allocatable.Set(podHolding("", "a", "b", "c", "d").GetContainers()[0].GetDevices())
	news(1, 0)
	await(t, "[RestrictedContainerLevel] cpu=1/1 nodefit.io/serial=4/4", n.topology)
	before := len(n.requested(topologyWrites))
	k.pods.Set([]*podresourcesv1.PodResources{podHolding("unknown", "a")})
	news(2, 0)
	await(t, "[RestrictedContainerLevel] cpu=1/1 nodefit.io/serial=4/3", n.topology)
	equal(t, before+1, len(n.requested(topologyWrites)))

	// A new companion has nothing to write until the pod ends.
	stop()
	n.startCompanion(args...)
	n.awaitPage("/metrics", http.StatusOK, "nodefit_holders_known 1")
	k.pods.Set(nil)
	news(2, 1)
	await(t, "[RestrictedContainerLevel] cpu=1/1 nodefit.io/serial=4/4", n.topology)
	equal(t, before+2, len(n.requested(topologyWrites)))
	equal(t, 0, len(n.requested(" pods")))
}

func TestBadTopologyFlagsAreRefused(t *testing.T) {
	for flag, want := range map[string]string{
		"--topology-exclude=n1=":           "not the name of a resource",
		"--topology-exclude=N 1=cpu":       "name of a node",
		"--topology-manager-policy=strict": "single-numa-node",
		"--topology-manager-scope=pod":     "needs --topology-manager-policy",
	} {
		if err := companion.Run(t.Context(), []string{"--node-name=n1", flag}, io.Discard, io.Discard); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", flag, err, want)
		}
	}
}
