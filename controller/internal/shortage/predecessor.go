package shortage

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// A rolling update can deadlock on a device: the new pod waits for the device, and the old pod, its predecessor, keeps the device until
// the new pod is ready. This file detects that. A node's report has only the names of the holders, and reading a pod takes a request. So
// holders are picked by name first, and only those pods are read.
//
// A Deployment's pod is named after its workload and its revision's hash. For the waiting pod web-5d9c7b6f4-x2k8p:
//
//   - web-7c8d9e0f1-abcde is a suspect: it seems to be of the same workload, and of another revision.
//   - web-5d9c7b6f4-abcde is of the same revision, and is not read.
//
// But the API server cuts a long name short. If the cut takes some of the hash, a predecessor can look like a pod of the same revision.
// Holders that look so are then lookalikes, and are read after the suspects.

const (
	// maxStem is the length to which the API server cuts a pod's generateName, such as "web-5d9c7b6f4-", before it adds a random suffix.
	maxStem = 58
	// These bound the pods that are read for one demand, which is the devices that a waiting pod asks for.
	maxSuspects   = 4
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

// suspects returns the suspects that are in a pod's way, followed by the lookalikes that are.
func (s *Survey) suspects(pod *Pod, d demand) (suspects []holder) {
	revision := pod.revision
	if revision.kind == "" { // The pod belongs to neither a Deployment nor a DaemonSet.
		return nil
	}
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
		wantsLookalike := hashIsCut && len(lookalikes) < maxLookalikes
		if looksLikeSameRevision && !wantsLookalike {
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
	return h.hasWhatIsShort(d) && nodeFilter.selects(h.node) && nodeFilter.admits(h.node)
}

// hasWhatIsShort reports whether the holder's resource is one of which its node has too little free for the demand. The node's supply
// must also be "taken", which means that it would meet the whole demand if its holders went. Otherwise ending this holder would not help.
func (h holder) hasWhatIsShort(d demand) bool {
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
