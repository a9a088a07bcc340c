// Package checkpoint reads the kubelet's own records of what it has given to pods.
package checkpoint

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"google.golang.org/protobuf/proto"
	deviceplugin "k8s.io/kubelet/pkg/apis/deviceplugin/v1beta1"

	"github.com/nodefit/nodefit/internal/deviceid"
	"github.com/nodefit/nodefit/internal/fswatch"
)

const (
	allocationsFile = "kubelet_internal_checkpoint"
	claimsFile      = "dra_manager_state"
	// userNamespaceFile appears in the directory of a pod with a user namespace, before the pod's sandbox is made.
	userNamespaceFile = "userns"
)

// Kubelet says where a kubelet keeps its files.
type Kubelet struct {
	DevicePluginDir string
	// RootDir is the kubelet's --root-dir. If it is empty, only the allocations are read.
	RootDir string
}

// State is what the kubelet's files say. A nil map or slice means that its content is unknown, and an empty one that there is none.
type State struct {
	// Allocations includes those of pods that have ended, since the kubelet writes nothing then.
	Allocations []Allocation
	// Claims lists, by UID, the claims that include a nodefit device.
	Claims map[string]Claim
	// Pods lists, by UID, each pod in Allocations or Claims whose directory exists.
	Pods map[string]Pod
}

// Allocation is what one container was given of one resource through the device-plugin API.
type Allocation struct {
	PodUID, Container, Resource string
	// Shares are the kubelet's device IDs, sorted.
	Shares []string

	// The rest is from the plugin's reply to Allocate, which the kubelet stores.
	Annotations    map[string]string
	ContainerPaths []string
	CDINames       []string
}

// Claim is a ResourceClaim that pods on the node use.
type Claim struct {
	Namespace, Name string
	// PodUIDs are sorted.
	PodUIDs []string
	// Prepared is false while the driver has yet to grant the claim.
	Prepared bool
	// CDINames are the CDI devices from the driver's reply. The kubelet gives them to every pod that uses the claim.
	CDINames []string
}

// Pod is a pod that the kubelet has begun to start, and has not cleaned up after.
type Pod struct {
	UserNamespace bool
}

// Read returns what could be read, and an error for the rest.
func (k Kubelet) Read() (State, error) {
	allocations, allocationsErr := readAllocations(filepath.Join(k.DevicePluginDir, allocationsFile))
	state := State{Allocations: allocations}
	if k.RootDir == "" {
		return state, allocationsErr
	}
	claims, claimsErr := readClaims(filepath.Join(k.RootDir, claimsFile))
	state.Claims = claims
	state.Pods = k.readPods(state.podUIDs())
	return state, errors.Join(allocationsErr, claimsErr)
}

func (s *State) podUIDs() (uids []string) {
	for _, a := range s.Allocations {
		uids = append(uids, a.PodUID)
	}
	for _, c := range s.Claims {
		uids = append(uids, c.PodUIDs...)
	}
	return uids
}

// Watches returns the files that change when the kubelet allocates devices, CPUs or memory. Read uses only those about devices.
func (k Kubelet) Watches() []fswatch.Dir {
	dirs := []fswatch.Dir{{Path: k.DevicePluginDir, Names: []string{allocationsFile}}}
	if k.RootDir != "" {
		dirs = append(dirs, fswatch.Dir{Path: k.RootDir, Names: []string{claimsFile, "cpu_manager_state", "memory_manager_state"}})
	}
	return dirs
}

// PodWatches returns the files that change when the kubelet begins to start one of some pods, or cleans up after it.
func (k Kubelet) PodWatches(uids []string) (dirs []fswatch.Dir) {
	if k.RootDir == "" {
		return nil
	}
	for _, uid := range uids {
		dirs = append(dirs, fswatch.Dir{Path: k.podDir(uid), Names: []string{userNamespaceFile}})
	}
	return dirs
}

func (k Kubelet) podDir(uid string) string { return filepath.Join(k.RootDir, "pods", uid) }

func (k Kubelet) readPods(uids []string) map[string]Pod {
	if !exists(k.podDir("")) { // Without the directory of all pods, nothing is known of any.
		return nil
	}
	pods := map[string]Pod{}
	for _, uid := range uids {
		if exists(k.podDir(uid)) {
			pods[uid] = Pod{UserNamespace: exists(filepath.Join(k.podDir(uid), userNamespaceFile))}
		}
	}
	return pods
}

// exists reports whether a path exists. It also returns true if that cannot be found out.
func exists(path string) bool {
	_, err := os.Lstat(path)
	return !errors.Is(err, fs.ErrNotExist)
}

// readAllocations reads the device manager's checkpoint. It treats a missing file as an empty one, as the kubelet does.
func readAllocations(path string) ([]Allocation, error) {
	all := []Allocation{}
	content, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return all, nil
	} else if err != nil {
		return nil, err
	}
	var file struct {
		Data struct {
			PodDeviceEntries []struct {
				PodUID, ContainerName, ResourceName string
				DeviceIDs                           map[string][]string // by NUMA node
				AllocResp                           []byte
			}
		}
	}
	if err := json.Unmarshal(content, &file); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	for _, entry := range file.Data.PodDeviceEntries {
		var reply deviceplugin.ContainerAllocateResponse
		if err := proto.Unmarshal(entry.AllocResp, &reply); err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		a := Allocation{PodUID: entry.PodUID, Container: entry.ContainerName, Resource: entry.ResourceName, Annotations: reply.GetAnnotations()}
		for _, ids := range entry.DeviceIDs {
			a.Shares = append(a.Shares, ids...)
		}
		slices.Sort(a.Shares)
		a.Shares = slices.Compact(a.Shares) // A device on several NUMA nodes is listed under each of them.
		for _, d := range reply.GetDevices() {
			a.ContainerPaths = append(a.ContainerPaths, d.GetContainerPath())
		}
		for _, d := range reply.GetCdiDevices() {
			a.CDINames = append(a.CDINames, d.GetName())
		}
		all = append(all, a)
	}
	return all, nil
}

// readClaims reads the DRA manager's checkpoint. It returns nil (unknown) for a missing file, since the kubelet may keep the file
// elsewhere.
func readClaims(path string) (map[string]Claim, error) {
	content, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	var envelope struct{ Data string } // Data is itself JSON.
	if err := json.Unmarshal(content, &envelope); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	var file struct {
		ClaimInfoStateList []struct {
			ClaimUID, ClaimName, Namespace string
			PodUIDs                        map[string]struct{}
			DriverState                    map[string]struct {
				Devices []struct{ CDIDeviceIDs []string }
			}
		}
	}
	if err := json.Unmarshal([]byte(envelope.Data), &file); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	claims := map[string]Claim{}
	for _, c := range file.ClaimInfoStateList {
		if driver, ours := c.DriverState[deviceid.Driver]; ours {
			var cdiNames []string
			for _, d := range driver.Devices {
				cdiNames = append(cdiNames, d.CDIDeviceIDs...)
			}
			claims[c.ClaimUID] = Claim{
				Namespace: c.Namespace,
				Name:      c.ClaimName,
				PodUIDs:   slices.Sorted(maps.Keys(c.PodUIDs)),
				Prepared:  len(driver.Devices) > 0,
				CDINames:  cdiNames,
			}
		}
	}
	return claims, nil
}
