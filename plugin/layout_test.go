package plugin_test

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/testing/protocmp"

	"github.com/nodefit/nodefit/mocks/fakehost"
	"github.com/nodefit/nodefit/plugin/internal/host"
	nodefitv1 "github.com/nodefit/nodefit/proto/nodefit/v1"
)

const numaNode = "/sys/devices/system/node/node"

func TestLayoutGoesByTheKernelsNodeIDs(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.host.NUMANodes(2, 10)
	r.host.Attributes(numaNode+"2", map[string]string{"cpulist": "0-2,8", "hugepages/hugepages-2048kB/nr_hugepages": "3"})
	r.host.Attributes(numaNode+"10", map[string]string{"meminfo": "\nNode 10 MemTotal: 0 kB"})
	r.start()
	stream, err := r.api().WatchLayout(r.context(), &nodefitv1.WatchLayoutRequest{})
	r.must(err)
	got, err := stream.Recv()
	r.must(err)
	if diff := cmp.Diff([]*nodefitv1.NumaNode{
		{Id: 2, Cpus: []int32{0, 1, 2, 8}, MemoryBytes: 16 << 30, HugePages: map[uint64]uint64{2 << 20: 3}, Distances: map[int32]int32{2: 10, 10: 21}},
		{Id: 10, Distances: map[int32]int32{2: 21, 10: 10}},
	}, got.GetNodes(), protocmp.Transform()); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestBadLayoutNamesItsFile(t *testing.T) {
	t.Parallel()
	for file, content := range map[string]string{"cpulist": "0-2000000000", "meminfo": "", "distance": "10 21"} {
		h := fakehost.New(t)
		h.NUMANodes(0)
		h.File(numaNode+"0/"+file, content)
		if _, err := host.NewInventory(host.Root(h.Root)).NUMA(); err == nil || !strings.Contains(err.Error(), "node0/"+file) {
			t.Errorf("%s with %q: got %v", file, content, err)
		}
	}
}
