package shortage

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// A rolling update can deadlock on a device: the new pod waits for the device, and the old pod, its predecessor, keeps the device until
// the new pod is ready. This file detects that. A node's report has only the names of the holders, and reading a pod takes a request. So
// the holders whose names fit the workload are picked first, as suspects, and only those pods are read.

const (
	// maxStem is how much of its generateName the API server puts in a pod's name.
	maxStem = 58
	// maxSuspects bounds the suspects that are read for one demand, which is the devices that a waiting pod asks for.
	maxSuspects = 4
	// maxLookalikes bounds the further holders that are read because their truncated names do not show their revision.
	maxLookalikes = 32
)

// holder is a pod that holds a resource on a node.
type holder struct {
	// pod is <namespace>/<name>.
	pod      string
	node     *Node
	resource string
}

// blamePredecessor returns a message if the devices that a pod needs are held by a pod of an earlier revision of the same workload.
// Otherwise it returns "".
func (s *Survey) blamePredecessor(pod *Pod, d demand, read Reader) (string, error) {
	for _, h := range s.suspects(pod, d) {
		name := strings.TrimPrefix(h.pod, pod.Namespace+"/")
		revision, err := read.Revision(pod.Namespace, name)
		if err != nil {
			return "", err
		}
		if !revision.precedes(pod.revision) {
			continue
		}
		remedy := "Set the Deployment's strategy to Recreate"
		if revision.kind == daemonSet {
			remedy = "Set the DaemonSet's maxSurge to 0"
		}
		return fmt.Sprintf("%s is held by this pod's predecessor %s, which a rolling update keeps until this pod is ready. %s.",
			h.resource, name, remedy), nil
	}
	return "", nil
}

// suspects returns holders that are in a pod's way, and that could by their names be its predecessors.
func (s *Survey) suspects(pod *Pod, d demand) (suspects []holder) {
	revision := pod.revision
	if revision.kind == "" { // The pod belongs to neither a Deployment nor a DaemonSet.
		return nil
	}
	// A Deployment's pod is named after its workload and its revision's hash, as in web-5d9c7b6f4-x2k8p. A holder with the same hash in
	// its name is no predecessor. But if a long name is cut before the hash ends, a predecessor can look like a pod of the same revision.
	// Those lookalikes are returned last.
	revisionStem := revision.name + "-" + revision.hash + "-"
	workloadPrefix := namePrefix(pod.Namespace, revision.name+"-")
	revisionPrefix := namePrefix(pod.Namespace, revisionStem)
	hashIsCut := len(revisionStem) > maxStem

	var lookalikes []holder
	holders := s.holders()
	nodeFilter := newFilter(pod.placement.spec)
	// The holders are sorted, so those with the workload's prefix are next to each other.
	first, _ := slices.BinarySearchFunc(holders, workloadPrefix, func(h holder, prefix string) int { return strings.Compare(h.pod, prefix) })
	for _, h := range holders[first:] {
		if !strings.HasPrefix(h.pod, workloadPrefix) || len(suspects) == maxSuspects {
			break
		}
		looksLikeSameRevision := strings.HasPrefix(h.pod, revisionPrefix)
		takesLookalikes := hashIsCut && len(lookalikes) < maxLookalikes
		if looksLikeSameRevision && !takesLookalikes {
			continue
		}
		if !h.isInTheWay(pod, nodeFilter, d) {
			continue
		}
		if looksLikeSameRevision {
			lookalikes = append(lookalikes, h)
		} else {
			suspects = append(suspects, h)
		}
	}
	return append(suspects, lookalikes...)
}

// namePrefix returns how <namespace>/<name> starts for the pods whose generateName starts with stem.
func namePrefix(namespace, stem string) string {
	return namespace + "/" + stem[:min(len(stem), maxStem)]
}

// isInTheWay reports whether the holder keeps a pod's demand from being met on a node that the pod could use. nodeFilter tests the pod's
// selector, affinity and tolerations.
func (h holder) isInTheWay(pod *Pod, nodeFilter *filter, d demand) bool {
	if meantFor := pod.placement.node; meantFor != "" && meantFor != h.node.Name { // A DaemonSet's pod is meant for one node.
		return false
	}
	return h.withholds(d) && nodeFilter.selects(h.node) && nodeFilter.admits(h.node)
}

// withholds reports whether the holder's node has too little of the holder's resource free for the demand, and would meet the whole demand
// if its holders went. The node's supply is then called taken.
func (h holder) withholds(d demand) bool {
	for _, a := range d {
		if a.resource == h.resource {
			return h.node.stock(a.resource).Free < a.shares && h.node.supply(d) == taken
		}
	}
	return false
}

// listHolders returns the holders on all nodes, sorted by pod, which puts those of one workload together. s.holders caches the result.
func (s *Survey) listHolders() (all []holder) {
	for i := range s.nodes {
		n := &s.nodes[i]
		for _, stock := range n.Stocks {
			for _, pod := range stock.Holders {
				all = append(all, holder{pod, n, stock.Resource})
			}
		}
	}
	slices.SortFunc(all, func(a, b holder) int {
		return cmp.Or(strings.Compare(a.pod, b.pod), strings.Compare(a.resource, b.resource))
	})
	return slices.Compact(all)
}
