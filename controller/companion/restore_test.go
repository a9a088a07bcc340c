package companion_test

import (
	"fmt"
	"testing"

	"github.com/nodefit/nodefit/internal/testing/testenv"
	nodefitv1 "github.com/nodefit/nodefit/proto/nodefit/v1"
)

func TestEtcdIsRestored(t *testing.T) {
	t.Parallel()
	server := testenv.APIServer(t)
	n := newNode(t, server, "restored")
	n.create(n.slices, `{apiVersion: resource.k8s.io/v1, kind: ResourceSlice, metadata: {name: obsolete},
		spec: {driver: nodefit.io, nodeName: restored, pool: {name: p, resourceSliceCount: 1}}}`)
	other := newNode(t, server, "other")
	other.labelForSetup(`"true"`)
	createSetup := func(name string) {
		n.create(n.setups, "{apiVersion: nodefit.io/v1alpha1, kind: HostSetup, metadata: {name: "+name+"}, spec: {}}")
	}
	restore := server.Backup(t)

	for i := range 100 { // so that the restored versions do not catch up
		n.patch(n.nodes, n.name, fmt.Sprintf(`{"metadata": {"annotations": {"x.io/count": "%d"}}}`, i))
	}
	n.createPolicy("lost", "{}")
	p := n.startPlugin()
	p.devices.Set(&nodefitv1.WatchDevicesResponse{DraDriver: true})
	n.startCompanion()
	n.awaitMetadata()
	await(t, []string{"lost@1"}, p.pushed)
	sliceCount := func() int { return len(n.storedSlices()) }
	await(t, 0, sliceCount)

	createSetup("lost")
	other.startPlugin().devices.Set(byDRA(healthy("tty", 1)))
	other.startCompanion()
	await(t, []string{"tty"}, other.offered)
	await(t, "lost@1 turn=false keep=false", other.offers)

	restore()
	createSetup("new")
	n.createPolicy("new", "{}")
	await(t, "new@1", func() string {
		pushed := p.pushed()
		return pushed[len(pushed)-1]
	})
	n.awaitMetadata() // The copy has no reports.
	await(t, "new@1 turn=false keep=false", other.offers)
	await(t, []string{"tty"}, other.offered)
	await(t, 0, sliceCount) // The copy has brought one back.
}
