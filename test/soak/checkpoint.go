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

// A grant is a device as the kubelet knows it. The zero value is none.
type grant struct{ Resource, ID string }

func (g grant) String() string { return g.ID + " of " + g.Resource }

// A checkpoint is the kubelet's record for the device-plugin API.
type checkpoint struct {
	// grants maps a pod's UID to the device that the kubelet gave the pod. No pod of the soak asks for two devices.
	grants map[string]grant
	// resources is the set of resources that the kubelet keeps up to date on the Node.
	resources map[string]bool
}

func newCheckpoint() checkpoint { return checkpoint{map[string]grant{}, map[string]bool{}} }

// parseCheckpoint reads the kubelet's file. If that is missing, the content is empty, and so is the checkpoint.
func parseCheckpoint(content []byte) (checkpoint, error) {
	c := newCheckpoint()
	if len(content) == 0 {
		return c, nil
	}
	var file struct {
		Data struct {
			PodDeviceEntries []struct {
				PodUID, ResourceName string
				DeviceIDs            map[string][1]string // by NUMA node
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
