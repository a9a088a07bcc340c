package stubkubelet

import (
	"encoding/json"
	"os"
	"path/filepath"

	"google.golang.org/protobuf/proto"
	deviceplugin "k8s.io/kubelet/pkg/apis/deviceplugin/v1beta1"
)

// The kubelet records which devices it has given to pods in two files, its checkpoints: one for device plugins, and one for DRA. The plugin
// reads both. The stub writes them only when a test asks, and with only the fields that are declared here.

// Allocation is what one container was given of one resource.
type Allocation struct {
	PodUID, Container, Resource string
	IDs                         []string
	// Reply is the plugin's answer to Allocate. It may be nil.
	Reply *deviceplugin.ContainerAllocateResponse
}

// WriteAllocations replaces the device manager's checkpoint.
func (k *Kubelet) WriteAllocations(allocations ...Allocation) error {
	type entry struct {
		PodUID, ContainerName, ResourceName string
		DeviceIDs                           map[int][]string
		AllocResp                           []byte
	}
	var checkpoint struct {
		Data struct{ PodDeviceEntries []entry }
	}
	for _, a := range allocations {
		reply, err := proto.Marshal(a.Reply)
		if err != nil {
			return err
		}
		const noNUMANode = -1
		byNUMANode := map[int][]string{noNUMANode: a.IDs}
		checkpoint.Data.PodDeviceEntries = append(checkpoint.Data.PodDeviceEntries, entry{
			PodUID: a.PodUID, ContainerName: a.Container, ResourceName: a.Resource, DeviceIDs: byNUMANode, AllocResp: reply,
		})
	}
	return replace(filepath.Join(k.dir, "kubelet_internal_checkpoint"), checkpoint)
}

// Checkpoint replaces the device manager's checkpoint with one in which a pod holds these IDs of each resource.
func (k *Kubelet) Checkpoint(held map[string][]string) error {
	var allocations []Allocation
	for resource, ids := range held {
		allocations = append(allocations, Allocation{PodUID: "pod", Container: "container", Resource: resource, IDs: ids})
	}
	return k.WriteAllocations(allocations...)
}

// Claim is a ResourceClaim that pods on the node use. The kubelet records it before it calls the driver.
type Claim struct {
	UID, Namespace, Name, Driver string
	PodUIDs                      []string
	// Devices has the names that the driver has replied with.
	Devices []string
}

// WriteClaims replaces the checkpoint for DRA, which is dra_manager_state in the parent of the device-plugin directory.
func (k *Kubelet) WriteClaims(claims ...Claim) error {
	type device struct{ DeviceName string }
	type driverState struct{ Devices []device }
	type claimState struct {
		ClaimUID, ClaimName, Namespace string
		PodUIDs                        map[string]struct{}
		DriverState                    map[string]driverState
	}
	var state struct{ ClaimInfoStateList []claimState }
	for _, c := range claims {
		pods, driver := map[string]struct{}{}, driverState{}
		for _, uid := range c.PodUIDs {
			pods[uid] = struct{}{}
		}
		for _, name := range c.Devices {
			driver.Devices = append(driver.Devices, device{name})
		}
		state.ClaimInfoStateList = append(state.ClaimInfoStateList, claimState{
			ClaimUID: c.UID, ClaimName: c.Name, Namespace: c.Namespace, PodUIDs: pods, DriverState: map[string]driverState{c.Driver: driver},
		})
	}
	// This checkpoint is encoded twice: its field Data is a string that holds JSON.
	data, err := json.Marshal(state)
	if err != nil {
		return err
	}
	return replace(filepath.Join(filepath.Dir(k.dir), "dra_manager_state"), struct{ Data string }{string(data)})
}

// replace writes a file by rename, as the kubelet does.
func replace(path string, content any) error {
	data, err := json.Marshal(content)
	if err != nil {
		return err
	}
	temporary := filepath.Join(filepath.Dir(path), "."+filepath.Base(path))
	if err := os.WriteFile(temporary, data, 0o600); err != nil {
		return err
	}
	return os.Rename(temporary, path)
}
