package explain

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/dynamic-resource-allocation/cel"
	"k8s.io/dynamic-resource-allocation/structured"

	"github.com/nodefit/nodefit/controller/cli/internal/encoded"
)

// This file finds out why a pod's ResourceClaims get no devices, by running the scheduler's own DRA allocator against each node.

const (
	// allocationTimeout is the scheduler's own limit for one node.
	allocationTimeout = 10 * time.Second
	// cachedSelectors is how many compiled CEL expressions are kept.
	cachedSelectors = 100
)

// allocatorFeatures turns every feature on. That is safe: the API server drops the fields of a feature that the cluster has off.
var allocatorFeatures = structured.Features{
	AdminAccess: true, ConsumableCapacity: true, DeviceBindingAndStatus: true, DeviceTaints: true,
	PartitionableDevices: true, PrioritizedList: true,
}

// Inventory is everything that the scheduler allocates from, for all drivers.
type Inventory struct {
	Classes resourcev1.DeviceClassList
	Slices  resourcev1.ResourceSliceList
	Claims  resourcev1.ResourceClaimList
}

// Try runs the scheduler's allocator on claims that have no devices yet. It returns, by node, why the claims cannot be allocated there.
func (inv *Inventory) Try(ctx context.Context, claims []resourcev1.ResourceClaim, nodes []encoded.Node) (map[string]Fit, error) {
	taken, owners := inv.allocated()
	classes := classList(pointers(inv.Classes.Items))
	resourceSlices := pointers(inv.Slices.Items)
	selectors := cel.NewCache(cachedSelectors, cel.Features{EnableConsumableCapacity: true})
	t := trial{claims: pointers(claims), owners: owners}
	var err error
	t.fromFree, err = structured.NewAllocator(ctx, allocatorFeatures, taken, classes, resourceSlices, selectors)
	if err != nil {
		return nil, err
	}
	t.fromAll, err = structured.NewAllocator(ctx, allocatorFeatures, structured.AllocatedState{}, classes, resourceSlices, selectors)
	if err != nil {
		return nil, err
	}
	fits := map[string]Fit{}
	for _, n := range nodes {
		fits[n.Name] = t.onNode(ctx, n.Decode())
	}
	return fits, nil
}

// trial allocates claims from the free devices and, if that fails, as if all devices were free.
// The second try shows which other claims are in the way.
type trial struct {
	claims            []*resourcev1.ResourceClaim
	fromFree, fromAll structured.Allocator
	// owners maps each allocated device to one of the claims that hold it.
	owners map[structured.DeviceID]string
}

// onNode returns an empty Fit if the claims can be allocated on a node, and otherwise the reasons why not.
func (t *trial) onNode(ctx context.Context, n *corev1.Node) Fit {
	ctx, cancel := context.WithTimeout(ctx, allocationTimeout)
	defer cancel()
	results, err := t.fromFree.Allocate(ctx, n, t.claims)
	if err != nil {
		return Fit{Obstacles: []string{"its claims cannot be allocated: " + err.Error()}}
	}
	if results != nil { // Allocate returns nil, and no error, if the claims do not fit.
		return Fit{}
	}
	results, err = t.fromAll.Allocate(ctx, n, t.claims)
	if err != nil || results == nil {
		return Fit{Obstacles: []string{"no devices match the selectors and constraints of its claims"}}
	}
	fit := Fit{Obstacles: []string{"the devices that match its claims are not free"}}
	for _, allocation := range results {
		for _, r := range allocation.Devices.Results {
			if owner := t.owners[structured.MakeDeviceID(r.Driver, r.Pool, r.Device)]; owner != "" {
				fit.Causes = append(fit.Causes, fmt.Sprintf("%s of %s is allocated to the claim %s", r.Device, r.Pool, owner))
			}
		}
	}
	return fit
}

// allocated returns the devices that are allocated to claims, and for each device one claim that holds it.
func (inv *Inventory) allocated() (structured.AllocatedState, map[structured.DeviceID]string) {
	state := structured.AllocatedState{
		AllocatedDevices: sets.New[structured.DeviceID](), AllocatedSharedDeviceIDs: sets.New[structured.SharedDeviceID](),
		AggregatedCapacity: structured.NewConsumedCapacityCollection(),
	}
	owners := map[structured.DeviceID]string{}
	for _, claim := range pointers(inv.Claims.Items) {
		if claim.Status.Allocation == nil {
			continue
		}
		for _, r := range claim.Status.Allocation.Devices.Results {
			id := structured.MakeDeviceID(r.Driver, r.Pool, r.Device)
			switch {
			case r.AdminAccess != nil && *r.AdminAccess: // Admin access takes nothing from other claims.
				continue
			case r.ShareID != nil: // The claim takes only part of the device's capacity.
				state.AllocatedSharedDeviceIDs.Insert(structured.MakeSharedDeviceID(id, r.ShareID))
				state.AggregatedCapacity.Insert(structured.NewDeviceConsumedCapacity(id, r.ConsumedCapacity))
			default:
				state.AllocatedDevices.Insert(id)
			}
			owners[id] = claim.Namespace + "/" + claim.Name
		}
	}
	return state, owners
}

// classList is the DeviceClass lister that the allocator needs.
type classList []*resourcev1.DeviceClass

func (l classList) List() ([]*resourcev1.DeviceClass, error) { return l, nil }

func (l classList) Get(name string) (*resourcev1.DeviceClass, error) {
	for _, class := range l {
		if class.Name == name {
			return class, nil
		}
	}
	return nil, fmt.Errorf("there is no DeviceClass %s", name)
}

func pointers[T any](items []T) []*T {
	all := make([]*T, len(items))
	for i := range items {
		all[i] = &items[i]
	}
	return all
}
