package shortage

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

const (
	// maxStem is how much of its generateName the API server puts in a pod's name.
	maxStem = 58
	// maxSuspects bounds the holders whose pods are read, for one demand, to see whether they are a waiting pod's predecessors: pods
	// of an earlier revision of the same workload.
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

// listHolders orders the holders by pod, which puts those of one workload together.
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

// blamePredecessor returns a message if the devices that a pod needs are held by its predecessor, which is a pod of an earlier revision
// of the same workload. Otherwise it returns "".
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
		return fmt.Sprintf("%s is held by this pod's predecessor %s, which a rolling update keeps until this pod is ready. %s.", h.resource, name, remedy), nil
	}
	return "", nil
}

// suspects returns holders that are in a pod's way, and that could by their names be its predecessors.
func (s *Survey) suspects(pod *Pod, d demand) (suspects []holder) {
	r := pod.revision
	if r.kind == "" {
		return nil
	}
	// A pod's name starts with that of its workload, and then has its revision's hash, as in web-5d9c7b6f4-x2k8p.
	// A pod of the same revision is no predecessor.
	// But if long names are cut before the hash ends, a predecessor can look like such a pod. Those lookalikes are returned last.
	revisionStem := r.name + "-" + r.hash + "-"
	workloadPrefix := namePrefix(pod.Namespace, r.name+"-")
	revisionPrefix := namePrefix(pod.Namespace, revisionStem)
	hashIsCut := len(revisionStem) > maxStem

	var lookalikes []holder
	holders := s.holders()
	f := newFilter(pod.placement.spec)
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
		if !h.isInTheWay(pod, f, d) {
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

// isInTheWay reports whether the holder keeps a pod's demand from being met on a node that the pod could use. f is the pod's filter.
func (h holder) isInTheWay(pod *Pod, f *filter, d demand) bool {
	if meantFor := pod.placement.node; meantFor != "" && meantFor != h.node.Name {
		return false
	}
	return h.withholds(d) && f.selects(h.node) && f.admits(h.node)
}

// withholds reports whether the holder has a resource that its node is short of, and the node lacks nothing but what is held.
func (h holder) withholds(d demand) bool {
	for _, a := range d {
		if a.resource == h.resource {
			return h.node.stock(a.resource).Free < a.shares && h.node.supply(d) == taken
		}
	}
	return false
}
