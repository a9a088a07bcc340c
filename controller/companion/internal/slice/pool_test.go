package slice

import (
	"fmt"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/nodefit/nodefit/internal/deviceid"
	nodefitv1 "github.com/nodefit/nodefit/proto/nodefit/v1"
)

func TestAnUnhealthyFunctionStaysForItsHolderAndInNoClass(t *testing.T) {
	var resource nodefitv1.Resource
	add := func(id, address string, healthy bool, holders ...*nodefitv1.Holder) {
		resource.Devices = append(resource.Devices, &nodefitv1.Device{Id: id, Shares: 1, Healthy: healthy, Holders: holders, Attributes: &nodefitv1.DeviceAttributes{
			Texts: map[string]string{deviceid.ResourceAttribute: "x.io/vf", deviceid.MultusAttribute: address},
		}})
	}
	holder := &nodefitv1.Holder{Claim: "net"}
	add("healthy", "0000:01:00.1", true, holder)
	add("held", "0000:01:00.2", false, holder)
	add("free", "0000:01:00.3", false)
	add("stick", "", false, holder)

	resourceAt := map[string]string{}
	for _, d := range devicesOf(&resource)[0] {
		resourceAt[*d.Attributes[deviceid.MultusAttribute].String] = *d.Attributes[deviceid.ResourceAttribute].String
	}
	if diff := cmp.Diff(map[string]string{"0000:01:00.1": "x.io/vf", "0000:01:00.2": ""}, resourceAt); diff != "" {
		t.Errorf("-want +got:\n%s", diff)
	}
}

func firstShares(count int32) (numbers []int32) {
	for n := range count {
		numbers = append(numbers, n)
	}
	return numbers
}

func TestOnlyTheSharesThatClaimsCouldNeedArePublished(t *testing.T) {
	for name, c := range map[string]struct {
		devices           int
		shares            int32
		claimed, withheld []int32
		want              int
	}{
		"few shares":                {devices: 1, shares: 10, want: 10},
		"no claim":                  {devices: 1, shares: 10000, want: 160},
		"some withheld":             {devices: 1, shares: 10000, withheld: []int32{0, 64, 9000}, want: 160},
		"a few claims change none":  {devices: 1, shares: 10000, claimed: firstShares(31), want: 160},
		"more claims":               {devices: 1, shares: 10000, claimed: firstShares(32), want: 192},
		"a claim on the last share": {devices: 1, shares: 10000, claimed: []int32{159}, want: 160},
		"one that has stayed":       {devices: 1, shares: 10000, claimed: []int32{9000}, want: 161},
		"nearly all claimed":        {devices: 1, shares: 300, claimed: firstShares(200), want: 300},
		"many devices":              {devices: 10, shares: 1000, want: 640},
	} {
		var resource nodefitv1.Resource
		for i := range c.devices {
			resource.Devices = append(resource.Devices, &nodefitv1.Device{
				Id: fmt.Sprint("gpu", i), Healthy: true, Shares: c.shares, ClaimedShares: c.claimed, WithheldShares: c.withheld,
			})
		}
		published := map[string]bool{}
		for _, d := range slices.Concat(devicesOf(&resource)...) {
			published[d.Name] = true
		}
		if len(published) != c.want {
			t.Errorf("%s: the slices have %d shares, want %d", name, len(published), c.want)
		}
		for _, n := range c.claimed {
			if !published[deviceid.DRAShare(deviceid.Label("gpu0"), int(n))] {
				t.Errorf("%s: the claimed share %d is missing", name, n)
			}
		}
		for _, n := range c.withheld {
			if published[deviceid.DRAShare(deviceid.Label("gpu0"), int(n))] {
				t.Errorf("%s: the withheld share %d is published", name, n)
			}
		}
	}
}

func TestDevicesWithFewSharesLeaveThePoolItsSpareOnes(t *testing.T) {
	var resource nodefitv1.Resource
	for i, shares := range []int32{1000, 1, 1, 1} {
		resource.Devices = append(resource.Devices, &nodefitv1.Device{Id: fmt.Sprint("gpu", i), Healthy: true, Shares: shares})
	}
	if published := len(slices.Concat(devicesOf(&resource)...)); published != 160+3 {
		t.Errorf("the slices have %d shares", published)
	}
}
