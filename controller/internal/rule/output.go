package rule

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
	nfd "sigs.k8s.io/node-feature-discovery/api/nfd/v1alpha1"

	"github.com/nodefit/nodefit/controller/internal/node"
)

// This file is the last step of evaluating the rules on a node. Each label, annotation, resource or taint that a rule or a NodeFeature
// (its source) has requested either becomes an output in the [Result], or is refused with a reason.

const (
	// defaultPrefix is given to a key that has no prefix.
	defaultPrefix = nfd.FeatureLabelNs + "/"

	// maxItems bounds the outputs of each kind on one node.
	maxItems = 2000
	// maxRefusals bounds how many refused outputs are reported for one source. Each becomes an Event.
	maxRefusals = 100
)

// maxRecorded bounds the bytes that one kind of output adds to a Node's annotations: the list of keys that nodefit
// owns, and for annotations also their values. The API server rejects a Node with more than 256 KiB of annotations.
// Each kind has its own budget, so that a flood of labels cannot displace a taint.
func maxRecorded(kind node.Kind) int {
	if kind == node.Label || kind == node.Annotation {
		return 64 << 10
	}
	return 16 << 10
}

// admit adds each request to the result's outputs if it is within the limits, and to the result's refusals otherwise. The scope has the
// node's features, to which a value such as @kernel.version.major refers.
func (r *Result) admit(wanted *requests, s *scope, limits *Limits) {
	r.Labels = make(map[string]string, min(len(wanted.list), maxItems))
	r.Annotations = map[string]string{}
	r.Resources = map[string]resource.Quantity{}
	r.Sources = make(map[node.Key]Source, len(wanted.list))
	r.unresolved = map[node.Key]bool{}

	refused := refusalLog{all: r.Refusals, counts: map[Source]int{}, full: map[Source][]node.Kind{}}
	for _, refusal := range wanted.denied { // These are reports' labels that denyNodeFeatureLabels has already kept out.
		refused.add(refusal)
	}
	items, bytes := map[node.Kind]int{}, map[node.Kind]int{} // what has been admitted so far
	for _, req := range wanted.list {
		size := req.recordedSize()
		if items[req.Kind] == maxItems || bytes[req.Kind]+size > maxRecorded(req.Kind) {
			refused.addNoRoom(req)
			continue
		}
		if err := r.admitOne(req, s, limits); err != nil {
			refused.add(Refusal{*req.source, req.Kind, req.Name, err.Error()})
			continue
		}
		items[req.Kind]++
		bytes[req.Kind] += size
		r.Sources[req.Key] = *req.source
	}
	r.Refusals = refused.all
}

// admitOne adds one request to the result's outputs, or returns why it is refused.
func (r *Result) admitOne(req request, s *scope, limits *Limits) error {
	if req.isReference() { // The value starts with @.
		value, err := r.resolve(req, s)
		if err != nil {
			return err
		}
		req.value = value
	}
	switch req.Kind {
	case node.Label:
		if err := limits.checkLabel(req.Name, req.value); err != nil {
			return err
		}
		r.Labels[req.Name] = req.value
	case node.Annotation:
		if err := limits.checkAnnotation(req.Name, req.value); err != nil {
			return err
		}
		r.Annotations[req.Name] = req.value
	case node.Resource:
		amount, err := limits.checkResource(req.Name, req.value)
		if err != nil {
			return err
		}
		r.Resources[req.Name] = amount
	case node.Taint:
		if err := limits.checkTaint(*req.taint); err != nil {
			return err
		}
		r.Taints = append(r.Taints, *req.taint)
	}
	return nil
}

// resolve looks up a value of the form @domain.feature.element. For example, @kernel.version.major is the element major of the feature
// kernel.version. An element may contain further dots.
func (r *Result) resolve(req request, s *scope) (string, error) {
	parts := strings.SplitN(req.value[1:], ".", 3)
	if len(parts) < 3 {
		return "", fmt.Errorf("%.128q must look like @domain.feature.element", req.value)
	}
	name, element := parts[0]+"."+parts[1], parts[2]
	if name == backreferences { // This is the feature rule.matched, which has the labels and vars of earlier rules.
		// A frozen rule is one that cannot be evaluated. If it might set the element, the value is unknown, and the Node must keep the key
		// as it is.
		for _, f := range r.frozen {
			if f.setsBackreference(element) {
				r.unresolved[req.Key] = true
				return "", fmt.Errorf("%.128q is the output of %s, which cannot be evaluated", req.value, f.source)
			}
		}
	}
	f, _ := s.feature(name) // An unknown feature has no attributes, and fails below.
	value, ok := f.attributes.Lookup(element)
	if !ok {
		return "", fmt.Errorf("%.128q names no attribute of the node", req.value)
	}
	return value, nil
}

// recordedSize returns the bytes that the request would add to the Node's annotations: see [maxRecorded]. The list of owned keys
// is separated by commas, and leaves out the default prefix.
func (req *request) recordedSize() int {
	size := len(strings.TrimPrefix(req.Name, defaultPrefix)) + len(",")
	switch req.Kind {
	case node.Annotation:
		return size + len(req.Name) + len(req.value)
	case node.Taint:
		return len(req.taint.ToString()) + len(",")
	default:
		return size
	}
}

// refusalLog collects refusals, and keeps one source from flooding the list.
type refusalLog struct {
	all    []Refusal
	counts map[Source]int
	// full maps each source to the kinds of output that have already been refused for lack of room.
	full map[Source][]node.Kind
}

func (l *refusalLog) add(refusal Refusal) {
	l.counts[refusal.Source]++
	count := l.counts[refusal.Source]
	if count == maxRefusals {
		refusal.Reason += fmt.Sprintf("; only the first %d refusals of this source are reported", maxRefusals)
	}
	if count <= maxRefusals {
		l.all = append(l.all, refusal)
	}
}

// addNoRoom refuses a request for lack of room. It reports only the first such request of each source and kind.
func (l *refusalLog) addNoRoom(req request) {
	source := *req.source
	if slices.Contains(l.full[source], req.Kind) {
		return
	}
	l.full[source] = append(l.full[source], req.Kind)
	reason := fmt.Sprintf("it is the first of this source for which there is no room: a node takes %d %ss, in %d KiB of its annotations",
		maxItems, req.Kind, maxRecorded(req.Kind)>>10)
	l.all = append(l.all, Refusal{source, req.Kind, req.Name, reason})
}
