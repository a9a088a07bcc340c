package deviceplugin

import (
	"fmt"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/nodefit/nodefit/plugin/internal/device"
)

func TestFitCountsExactlyWhatFitsOnTheWire(t *testing.T) {
	var resource device.Resource
	for i := range 60 {
		resource.Devices = append(resource.Devices, device.Device{ID: fmt.Sprintf("%057d", i), Shares: 1234, NUMA: []int{1}, Reason: "is gone"})
	}
	all := resource.Devices
	kept, err := Fit(all)
	if fits, next := proto.Size(listResponse(listOf(all[:kept]))), proto.Size(listResponse(listOf(all[:kept+1]))); fits > maxListSize || next <= maxListSize {
		t.Errorf("%d devices take %d bytes, and one more %d", kept, fits, next)
	}
	if err == nil || !strings.Contains(err.Error(), "at most 4 MiB") {
		t.Errorf("the error is %v", err)
	}
}
