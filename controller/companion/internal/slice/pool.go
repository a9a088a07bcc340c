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

// In DRA, a pool is a set of devices that is published in one or more ResourceSlices. Each resource has one pool on each node. DRA gives a
// device to only one claim, so a nodefit device that several containers may hold is listed several times: once for each share.

const (
	// maxPerClaim is how many devices the API server lets one claim have.
	maxPerClaim = 32
	// poolSpare is the least number of free shares that a pool lists. The plugin hears of a claim late, once the claim's pod has its
	// volumes, and only then can more shares be listed. So the spare shares must be enough for all the pods that a node may start at once,
	// which is 110 by default.
	poolSpare = 128
	// growthStep is how many claims come or go before a device lists more or fewer shares, so that most pods cause no write.
	growthStep = 32
)

// devicesOf returns the entries of a resource's pool, in one list for each ResourceSlice. There is always at least one list.
//
// An unhealthy device is left out, which keeps new claims off it whatever feature gates the cluster has. The exception is a network
// function that a pod holds, because Multus looks it up in the slices whenever it makes the pod's network. That device stays, with an empty
// resource attribute, so that no DeviceClass selects it.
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
		label := deviceid.Label(d.GetId()) // DRA needs each name to be a DNS label.
		described := describe(d.GetAttributes())
		if !d.GetHealthy() {
			described.Attributes[deviceid.ResourceAttribute] = attribute{String: new("")}
		}
		for _, number := range publishedShares(d, spare) {
			described.Name = deviceid.DRAShare(label, int(number))
			shares = append(shares, share{described, number})
		}
	}
	// The scheduler takes the first share that fits. So far each device's shares are together, which packs claims onto few devices. To
	// spread claims instead, list every device's first share before any second share.
	if !r.GetPack() {
		slices.SortStableFunc(shares, func(a, b share) int { return cmp.Compare(a.number, b.number) })
	}
	// Cut the list into ResourceSlices of at most maxDevices entries.
	all := make([][]device, max(1, (len(shares)+maxDevices-1)/maxDevices))
	for i, s := range shares {
		all[i/maxDevices] = append(all[i/maxDevices], s.device)
	}
	return all
}

// sparePerDevice returns how many free shares each device lists at least. It divides poolSpare among the devices that have many shares.
// The result is never below maxPerClaim, since a claim may want all of its shares from one device.
func sparePerDevice(r *nodefitv1.Resource) int {
	largeDevices := 0
	for _, d := range r.GetDevices() {
		if d.GetHealthy() && d.GetShares() > maxPerClaim {
			largeDevices++
		}
	}
	return max(maxPerClaim, poolSpare/max(1, largeDevices))
}

// publishedShares returns the numbers of the shares that a device lists in its pool, in order: those that claims hold, and the first free
// ones. It does not list them all: the scheduler looks at each share for every waiting claim, so a pool with thousands would stall it.
//
// The number of shares listed follows from how many are held, and not from the highest one that is held. Before Kubernetes 1.36 the
// scheduler takes a pool's slices in any order, so even a few claims may hold the highest shares.
func publishedShares(d *nodefitv1.Device, spare int) []int32 {
	claimed, withheld := sets.New(d.GetClaimedShares()...), sets.New(d.GetWithheldShares()...)
	// Take the next multiple of growthStep above the number of claimed shares, and add the spare ones: 0 to 31 claimed give 32 + spare.
	wanted := (claimed.Len()/growthStep+1)*growthStep + spare
	var numbers []int32
	for number := range d.GetShares() {
		// A withheld share has a holder that the scheduler does not know of. If it were listed, the scheduler would allocate it again.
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

// describe returns a slice's entry with a device's attributes and size, but no name yet.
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
