// Package slice keeps a node's ResourceSlices, from which the scheduler allocates the devices of policies with api: DRA.
package slice

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/nodefit/nodefit/internal/deviceid"
	nodefitv1 "github.com/nodefit/nodefit/proto/nodefit/v1"
)

const (
	// maxPerClaim is how many devices the API server lets one claim have.
	maxPerClaim = 32
	// poolSpare is how many free shares a pool shows at least. The plugin hears of a claim only when its pod has its volumes, so
	// this is more than the 110 pods that a node has by default.
	poolSpare = 128
	// growthStep is how many claims come or go before more or fewer shares are shown, so that few pods cause a write.
	growthStep = 32
)

// devicesOf returns the devices of a resource's pool, in slices. Each DRA device is one share. There is always at least one slice.
//
// A device that is unhealthy is left out, which keeps new claims off it whatever feature gates the cluster has.
// Only a held network function stays, since Multus looks it up whenever it makes a pod's network. Its resource attribute is emptied, so
// that no class selects it meanwhile. The scheduler takes the first share that fits, so the order of the shares is what implements Spread
// and Pack.
func devicesOf(r *nodefitv1.Resource) [][]device {
	type share struct {
		device
		number int32
	}
	var shares []share
	spare := sparePerDevice(r)
	for _, d := range r.GetDevices() {
		if !d.GetHealthy() && !isNeededByMultus(d) {
			continue
		}
		label, described := deviceid.Label(d.GetId()), describe(d.GetAttributes())
		if !d.GetHealthy() {
			described.Attributes[deviceid.ResourceAttribute] = attribute{String: new("")}
		}
		for _, number := range publishedShares(d, spare) {
			described.Name = deviceid.DRAShare(label, int(number))
			shares = append(shares, share{described, number})
		}
	}
	// To spread, list every device's first share before any second share.
	if !r.GetPack() {
		slices.SortStableFunc(shares, func(a, b share) int { return cmp.Compare(a.number, b.number) })
	}
	all := make([][]device, max(1, (len(shares)+maxDevices-1)/maxDevices))
	for i, s := range shares {
		all[i/maxDevices] = append(all[i/maxDevices], s.device)
	}
	return all
}

// sparePerDevice returns how many free shares each device shows at least. A claim may want all of its shares from one device.
func sparePerDevice(r *nodefitv1.Resource) int {
	large := 0 // Only a device with many shares can show its part of the pool's spare ones.
	for _, d := range r.GetDevices() {
		if d.GetHealthy() && d.GetShares() > maxPerClaim {
			large++
		}
	}
	return max(maxPerClaim, poolSpare/max(1, large))
}

// publishedShares returns the numbers of the shares that a device has in its pool, in order: those that claims hold, and the
// first free ones. The scheduler looks at each share for every waiting claim, so a pool with thousands would stall it.
//
// The number of shares listed depends on how many are held, and not on which. Before Kubernetes 1.36 the scheduler takes a pool's
// slices in any order, so a few claims can hold the last shares.
func publishedShares(d *nodefitv1.Device, spare int) []int32 {
	claimed, withheld := sets.New(d.GetClaimedShares()...), sets.New(d.GetWithheldShares()...)
	wanted := (claimed.Len()/growthStep+1)*growthStep + spare
	var numbers []int32
	for number := range d.GetShares() {
		// A withheld share is held, although the scheduler would take it for free.
		if withheld.Has(number) {
			continue
		}
		if len(numbers) < wanted || claimed.Has(number) {
			numbers = append(numbers, number)
		}
	}
	return numbers
}

func isNeededByMultus(d *nodefitv1.Device) bool {
	return len(d.GetHolders()) > 0 && d.GetAttributes().GetTexts()[deviceid.MultusAttribute] != ""
}

func describe(a *nodefitv1.DeviceAttributes) device {
	d := device{Attributes: map[string]attribute{}}
	for name, value := range a.GetTexts() {
		d.Attributes[name] = attribute{String: &value}
	}
	for name, value := range a.GetNumbers() {
		d.Attributes[name] = attribute{Int: &value}
	}
	if size := a.GetSizeBytes(); size > 0 {
		d.Capacity = map[string]capacity{"size": {Value: *resource.NewQuantity(size, resource.BinarySI)}}
	}
	return d
}
