package soak

import (
	"encoding/json"
	"fmt"
)

const (
	kubeletDir      = "/var/lib/kubelet"
	devicePluginDir = kubeletDir + "/device-plugins"
	checkpointFile  = devicePluginDir + "/kubelet_internal_checkpoint"
)

// A grant is a device that a pod was given, named as the kubelet names it: by resource and ID. The zero value means no device.
type grant struct{ Resource, ID string }

func (g grant) String() string { return g.ID + " of " + g.Resource }

// A checkpoint is what the kubelet has recorded in checkpointFile about device plugins. The soak compares it with what containers really
// have.
type checkpoint struct {
	// grants maps a pod's UID to the device that the kubelet gave the pod. No pod of the soak asks for two devices.
	grants map[string]grant
	// resources is the set of resources that the kubelet keeps up to date on the Node.
	resources map[string]bool
}

func newCheckpoint() checkpoint { return checkpoint{map[string]grant{}, map[string]bool{}} }

// parseCheckpoint decodes the content of checkpointFile. Empty content, as for a missing file, gives an empty checkpoint.
func parseCheckpoint(content []byte) (checkpoint, error) {
	c := newCheckpoint()
	if len(content) == 0 {
		return c, nil
	}
	var file struct {
		Data struct {
			PodDeviceEntries []struct {
				PodUID, ResourceName string
				DeviceIDs            map[string][1]string // by NUMA node. An array of one is enough, since each pod has one device.
			}
			RegisteredDevices map[string][]string
		}
	}
	if err := json.Unmarshal(content, &file); err != nil {
		return c, fmt.Errorf("%s: %w", checkpointFile, err)
	}
	for _, entry := range file.Data.PodDeviceEntries {
		for _, ids := range entry.DeviceIDs {
			c.grants[entry.PodUID] = grant{entry.ResourceName, ids[0]}
		}
	}
	for resource := range file.Data.RegisteredDevices {
		c.resources[resource] = true
	}
	return c, nil
}
