package ledger

import (
	"maps"
	"slices"
	"strings"

	"github.com/nodefit/nodefit/internal/deviceid"
	"github.com/nodefit/nodefit/plugin/internal/device"
	"github.com/nodefit/nodefit/plugin/internal/hardware"
)

// Holding is a holder's record of one of its devices.
type Holding struct {
	device.Ref
	// Numbers says which of the device's shares are held, counting from 0.
	Numbers []int `json:"numbers"`
	// Record is the device as it was given, with its files where they last were. Record.Shares is how many shares the device had in all, or
	// 0 if only the device's ID is known.
	device.Record
	// Paths lists every container path at which the runtime may have put a file. A path that ends in a slash is a directory.
	Paths []string `json:"paths,omitempty"`
	// Gone is true while the device is not on the host. Losses counts the times that the device has gone from this holder.
	Gone   bool  `json:"gone,omitempty"`
	Losses int64 `json:"losses,omitempty"`
}

// isIdentified reports whether the holding has a record of its hardware. A device that another plugin handed out has only an ID.
func (h *Holding) isIdentified() bool { return h.Shares > 0 }

// isExclusive reports whether the holder was given the device to itself.
func (h *Holding) isExclusive() bool { return h.Shares == 1 }

func (h *Holding) addPath(path string) {
	if !slices.Contains(h.Paths, path) {
		h.Paths = append(h.Paths, path)
	}
}

// addPaths records the paths at which a starting container gets a file.
func (h *Holding) addPaths(file *device.File) {
	for _, node := range file.Nodes() {
		for _, path := range node.Paths() {
			h.addPath(path)
		}
	}
}

// hasPath reports whether a file that a container was started with is one of this device's.
func (h *Holding) hasPath(path string) bool {
	return slices.ContainsFunc(h.Paths, func(own string) bool {
		return own == path || strings.HasSuffix(own, "/") && strings.HasPrefix(path, own)
	})
}

// holdingsOf groups some shares, given by their IDs in the kubelet's list, into one holding for each device. The holdings have no Record
// yet.
func holdingsOf(resource string, shares []string) (holdings []Holding) {
	numbers := map[string][]int{}
	for _, share := range shares {
		id, n := deviceid.Split(share)
		numbers[id] = append(numbers[id], n)
	}
	for _, id := range slices.Sorted(maps.Keys(numbers)) {
		slices.Sort(numbers[id])
		holdings = append(holdings, Holding{Ref: device.Ref{Resource: resource, ID: id}, Numbers: numbers[id]})
	}
	return holdings
}

// addWhole records hardware that the device takes besides its files, such as its USB device or PCI function.
func (h *Holding) addWhole(key hardware.Key) {
	if !slices.ContainsFunc(h.Whole, key.Is) {
		h.Whole = append(h.Whole, key)
	}
}

// uses returns the hardware that is kept for the holder. That includes hardware which has gone but can be recognized on its return.
func (h *Holding) uses() (uses []device.Use) {
	for _, name := range h.FileNames() {
		file := h.Files[name]
		// A stable key survives a replug. But a device that FollowsMatches, as under allocation: All, stands for whatever its policy
		// matches now, and so has no right to hardware that has left.
		mayReturn := file.Key.Stable() && !h.FollowsMatches
		if file.Key.Kind != "" && // A file such as /dev/vfio/vfio has no hardware of its own.
			(!file.Gone || mayReturn) {
			uses = append(uses, device.Use{Key: file.Key, Exclusive: h.isExclusive() && !file.Common, Common: file.Common})
		}
	}
	for _, key := range h.Whole {
		uses = append(uses, device.Use{Key: key, Exclusive: h.isExclusive()})
	}
	return uses
}
