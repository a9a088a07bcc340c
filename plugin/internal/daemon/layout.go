package daemon

import (
	"github.com/nodefit/nodefit/plugin/internal/host"
	nodefitv1 "github.com/nodefit/nodefit/proto/nodefit/v1"
)

// refreshLayout reads the NUMA layout again if a change may affect it, or the last read failed. ChangeSettings counts too, since the kernel
// sends no event when a pool of huge pages is resized.
func (d *daemon) refreshLayout(changed host.Change) {
	const source = "NUMA layout"
	if _, failed := d.problems[source]; !failed && changed&(host.ChangeCPU|host.ChangeMemory|host.ChangeSettings) == 0 {
		return
	}
	nodes, err := d.inventory.NUMA()
	d.setProblem(source, err)
	if err != nil {
		return
	}
	layout := &nodefitv1.WatchLayoutResponse{}
	for _, node := range nodes {
		layout.Nodes = append(layout.Nodes, &nodefitv1.NumaNode{
			Id: node.ID, Cpus: node.CPUs, MemoryBytes: node.Memory, HugePages: node.HugePages, Distances: node.Distances,
		})
	}
	publish(&d.api.layout, layout)
}
