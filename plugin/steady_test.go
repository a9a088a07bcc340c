package plugin_test

import (
	"crypto/rand"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"testing"

	"github.com/nodefit/nodefit/internal/testing/testenv"
	"github.com/nodefit/nodefit/mocks/fakehost"
	"github.com/nodefit/nodefit/mocks/stubkubelet"
	nodefitv1 "github.com/nodefit/nodefit/proto/nodefit/v1"
)

// New settings have every feature read again, as the timer does.
func TestTenScansOfAnIdleMachineSendNothing(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.host = fakehost.MiniPC(t)
	r.configure("")
	r.policy("fuse", `{devices: [{paths: [{path: /dev/fuse}]}]}`)
	r.start()
	r.report(func(report *nodefitv1.WatchDevicesResponse) bool { return report.GetResources()[0].GetRegistered() })
	r.expectProblemOf("container runtime", "there is no socket")
	features, err := r.api().WatchFeatures(r.context(), &nodefitv1.WatchFeaturesRequest{})
	r.must(err)
	devices, err := r.api().WatchDevices(r.context(), &nodefitv1.WatchDevicesRequest{})
	r.must(err)
	_, featuresErr := features.Recv()
	_, devicesErr := devices.Recv()
	r.must(errors.Join(featuresErr, devicesErr))

	for i := range 10 {
		r.configure(fmt.Sprintf("core: {sleepInterval: %dh}", 1+i))
		testenv.Eventually(t, patience, func() error {
			if r.log.count("the settings have changed") <= i {
				return errors.New("the settings have not been read")
			}
			return r.probe() // The look has ended.
		})
	}

	r.host.FeatureFile("file", "news")
	r.expectLabel("news", "true")
	if next, err := features.Recv(); next.GetLabels()["news"] == "" {
		t.Errorf("before the features changed, it sent %v, %v", next, err)
	}
	r.host.Remove("/dev/fuse")
	if got := r.expect("fuse", "!/dev/fuse"); got.Lists != 2 {
		t.Errorf("two states took %d lists", got.Lists)
	}
	if next, err := devices.Recv(); err != nil || next.GetResources()[0].GetDevices()[0].GetHealthy() {
		t.Errorf("before the devices changed, it sent %v, %v", next, err)
	}
}

func TestPodsChurningOnAThousandSharesLeaveTheHeapFlat(t *testing.T) {
	r := serialRig(t)
	r.policy("serial", `{shares: 1000, devices: [{paths: [{path: /dev/ttyS0}]}]}`)
	r.start()
	shares := r.await("serial", func(got stubkubelet.Resource) bool { return len(got.Healthy()) == 1000 }).Healthy()
	previews := nodefitv1.NewPreviewServiceClient(r.dial(filepath.Join(r.state, "plugin.sock")))
	record := func(allocations ...stubkubelet.Allocation) {
		r.must(r.kubelet.WriteAllocations(allocations...))
		_, err := previews.Preview(t.Context(), &nodefitv1.PreviewRequest{}) // It reads the checkpoint first.
		r.must(err)
	}
	churn := func(rounds int) int64 {
		for range rounds {
			for batch := range slices.Chunk(shares, 100) {
				var allocations []stubkubelet.Allocation
				for _, share := range batch {
					reply, err := r.kubelet.Allocate(t.Context(), "nodefit.io/serial", share)
					r.must(err)
					allocations = append(allocations, stubkubelet.Allocation{
						PodUID: rand.Text(), Container: "main", Resource: "nodefit.io/serial", IDs: []string{share}, Reply: reply,
					})
				}
				record(allocations...)
			}
		}
		record()
		return testenv.LiveHeap()
	}
	// That is 64 bytes a pod.
	if before, after := churn(1), churn(4); after-before > 256<<10 {
		t.Errorf("the heap went from %d to %d bytes", before, after)
	}
}
