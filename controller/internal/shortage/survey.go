package shortage

import (
	"crypto/sha256"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/nodefit/nodefit/api/policy"
	"github.com/nodefit/nodefit/api/v1alpha1"
	"github.com/nodefit/nodefit/controller/internal/devices"
	"github.com/nodefit/nodefit/controller/internal/node"
	"github.com/nodefit/nodefit/internal/deviceid"
	"github.com/nodefit/nodefit/internal/suggest"
)

// Node is a node with its devices.
type Node struct {
	*node.State
	Stocks []devices.Stock // how much of each resource is there, and how much is free
}

// Survey is the cluster's devices at one moment, from which [Survey.Why] explains why pods are Pending. The answer depends on a pod's
// placement (its node selector, affinity and tolerations) and on its demand (the devices that it asks for). Pods that agree in both share
// one pass over the nodes. A Survey is not safe for concurrent use.
type Survey struct {
	// nodes are ordered by name.
	nodes []Node
	// served has the name of each resource that a DevicePolicy or a node's report offers.
	served map[string]bool
	// classes maps each DeviceClass to its resource.
	classes map[string]string
	// holders lists the pods that hold devices. It makes the list on first use.
	holders func() []holder
	// findings caches the results of [Survey.find], each of which says what keeps the nodes from meeting one demand.
	findings map[question]finding
}

// question is what a finding depends on: the digest of a pod's placement, and its demand as text.
type question struct {
	placement [sha256.Size]byte
	demand    string
}

// Reader reads the objects that are too many to watch. It returns the zero value for one that does not exist.
type Reader interface {
	Claim(namespace, name string) (Claim, error)
	// Revision returns the version of a Deployment or DaemonSet that a pod runs.
	Revision(namespace, pod string) (Revision, error)
}

// NewSurvey returns a Survey of nodes. It sorts that slice in place, and keeps it.
func NewSurvey(nodes []Node, policies []*v1alpha1.DevicePolicy) *Survey {
	slices.SortFunc(nodes, func(a, b Node) int { return strings.Compare(a.Name, b.Name) })
	s := &Survey{nodes: nodes, served: map[string]bool{}, classes: map[string]string{}, findings: map[question]finding{}}
	s.holders = sync.OnceValue(s.listHolders)
	viaDRA := map[string]bool{} // for every served resource, whether it is served through DRA
	for _, p := range policies {
		name := p.Spec.Resource(p.Name)
		viaDRA[name] = viaDRA[name] || p.Spec.API == policy.DRA
	}
	for _, n := range nodes {
		for _, stock := range n.Stocks {
			viaDRA[stock.Resource] = viaDRA[stock.Resource] || stock.DRA
		}
	}
	for name, hasClass := range viaDRA {
		s.served[name] = true
		if hasClass {
			s.classes[deviceid.Class(name)] = name
		}
	}
	return s
}

// Why says why no node has the devices for a pod. It returns "" if some node has them, or if something else is in the way.
func (s *Survey) Why(pod *Pod, read Reader) (string, error) {
	var claims Claim        // the requests of all the pod's ResourceClaims
	if len(s.classes) > 0 { // A claim can ask for nodefit's devices only through one of these classes.
		for _, name := range pod.claims {
			claim, err := read.Claim(pod.Namespace, name)
			if err != nil {
				return "", err
			}
			claims = append(claims, claim...)
		}
	}
	demands := s.demands(pod, claims) // A claim may list alternatives. Each combination is a demand, and the pod needs only one to be met.
	var messages []string
	for _, d := range demands {
		message := s.find(pod.placement, d).describe(d)
		if message == "" { // Devices are not what keeps this alternative from being scheduled.
			return "", nil
		}
		if noSuchResource := s.blameName(d); noSuchResource != "" {
			message = noSuchResource
		}
		if !slices.Contains(messages, message) {
			messages = append(messages, message)
		}
	}
	// A more useful answer, if it applies, is that the old pod of the same rolling update holds the devices.
	for _, d := range demands {
		if message, err := s.blamePredecessor(pod, d, read); message != "" || err != nil {
			return message, err
		}
	}
	return strings.Join(messages, " "), nil
}

// blameName returns a message if a demand names a resource that nothing offers, and suggests a similar name. Otherwise it returns "".
func (s *Survey) blameName(d demand) string {
	for _, wanted := range d {
		if s.served[wanted.resource] {
			continue
		}
		var names []string // Compare without the domain, which would make any two names look alike.
		for _, resource := range slices.Sorted(maps.Keys(s.served)) {
			names = append(names, strings.TrimPrefix(resource, policy.Domain+"/"))
		}
		ending := suggest.DidYouMean(strings.TrimPrefix(wanted.resource, policy.Domain+"/"), names)
		if ending == "" {
			ending = "."
		}
		return "No DevicePolicy offers " + wanted.resource + ending
	}
	return ""
}

// find returns why no node meets a demand, for the pods with one placement.
func (s *Survey) find(p placement, d demand) finding {
	if len(d) == 0 { // The pod asks for none of nodefit's resources.
		return finding{otherCause: true} // Something other than devices keeps the pod waiting.
	}
	q := question{p.digest, d.String()}
	found, cached := s.findings[q]
	if !cached {
		found = examine(s.candidates(p), newFilter(p.spec), d)
		s.findings[q] = found
	}
	return found
}

// candidates returns the nodes to examine: the one node that a DaemonSet's pod is meant for, or else all.
func (s *Survey) candidates(p placement) []Node {
	if p.node == "" {
		return s.nodes
	}
	i, found := slices.BinarySearchFunc(s.nodes, p.node, func(n Node, name string) int { return strings.Compare(n.Name, name) })
	if !found {
		return nil
	}
	return s.nodes[i : i+1]
}
