package host

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
)

const (
	numaDir = "/sys/devices/system/node"
	// maxCPU is beyond any kernel's NR_CPUS. It bounds what a range can expand to.
	maxCPU = 1 << 16
)

// NUMANode is a NUMA node that is online.
type NUMANode struct {
	ID int32
	// CPUs are the logical CPUs in cpulist.
	CPUs []int32
	// Memory is MemTotal in meminfo, in bytes. It includes the huge pages.
	Memory uint64
	// HugePages maps a page size in bytes to hugepages/*/nr_hugepages.
	HugePages map[uint64]uint64
	// Distances maps the IDs of NUMA nodes, its own too, to their entries in distance.
	Distances map[int32]int32
}

// NUMA returns the NUMA nodes in order of ID. A kernel built without NUMA has none.
func (i *Inventory) NUMA() ([]NUMANode, error) {
	return TimedRead(i, "the directory", numaDir, Reader.numa) // The two strings start the error's text if the read hangs.
}

func (r Reader) numa() []NUMANode {
	names, _ := r.List(numaDir) // They are in natural order, with node2 before node10.
	var ids []int32
	for _, name := range names {
		if digits, found := strings.CutPrefix(name, "node"); found {
			if id, err := strconv.ParseInt(digits, 10, 32); err == nil {
				ids = append(ids, int32(id))
			}
		}
	}
	nodes := make([]NUMANode, len(ids))
	for i, id := range ids {
		dir := fmt.Sprintf("%s/node%d", numaDir, id)
		nodes[i] = NUMANode{
			ID:        id,
			CPUs:      readParsed(r, dir+"/cpulist", parseCPUList),
			Memory:    readParsed(r, dir+"/meminfo", parseMemTotal),
			Distances: readParsed(r, dir+"/distance", func(s string) (map[int32]int32, error) { return parseDistances(s, ids) }),
			HugePages: r.HugePages(dir + "/hugepages"),
		}
	}
	return nodes
}

// HugePages returns the number of pages in each pool of a hugepages directory, by page size in bytes.
func (r Reader) HugePages(dir string) map[uint64]uint64 {
	pools, _ := r.List(dir) // A NUMA node without memory has no such directory.
	pages := map[uint64]uint64{}
	for _, pool := range pools {
		size := strings.TrimSuffix(strings.TrimPrefix(pool, "hugepages-"), "kB") // 2048 for hugepages-2048kB
		kiB, err := strconv.ParseUint(size, 10, 54)                              // In bytes, 54 bits of KiB fit a uint64.
		if err != nil {
			continue
		}
		if count, found := r.Number(dir + "/" + pool + "/nr_hugepages"); found {
			pages[kiB<<10] = uint64(count)
		}
	}
	return pages
}

// readParsed reads an attribute that must exist, and parses it.
func readParsed[T any](r Reader, p string, parse func(string) (T, error)) T {
	content, found := r.Text(p)
	value, err := parse(content)
	if !found {
		r.Fail(fmt.Errorf("%s is missing", p))
	} else if err != nil {
		r.Fail(pathError("parse", p, err))
	}
	return value
}

// parseCPUList takes a list such as 0-3,8.
func parseCPUList(list string) (cpus []int32, err error) {
	for part := range strings.FieldsFuncSeq(list, func(r rune) bool { return r == ',' }) {
		from, to, isRange := strings.Cut(part, "-")
		if !isRange {
			to = from
		}
		first, errFirst := strconv.ParseInt(from, 10, 32)
		last, errLast := strconv.ParseInt(to, 10, 32)
		if errFirst != nil || errLast != nil || first > last || last >= maxCPU {
			return nil, fmt.Errorf("%q is not a range of CPUs", part)
		}
		for cpu := int32(first); cpu <= int32(last); cpu++ {
			cpus = append(cpus, cpu)
		}
	}
	return cpus, nil
}

// parseMemTotal looks for a line such as "Node 0 MemTotal: 16384 kB".
func parseMemTotal(meminfo string) (uint64, error) {
	for line := range strings.Lines(meminfo) {
		if fields := strings.Fields(line); len(fields) == 5 && fields[2] == "MemTotal:" {
			kiB, err := strconv.ParseUint(fields[3], 10, 53) // In bytes, 53 bits of KiB fit an int64.
			return kiB << 10, err
		}
	}
	return 0, errors.New("has no MemTotal")
}

// parseDistances parses one distance for each online NUMA node. It pairs them with the IDs by position, since the IDs may have gaps.
func parseDistances(vector string, ids []int32) (map[int32]int32, error) {
	fields := strings.Fields(vector)
	if len(fields) != len(ids) {
		return nil, fmt.Errorf("has %d distances for %d nodes", len(fields), len(ids))
	}
	distances := make(map[int32]int32, len(ids))
	for i, field := range fields {
		distance, err := strconv.ParseInt(field, 10, 32)
		if err != nil {
			return nil, err
		}
		distances[ids[i]] = int32(distance)
	}
	return distances, nil
}
