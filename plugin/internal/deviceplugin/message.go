package deviceplugin

import (
	"fmt"
	"maps"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	deviceplugin "k8s.io/kubelet/pkg/apis/deviceplugin/v1beta1"

	"github.com/nodefit/nodefit/internal/deviceid"
	"github.com/nodefit/nodefit/plugin/internal/device"
	"github.com/nodefit/nodefit/plugin/internal/handover"
	"github.com/nodefit/nodefit/plugin/internal/host"
	"github.com/nodefit/nodefit/plugin/internal/ledger"
)

// This file makes the two main messages of the device-plugin API: the list of devices for ListAndWatch, and the reply to Allocate.

const (
	// maxListSize is gRPC's default, which the kubelet keeps. A larger list ends the stream.
	maxListSize = 4 << 20
	// maxNUMANode is the highest NUMA node that the kubelet's masks can hold.
	maxNUMANode = 63
)

// listedDevice is what the kubelet is told of a device. Each of its shares is one entry in the kubelet's list.
type listedDevice struct {
	id      string
	shares  int
	healthy bool
	numa    []int
	// withheld has the shares that are held although the kubelet believes them free, each with its holder. They are listed as unhealthy.
	withheld map[int]string
}

func listOf(devices []device.Device) []listedDevice {
	list := make([]listedDevice, len(devices))
	for i := range devices {
		d := &devices[i]
		list[i] = listedDevice{d.ID, d.Shares, d.Healthy(), d.NUMA, d.Withheld}
	}
	return list
}

func sameList(a, b []listedDevice) bool {
	return slices.EqualFunc(a, b, func(a, b listedDevice) bool {
		return a.id == b.id && a.shares == b.shares && a.healthy == b.healthy &&
			slices.Equal(a.numa, b.numa) && maps.Equal(a.withheld, b.withheld)
	})
}

func (l listedDevice) share(n int) *deviceplugin.Device {
	share := &deviceplugin.Device{ID: deviceid.Share(l.id, n), Health: deviceplugin.Unhealthy}
	if l.healthy && l.withheld[n] == "" {
		share.Health = deviceplugin.Healthy
	}
	var nodes []*deviceplugin.NUMANode
	for _, node := range l.numa {
		if node <= maxNUMANode {
			nodes = append(nodes, &deviceplugin.NUMANode{ID: int64(node)})
		}
	}
	if nodes != nil {
		share.Topology = &deviceplugin.TopologyInfo{Nodes: nodes}
	}
	return share
}

func listResponse(list []listedDevice) *deviceplugin.ListAndWatchResponse {
	var r deviceplugin.ListAndWatchResponse
	for _, l := range list {
		for n := range l.shares {
			r.Devices = append(r.Devices, l.share(n))
		}
	}
	return &r
}

// largestSize returns how many bytes a device's shares take in a list while they are unhealthy, which is the longer word.
func (l listedDevice) largestSize() (size int) {
	l.healthy = false
	// Shares whose numbers have as many digits are the same size. So measure only the shares 0 (which has no number), 1, 10, 100
	// and so on, and count each for all the shares up to the next.
	for first, next := 0, 1; first < l.shares; first, next = next, next*10 {
		const tagSize = 1
		each := tagSize + protowire.SizeBytes(proto.Size(l.share(first)))
		size += each * (min(next, l.shares) - first)
	}
	return size
}

// Fit returns how many of the devices fit in a list that the kubelet accepts,
// even if all turn unhealthy, and an error if that is not all of them.
func Fit(devices []device.Device) (int, error) {
	size, fit, shares := 0, 0, 0
	for _, l := range listOf(devices) {
		size += l.largestSize()
		shares += l.shares
		if size <= maxListSize {
			fit++
		}
	}
	if size > maxListSize {
		return fit, fmt.Errorf("%d shares of %d devices make a list of %.1f MiB, and the kubelet takes at most 4 MiB: lower shares",
			shares, len(devices), float64(size)/(1<<20))
	}
	return fit, nil
}

// containerResponse returns the reply to Allocate for one container. delivery has the new holder and its device files, and grant has the
// rest, such as variables and mounts.
func (s *server) containerResponse(delivery *ledger.Delivery, grant device.Grant) *deviceplugin.ContainerAllocateResponse {
	writer, h := s.manager.options.Writer, delivery.Holder
	reply := &deviceplugin.ContainerAllocateResponse{
		Envs: grant.Env,
		// The receipt is a copy of the holder's record, from which a lost ledger is rebuilt.
		Annotations: map[string]string{writer.Plugin.Annotation(s.name): h.Receipt()},
	}
	cdiNames := grant.VendorCDI // the devices that the policy selects in vendors' CDI specs
	if h.CDI {
		cdiNames = append(cdiNames, handover.CDIName(h))
	} else {
		reply.Devices = deviceSpecs(writer, delivery)
	}
	for _, name := range cdiNames {
		reply.CdiDevices = append(reply.CdiDevices, &deviceplugin.CDIDevice{Name: name})
	}
	// The policy's mounts come first, and then the plugin's own, such as its copy of udev's database.
	for _, mount := range slices.Concat(grant.Mounts, writer.Mounts(h)) {
		reply.Mounts = append(reply.Mounts, &deviceplugin.Mount{
			HostPath: mount.HostPath, ContainerPath: mount.ContainerPath, ReadOnly: mount.ReadOnly,
		})
	}
	return reply
}

// deviceSpecs lists the device files of a holder that does not use CDI. A file whose name can change is named by the plugin's symlink to
// it. A directory gets one entry, since the runtime reads its contents itself.
func deviceSpecs(writer *handover.Writer, delivery *ledger.Delivery) (specs []*deviceplugin.DeviceSpec) {
	taken := map[string]bool{}
	for _, file := range delivery.Files {
		// With udev: true, a file has further paths in the container: the kernel's name for it, and udev's links to it.
		paths := []string{file.ContainerPath}
		for _, node := range file.Nodes() {
			if file.Type != host.Directory {
				paths = append(paths, node.Paths()...)
			}
		}
		for _, path := range paths {
			if !taken[path] {
				taken[path] = true
				specs = append(specs, &deviceplugin.DeviceSpec{
					HostPath: writer.HostPath(file.Device, file.File), ContainerPath: path, Permissions: file.Permissions,
				})
			}
		}
	}
	return specs
}
