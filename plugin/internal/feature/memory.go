package feature

import (
	"strconv"
	"strings"

	"github.com/nodefit/nodefit/plugin/internal/host"
)

// memoryReaders lists the features of the memory source. Each row has the feature's name, the changes to the host after which it is read
// again, and the function that reads it.
func memoryReaders() []featureReader {
	return []featureReader{
		{"memory.numa", host.ChangeMemory, readNUMA},
		{"memory.swap", host.ChangeSettings, readSwap},
		{"memory.hugepages", host.ChangeSettings, readHugePages},
		{"memory.nv", host.ChangeMemory, readNVDIMMs},
	}
}

// readNUMA, like the other read functions, returns the zero Feature if the feature does not exist on the host or cannot be read.
func readNUMA(r *reading) Feature {
	nodes, found := r.reader.List("/sys/bus/node/devices")
	if !found {
		return Feature{}
	}
	return Feature{Attributes: map[string]string{"is_numa": strconv.FormatBool(len(nodes) > 1), "node_count": strconv.Itoa(len(nodes))}}
}

func readSwap(r *reading) Feature {
	swaps, found := r.reader.File(1<<20 /* most bytes to read */, "/proc/swaps")
	if !found {
		return Feature{}
	}
	return r.enabledIf(strings.Contains(strings.TrimSpace(swaps), "\n")) // The first line is a heading.
}

func readHugePages(r *reading) Feature {
	pages, enabled := map[string]string{}, false
	for sizeInBytes, count := range r.reader.HugePages("/sys/kernel/mm/hugepages") {
		pages["hugepages-"+quantity(sizeInBytes>>10)] = strconv.FormatUint(count, 10)
		enabled = enabled || count > 0
	}
	if enabled || r.reader.Err() == nil { // Do not say false after a failure: the unread pool may have pages.
		pages["enabled"] = strconv.FormatBool(enabled)
	}
	return Feature{Attributes: pages}
}

// quantity writes a size as Kubernetes does: 2048 KiB is 2Mi.
func quantity(kiB uint64) string {
	size, units := kiB, "KMGT" // The first letter of units is the unit of size.
	for size%1024 == 0 && len(units) > 1 {
		size, units = size/1024, units[1:]
	}
	return strconv.FormatUint(size, 10) + units[:1] + "i"
}

func readNVDIMMs(r *reading) Feature {
	devices := r.readInstances("/sys/bus/nd/devices", withAttributes("devtype", "mode"))
	if devices == nil && r.reader.Err() == nil { // Without the bus, the feature still exists, with no instances.
		devices = []map[string]string{}
	}
	return Feature{Instances: devices}
}
